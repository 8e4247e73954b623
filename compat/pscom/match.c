/* SPDX-License-Identifier: BSD-3-Clause */
/* Matching messages with receives, and probing. */
#include <stdlib.h>

#include "connection.h"
#include "log.h"

/* ---- Messages ---- */

/* The record of a split message is kept for the next. Atomic, since any thread may place one. */
static struct message *spare_split;

static bool fits_spare(bool split, size_t size)
{
    return split && size == sizeof(struct message) + sizeof(pscom_xheader_t);
}

struct message *message_allocate(struct connection *con, const pscom_header_net_t *header,
                                 bool split)
{
    /* recv_accept functions read their own kind of xheader before they look at its length. */
    size_t room = pscom_max((size_t)header->xheader_len, sizeof(pscom_xheader_t));
    size_t size = sizeof(struct message) + room + (split ? 0 : (size_t)header->data_len);
    struct message *message =
        fits_spare(split, size) ? __atomic_exchange_n(&spare_split, NULL, __ATOMIC_ACQUIRE) : NULL;

    if (!message && !(message = malloc(size)))
        return NULL;
    *message = (struct message){ .con = con, .size = size, .split = split, .header = *header };
    char *xheader = xheader_of(&message->header);
    memset(xheader, 0, sizeof(pscom_xheader_t));
    if (!split)
        message->data = xheader + room;
    return message;
}

void message_destroy(struct message *message)
{
    if (message->split)
        free(message->data);
    if (fits_spare(message->split, message->size))
        message = __atomic_exchange_n(&spare_split, message, __ATOMIC_ACQ_REL);
    free(message);
}

void message_end(struct message *message, bool arrived)
{
    struct request *taker = message->taker;

    message->complete = true;
    if (message->queued && arrived)
        return;
    if (message->queued)
        match_unqueue(message);
    if (taker && arrived)
        match_deliver(taker, message->con, &message->header, message->data);
    else if (taker)
        request_fail(taker);
    message_destroy(message);
}

void match_queue(struct message *message)
{
    message->queued = true;
    TAILQ_INSERT_TAIL(&message->con->unexpected, message, link);
    TAILQ_INSERT_TAIL(&library.unexpected, message, arrival_link);
    library.counts.unexpected++;
    library_announce();
}

void match_unqueue(struct message *message)
{
    message->queued = false;
    TAILQ_REMOVE(&message->con->unexpected, message, link);
    TAILQ_REMOVE(&library.unexpected, message, arrival_link);
}

/* ---- Matching ---- */

static bool accepts(struct request *request, struct connection *con, pscom_header_net_t *header)
{
    pscom_request_t *public = &request->public;
    bool was_matching = library.matching;

    if (request->wants != header->msg_type)
        return false;
    library.matching = true;
    bool agrees = !public->ops.recv_accept || public->ops.recv_accept(public, &con->public, header);
    library.matching = was_matching;
    return agrees;
}

static struct request *ask_default_recv(struct connection *con, pscom_header_net_t *header)
{
    pscom_socket_t *socket = con->public.socket;
    bool was_matching = library.matching;

    if (!socket->ops.default_recv || header->msg_type != MESSAGE_USER)
        return NULL;
    library.matching = true;
    pscom_request_t *public = socket->ops.default_recv(&con->public, header);
    library.matching = was_matching;
    if (!public || !request_is_idle(public, "the result of default_recv"))
        return NULL;
    public->socket = socket;
    request_set_state(request_of(public), PSCOM_REQ_STATE_RECV_REQUEST);
    return request_of(public);
}

struct request *match_arrival(struct connection *con, pscom_header_net_t *header)
{
    struct request *request = ask_default_recv(con, header);
    if (request)
        return request;

    /* Three lists have candidates; they are merged in the order of posting. */
    struct request *heads[] = { TAILQ_FIRST(&con->audience.receives),
                                TAILQ_FIRST(&sock_of(con->public.socket)->audience.receives),
                                TAILQ_FIRST(&library.audience.receives) };
    for (;;) {
        struct request **oldest = &heads[0];
        for (size_t i = 1; i < LENGTH_OF(heads); i++)
            if (heads[i] && (!*oldest || heads[i]->order < (*oldest)->order))
                oldest = &heads[i];
        request = *oldest;
        if (!request)
            return NULL;
        if (accepts(request, con, header))
            break;
        *oldest = TAILQ_NEXT(request, link);
    }
    TAILQ_REMOVE(request->cancel_from, request, link);
    request->cancel_from = NULL;
    return request;
}

static struct message *find_unexpected(struct request *request)
{
    struct connection *con = connection_of(request->public.connection);
    pscom_socket_t *socket = request->public.socket;
    struct message *message =
        con ? TAILQ_FIRST(&con->unexpected) : TAILQ_FIRST(&library.unexpected);

    for (; message; message = con ? TAILQ_NEXT(message, link) : TAILQ_NEXT(message, arrival_link))
        if ((con || !socket || socket == message->con->public.socket) &&
            accepts(request, message->con, &message->header))
            break;
    return message;
}

/* ---- Delivering ---- */

static void copy_headers(struct request *request, struct connection *con,
                         const pscom_header_net_t *header)
{
    pscom_request_t *public = &request->public;
    size_t room = pscom_min(public->xheader_len, public->max_xheader_len);

    public->connection = &con->public;
    public->header = *header;
    copy(&public->xheader, xheader_of(header), pscom_min(room, (size_t)header->xheader_len));
    if (header->data_len > public->data_len)
        request_mark(request, PSCOM_REQ_STATE_TRUNCATED);
}

void match_begin(struct request *request, struct connection *con, const pscom_header_net_t *header)
{
    pscom_request_t *public = &request->public;

    /* Only now, because recv_accept may provide the buffer. */
    if (!public->data && public->data_len && header->data_len) {
        log_line(LOG_ERROR, "a receive dropped its message: its data are null");
        public->data_len = 0;
    }
    copy_headers(request, con, header);
    request_mark(request, PSCOM_REQ_STATE_IO_STARTED);
}

void match_deliver(struct request *request, struct connection *con,
                   const pscom_header_net_t *header, const void *data)
{
    pscom_request_t *public = &request->public;

    match_begin(request, con, header);
    if (!data) {
        input_land(con, request);
        return;
    }
    copy(public->data, data, pscom_min(public->data_len, (size_t)header->data_len));
    request_complete(request, 0);
}

static NOINLINE void take_unexpected(struct request *request, struct message *message)
{
    match_unqueue(message);
    if (message->data && !message->complete) {
        match_begin(request, message->con, &message->header);
        message->taker = request;
        return;
    }
    match_deliver(request, message->con, &message->header, message->data);
    message_destroy(message);
}

/* ---- Receiving ---- */

static struct audience *audience_of(const pscom_request_t *request)
{
    if (request->connection)
        return &connection_of(request->connection)->audience;
    return request->socket ? &sock_of(request->socket)->audience : &library.audience;
}

/* Lets a receive or probe that has just joined its audience see the parked messages. */
static void unpark_for(struct connection *source)
{
    struct connection *next = NULL;

    if (source ? !source->input.waiting : TAILQ_EMPTY(&library.waiting))
        return;
    if (library.matching) { /* unparking calls Weft */
        library.review_waiting = true;
        return;
    }
    if (source) {
        input_unpark(source);
        return;
    }
    for (struct connection *con = TAILQ_FIRST(&library.waiting); con; con = next) {
        next = TAILQ_NEXT(con, waiting_link);
        input_unpark(con);
    }
}

void match_post(struct request *request, enum message_type type)
{
    struct connection *con = connection_of(request->public.connection);

    request_set_state(request, PSCOM_REQ_STATE_RECV_REQUEST | PSCOM_REQ_STATE_POSTED);
    request->wants = (uint8_t)type;
    request->order = library.counts.receives++;

    struct message *message = find_unexpected(request);
    if (message) {
        take_unexpected(request, message);
    } else if (con && (con->phase == PHASE_ENDED || con->released || !con->public.socket)) {
        request_fail(request);
    } else {
        request->cancel_from = &audience_of(&request->public)->receives;
        TAILQ_INSERT_TAIL(request->cancel_from, request, link);
        unpark_for(con);
    }
}

FLATTEN void pscom_post_recv(pscom_request_t *request)
{
    if (!request_may_post(request, __func__))
        return;
    library_lock();
    match_post(request_of(request), MESSAGE_USER);
    library_leave();
}

pscom_err_t pscom_recv(pscom_connection_t *connection, pscom_socket_t *socket, void *xheader,
                       size_t xheader_len, void *data, size_t data_len)
{
    pscom_request_t *request = pscom_request_create(xheader_len, 0);

    if (!request)
        return PSCOM_ERR_STDERROR;
    pscom_req_prepare(request, connection, data, data_len, NULL, xheader_len)->socket = socket;
    pscom_post_recv(request);
    pscom_wait(request);
    bool received = pscom_req_successful(request);
    if (received && xheader)
        copy(xheader, &request->xheader,
             pscom_min(xheader_len, (size_t)request->header.xheader_len));
    pscom_request_free(request);
    return received ? PSCOM_SUCCESS : PSCOM_ERR_IOERROR;
}

/* ---- Probing ---- */

static bool peek(struct request *request)
{
    struct message *message = find_unexpected(request);
    if (message)
        copy_headers(request, message->con, &message->header);
    return message != NULL;
}

static bool probe(pscom_request_t *public, bool wait)
{
    struct request *request = request_of(public);
    struct connection *con = connection_of(public->connection);

    library_lock();
    struct audience *audience = audience_of(public);
    request_set_state(request, PSCOM_REQ_STATE_RECV_REQUEST | PSCOM_REQ_STATE_POSTED);
    request->wants = MESSAGE_USER;
    library.counts.probes++;
    audience->probes++;
    if (con)
        con->holds++;

    unpark_for(con);
    bool found = peek(request);
    bool hopeless = con && !connection_can_receive(con);
    for (bool again = true; !found && !hopeless && again; again = wait) {
        if (wait)
            progress(WEFT_FOREVER);
        else
            progress_poll();
        found = peek(request);
        hopeless = con && !connection_can_receive(con);
    }

    audience->probes--;
    if (con)
        connection_drop(con);
    request_mark(request, PSCOM_REQ_STATE_DONE | (wait && !found ? PSCOM_REQ_STATE_ERROR : 0));
    library_leave();
    return found;
}

int pscom_iprobe(pscom_request_t *request)
{
    return request_may_post(request, __func__) && probe(request, false);
}

void pscom_probe(pscom_request_t *request)
{
    if (request_may_post(request, __func__))
        probe(request, true);
}
