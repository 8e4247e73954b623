/* SPDX-License-Identifier: BSD-3-Clause */
/* A connection's stream of messages: decoding it, parking, and landing the data of split ones. */
#include <stdlib.h>

#include "connection.h"
#include "settings.h"

enum {
    /* Like a socket's buffer, this keeps the last words of a peer that dies. */
    MAX_PARKED_BYTES = 256 * 1024,
    MIN_SCRATCH = 64 * 1024,
    INBOXES = 2,
    /* Untouched pages cost nothing, so each has room for the longest xheader. */
    INBOX_SIZE = (sizeof(pscom_header_net_t) + MAX_FIRST_PART + 63) / 64 * 64,
};

enum { INBOX_ID, DATA_ID }; /* of Weft's receives */

static bool is_waiting(const struct audience *audience)
{
    return !TAILQ_EMPTY(&audience->receives) || audience->probes;
}

static bool is_wanted(struct connection *con)
{
    return is_waiting(&con->audience) || is_waiting(&sock_of(con->public.socket)->audience) ||
           is_waiting(&library.audience) || !TAILQ_EMPTY(&con->asking) ||
           settings.unexpected_receives;
}

static void set_waiting(struct connection *con, bool waiting)
{
    if (waiting && !con->input.waiting)
        TAILQ_INSERT_TAIL(&library.waiting, con, waiting_link);
    else if (!waiting && con->input.waiting)
        TAILQ_REMOVE(&library.waiting, con, waiting_link);
    con->input.waiting = waiting;
}

/* Whether an unexpected message has no buffer for its data yet. */
static bool lacks_buffer(const struct input *input)
{
    return input->stage == DATA_DUE && input->message && input->message->queued;
}

static void update_waiting(struct connection *con)
{
    set_waiting(con, !TAILQ_EMPTY(&con->input.parked) || lacks_buffer(&con->input));
}

void input_wanted(struct connection *con)
{
    if (!con->input.waiting)
        return;
    library.review_waiting = true;
    library_announce();
}

/* ---- Posting receives ---- */

static void check_post(struct connection *con, int status)
{
    /* After WEFT_E_CLOSED, the final event is on its way and ends everything. */
    if (status < 0 && status != WEFT_E_CLOSED)
        connection_break(con, weft_last_error());
}

bool input_start(struct connection *con)
{
    con->input.inboxes = malloc((size_t)INBOXES * INBOX_SIZE);
    return con->input.inboxes != NULL;
}

static void post_inbox(struct connection *con)
{
    struct input *input = &con->input;
    char *inbox = input->inboxes + (input->second_is_next ? INBOX_SIZE : 0);

    input->second_is_next = !input->second_is_next;
    input->posted++;
    check_post(con,
               weft_recv(con->conn, inbox + sizeof(pscom_header_net_t), MAX_FIRST_PART, INBOX_ID));
}

void input_listen(struct connection *con)
{
    struct input *input = &con->input;

    while (con->conn && input->posted < INBOXES && input->stage != DATA_DUE &&
           input->parked_bytes < MAX_PARKED_BYTES)
        post_inbox(con);
}

void input_refill(void)
{
    struct connection *con = library.to_refill;

    library.to_refill = NULL;
    input_listen(con);
}

/* One must stay posted: Weft soon drops the messages of a dead peer that find no receive. */
static void listen_later(struct connection *con)
{
    if (!con->input.posted) {
        input_listen(con);
        return;
    }
    if (library.to_refill && library.to_refill != con)
        input_refill();
    library.to_refill = con;
}

/* Weft takes a message whole or not at all, so what exceeds `room` goes round a scratch buffer. */
static NOINLINE void post_data(struct connection *con, void *data, size_t room)
{
    struct input *input = &con->input;
    weft_buffer buffers[WEFT_MAX_BUFFERS];
    weft_op op = { .type = WEFT_RECV, .id = DATA_ID, .buffers = buffers, .count = 1 };

    buffers[0] = (weft_buffer){ .data = data, .length = pscom_min(room, input->length) };
    size_t excess = input->length - buffers[0].length;
    size_t piece = pscom_max(excess / (WEFT_MAX_BUFFERS - 1) + 1, (size_t)MIN_SCRATCH);
    input->stage = DATA_LANDING;
    if (excess && !(input->scratch = malloc(piece))) {
        connection_break(con, "no memory to drop a message");
        return;
    }
    for (; excess; excess -= buffers[op.count++].length)
        buffers[op.count] =
            (weft_buffer){ .data = input->scratch, .length = pscom_min(piece, excess) };
    update_waiting(con);
    check_post(con, weft_post(con->conn, &op, 1));
    input_listen(con);
}

void input_land(struct connection *con, struct request *request)
{
    con->input.message = NULL;
    con->input.request = request;
    post_data(con, request->public.data, request->public.data_len);
}

static void buffer_unexpected(struct connection *con)
{
    struct message *message = con->input.message;

    message->data = malloc(con->input.length);
    if (message->data)
        post_data(con, message->data, con->input.length);
    else
        connection_break(con, "no memory for a message that has no receive");
}

/* ---- The data of a split message ---- */

static void park_remove(struct message *message)
{
    struct input *input = &message->con->input;
    TAILQ_REMOVE(&input->parked, message, link);
    input->parked_bytes -= message->size;
}

static void end_message(struct message *message, bool arrived)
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

static NOINLINE void end_data(struct input *input, bool arrived)
{
    if (input->request)
        request_complete(input->request, arrived ? 0 : PSCOM_REQ_STATE_ERROR);
    if (input->message)
        end_message(input->message, arrived);
    free(input->scratch);
    input->stage = DATA_NONE;
    input->request = NULL;
    input->message = NULL;
    input->scratch = NULL;
}

/* ---- Passing messages on ---- */

static struct request *take_asker(struct connection *con)
{
    struct request *asker = TAILQ_FIRST(&con->asking);
    if (asker)
        TAILQ_REMOVE(&con->asking, asker, link);
    else
        connection_break(con, "the peer sent an answer that nothing asked for");
    return asker;
}

/* True if the message is dealt with; otherwise it is unexpected. */
static bool deliver(struct connection *con, pscom_header_net_t *header, const void *data)
{
    bool matched = header->msg_type < MESSAGE_ANSWER;
    struct request *request = matched                              ? match_arrival(con, header)
                              : header->msg_type == MESSAGE_ANSWER ? take_asker(con)
                                                                   : target_accept(con, header);
    if (request)
        match_deliver(request, con, header, data);
    return request || !matched;
}

static struct message *keep(struct connection *con, const pscom_header_net_t *header,
                            const void *data)
{
    struct message *message = message_create(con, header, data);
    if (!message)
        connection_break(con, "no memory for a message that has no receive");
    return message;
}

/* Its data get a buffer only with the next progress: a receive may follow a probe before that. */
static NOINLINE void queue_unexpected(struct connection *con, struct message *message)
{
    match_queue(message);
    if (!message->split)
        return;
    con->input.message = message;
    update_waiting(con);
    input_wanted(con);
}

void input_dispatch(struct connection *con, pscom_header_net_t *header, const void *data)
{
    struct message *message = deliver(con, header, data) ? NULL : keep(con, header, data);
    if (message)
        queue_unexpected(con, message);
}

static NOINLINE void park(struct connection *con, const pscom_header_net_t *header,
                          const void *data)
{
    struct message *message = keep(con, header, data);
    if (!message)
        return;
    TAILQ_INSERT_TAIL(&con->input.parked, message, link);
    con->input.parked_bytes += message->size;
    set_waiting(con, true);
}

void input_unpark(struct connection *con)
{
    struct message *message = NULL;

    while ((message = TAILQ_FIRST(&con->input.parked)) && is_wanted(con)) {
        bool has_callback = message->header.msg_type > MESSAGE_ANSWER;
        park_remove(message);
        if (deliver(con, &message->header, message->data))
            message_destroy(message);
        else
            queue_unexpected(con, message);
        /* The callback must have had its effect on memory before the next message does. */
        if (has_callback) {
            input_wanted(con);
            break;
        }
    }
    update_waiting(con);
    input_listen(con);
    if (con->phase == PHASE_LOST && TAILQ_EMPTY(&con->input.parked))
        connection_end(con, PSCOM_OP_READ, con->error);
}

void input_review_waiting(void)
{
    struct connection *next = NULL;

    library.review_waiting = false;
    for (struct connection *con = TAILQ_FIRST(&library.waiting); con; con = next) {
        next = TAILQ_NEXT(con, waiting_link);
        if (lacks_buffer(&con->input))
            buffer_unexpected(con);
        else
            input_unpark(con);
    }
}

/* ---- Arrival ---- */

/* Finds or rebuilds the header of what is in the inbox. Null if it is malformed. */
static pscom_header_net_t *decode(const weft_event *event)
{
    pscom_header_net_t *inbox = (pscom_header_net_t *)event->data - 1;
    size_t xheader_length = event->immediate >> WIRE_XHEADER_SHIFT;
    uint8_t type = event->immediate & WIRE_TYPE_MASK;

    if (!(event->flags & WEFT_IMMEDIATE) || type >= MESSAGE_TYPES || event->length < xheader_length)
        return NULL;
    /* Callbacks read past a short xheader, and must not find an earlier message's there. */
    if (event->length < sizeof *inbox + sizeof(pscom_xheader_t))
        memset((char *)event->data + event->length, 0, sizeof(pscom_xheader_t));
    if (event->immediate & WIRE_SPLIT) {
        pscom_header_net_t *sent = xheader_of(inbox);
        bool agrees = event->length == sizeof *sent + xheader_length &&
                      sent->xheader_len == xheader_length && sent->msg_type == type;
        return agrees && sent->data_len ? sent : NULL;
    }
    header_set(inbox, xheader_length, type, event->length - xheader_length);
    return inbox;
}

static void take_first_part(struct connection *con, const weft_event *event)
{
    struct input *input = &con->input;
    pscom_header_net_t *header = decode(event);
    const char *data = NULL;

    if (!header) {
        connection_break(con, "the peer sent a malformed message");
        return;
    }
    if (event->immediate & WIRE_SPLIT) {
        input->stage = DATA_DUE;
        input->length = header->data_len;
        input->filler_due = true;
        if (!input->posted)
            post_inbox(con);
        if (!con->conn)
            return;
    } else {
        data = (const char *)xheader_of(header) + header->xheader_len;
    }
    if (!con->released && TAILQ_EMPTY(&input->parked) && is_wanted(con))
        input_dispatch(con, header, data);
    else if (!con->released)
        park(con, header, data);
    else if (!data)
        post_data(con, NULL, 0);
}

static void take_inbox(struct connection *con, const weft_event *event)
{
    con->input.posted--;
    if (con->input.filler_due)
        con->input.filler_due = false;
    else
        take_first_part(con, event);
    listen_later(con);
}

void input_on_receive(struct connection *con, const weft_event *event)
{
    if (event->status != WEFT_OK)
        return; /* the final event follows */
    if (event->id == INBOX_ID)
        take_inbox(con, event);
    else if (event->length == con->input.length)
        end_data(&con->input, true);
    else
        connection_break(con, "the peer sent less than it announced");
}

/* ---- Dropping messages ---- */

void input_drop_parked(struct connection *con)
{
    bool data_due = false;

    for (struct message *message = NULL; (message = TAILQ_FIRST(&con->input.parked));) {
        data_due = message->split;
        park_remove(message);
        message_destroy(message);
    }
    update_waiting(con);
    if (data_due)
        post_data(con, NULL, 0);
}

void input_drop_unexpected(struct connection *con)
{
    bool data_due = lacks_buffer(&con->input);

    for (struct message *message = NULL; (message = TAILQ_FIRST(&con->unexpected));) {
        match_unqueue(message);
        if (message->complete) /* otherwise end_data() frees it */
            message_destroy(message);
    }
    if (data_due)
        post_data(con, NULL, 0);
}

void input_stop(struct connection *con)
{
    struct input *input = &con->input;
    struct message *last = TAILQ_LAST(&input->parked, messages);

    if (last && last->split) {
        park_remove(last);
        message_destroy(last);
    }
    end_data(input, false);
    update_waiting(con);
    free(input->inboxes);
    input->inboxes = NULL;
    input->posted = 0;
    input->filler_due = false;
    if (library.to_refill == con)
        library.to_refill = NULL;
}
