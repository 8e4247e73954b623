/* SPDX-License-Identifier: BSD-3-Clause */
/* A connection's messages once they have arrived: parking, and landing the data of split ones. */
#include <stdlib.h>

#include "connection.h"
#include "settings.h"

/* Like a socket's buffer, this keeps the last words of a peer that dies. */
enum { MAX_PARKED_BYTES = 256 * 1024 };

static bool is_waiting(const struct audience *audience)
{
    return !TAILQ_EMPTY(&audience->receives) || audience->probes;
}

bool input_is_wanted(struct connection *con)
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

/* If so, the next message waits for the next progress: the callback may still change memory. */
static bool has_callback(const pscom_header_net_t *header)
{
    return header->msg_type > MESSAGE_ANSWER;
}

/* ---- Receiving ---- */

bool input_is_full(const struct input *input)
{
    return input->parked_bytes + input->undecided_bytes >= MAX_PARKED_BYTES;
}

void input_listen(struct connection *con)
{
    if (con->input.inboxes) {
        inbox_listen(con);
    } else if (con->input.held_up && !input_is_full(&con->input)) {
        con->input.held_up = false;
        __atomic_store_n(&library.ask_again, true, __ATOMIC_RELAXED);
        library_announce();
    }
}

void input_on_receive(struct connection *con, const weft_event *event)
{
    if (event->status != WEFT_OK)
        return; /* the final event follows */
    if (con->input.inboxes)
        inbox_on_receive(con, event);
    else
        arrival_end(con, event->id);
}

/* ---- The data of a split message ---- */

/* They land from now on, even if the program makes no further call. */
static NOINLINE void post_data(struct connection *con, void *data, size_t room)
{
    struct input *input = &con->input;

    input->stage = DATA_LANDING;
    update_waiting(con);
    if (input->inboxes) {
        inbox_post_data(con, data, room);
        return;
    }
    input->target = (weft_buffer){ .data = data, .length = room };
    __atomic_store_n(&input->has_target, true, __ATOMIC_RELEASE); /* publishes `target` */
    if (library.matching)
        __atomic_store_n(&library.ask_again, true, __ATOMIC_RELAXED);
    else
        weft_pool_post(library.pool, NULL, 0);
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

void input_end_data(struct connection *con, bool arrived)
{
    struct input *input = &con->input;

    if (input->request) {
        library.review_waiting |= has_callback(&input->request->public.header);
        request_complete(input->request, arrived ? 0 : PSCOM_REQ_STATE_ERROR);
    }
    if (input->message)
        message_end(input->message, arrived);
    input->stage = DATA_NONE;
    input->request = NULL;
    input->message = NULL;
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

void input_loop_back(struct connection *con, pscom_header_net_t *header, const void *data)
{
    if (deliver(con, header, data))
        return;
    struct message *message = message_allocate(con, header, false);
    if (!message) {
        connection_break(con, "no memory for a message that has no receive");
        return;
    }
    memcpy(xheader_of(&message->header), xheader_of(header), header->xheader_len);
    memcpy(message->data, data, header->data_len);
    message->complete = true;
    match_queue(message);
}

static void park_remove(struct message *message)
{
    struct input *input = &message->con->input;
    TAILQ_REMOVE(&input->parked, message, link);
    input->parked_bytes -= message->size;
}

void input_take(struct connection *con, struct message *message)
{
    struct input *input = &con->input;

    message->complete = !message->split;
    if (message->split) {
        input->stage = DATA_DUE;
        input->length = message->header.data_len;
    }
    TAILQ_INSERT_TAIL(&input->parked, message, link);
    input->parked_bytes += message->size;
    set_waiting(con, true);
    if (con->released) {
        input_drop_parked(con);
        input_listen(con);
    } else if (!library.review_waiting) { /* otherwise a callback may have to run first */
        input_unpark(con);
    }
}

void input_unpark(struct connection *con)
{
    struct message *message = NULL;

    while ((message = TAILQ_FIRST(&con->input.parked)) && input_is_wanted(con)) {
        bool pause = has_callback(&message->header);
        park_remove(message);
        if (deliver(con, &message->header, message->data))
            message_destroy(message);
        else
            queue_unexpected(con, message);
        if (pause) {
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
        if (message->complete) /* otherwise message_end() frees it */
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
    input_end_data(con, false);
    arrival_stop(con);
    inbox_stop(con);
    update_waiting(con);
}
