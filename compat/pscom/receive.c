/* SPDX-License-Identifier: BSD-3-Clause */
/* The API's receives and probes. */
#include "connection.h"

static NOINLINE void take_unexpected(struct request *request, struct message *message)
{
    unexpected_remove(message);
    if (message->data && !message->complete) {
        request_begin_receive(request, message->con, &message->header);
        message->matched_request = request;
        return;
    }
    input_deliver(request, message->con, &message->header, message->data);
    message_destroy(message);
}

static struct recv_queue *recv_queue_of(const pscom_request_t *request)
{
    if (request->connection)
        return &connection_of(request->connection)->recv_queue;
    return request->socket ? &sock_of(request->socket)->recv_queue : &library.recv_queue;
}

/* Offers parked messages to a new receive or probe. A null `source` means any connection. */
static void unpark_for(struct connection *source)
{
    struct connection *next = NULL;

    if (source ? !source->input.blocked : TAILQ_EMPTY(&library.blocked))
        return;
    if (library.matching) { /* unparking calls Weft, which a matching callback must not */
        library.retry_blocked = true;
        return;
    }
    if (source) {
        input_unpark(source);
        return;
    }
    for (struct connection *con = TAILQ_FIRST(&library.blocked); con; con = next) {
        next = TAILQ_NEXT(con, blocked_link);
        input_unpark(con);
    }
}

void receive_post(struct request *request, enum message_type type)
{
    struct connection *con = connection_of(request->public.connection);

    request_set_state(request, PSCOM_REQ_STATE_RECV_REQUEST | PSCOM_REQ_STATE_POSTED);
    request->wants = (uint8_t)type;
    request->order = library.counts.receives++;

    struct message *message = match_find_unexpected(request);
    if (message) {
        take_unexpected(request, message);
    } else if (con && (con->phase == PHASE_ENDED || con->released || !con->public.socket)) {
        request_fail(request);
    } else {
        request->cancel_from = &recv_queue_of(&request->public)->receives;
        TAILQ_INSERT_TAIL(request->cancel_from, request, link);
        unpark_for(con);
    }
}

FLATTEN void pscom_post_recv(pscom_request_t *request)
{
    if (!request_may_post(request, __func__))
        return;
    library_lock();
    receive_post(request_of(request), MESSAGE_USER);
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
        copy_bytes(xheader, &request->xheader,
                   pscom_min(xheader_len, (size_t)request->header.xheader_len));
    pscom_request_free(request);
    return received ? PSCOM_SUCCESS : PSCOM_ERR_IOERROR;
}

/* ---- Probing ---- */

static bool peek_unexpected(struct request *request)
{
    struct message *message = match_find_unexpected(request);
    if (message)
        request_copy_headers(request, message->con, &message->header);
    return message != NULL;
}

static bool probe_messages(pscom_request_t *public, bool wait)
{
    struct request *request = request_of(public);
    struct connection *con = connection_of(public->connection);

    library_lock();
    struct recv_queue *recv_queue = recv_queue_of(public);
    request_set_state(request, PSCOM_REQ_STATE_RECV_REQUEST | PSCOM_REQ_STATE_POSTED);
    request->wants = MESSAGE_USER;
    library.counts.probes++;
    recv_queue->probes++;
    if (con)
        con->refs++;

    unpark_for(con);
    bool found = peek_unexpected(request);
    bool closed = con && !connection_can_receive(con);
    for (bool again = true; !found && !closed && again; again = wait) {
        if (wait)
            progress(WEFT_FOREVER);
        else
            progress_poll();
        found = peek_unexpected(request);
        closed = con && !connection_can_receive(con);
    }

    recv_queue->probes--;
    if (con)
        connection_unref(con);
    request_mark(request, PSCOM_REQ_STATE_DONE | (wait && !found ? PSCOM_REQ_STATE_ERROR : 0));
    library_leave();
    return found;
}

int pscom_iprobe(pscom_request_t *request)
{
    return request_may_post(request, __func__) && probe_messages(request, false);
}

void pscom_probe(pscom_request_t *request)
{
    if (request_may_post(request, __func__))
        probe_messages(request, true);
}
