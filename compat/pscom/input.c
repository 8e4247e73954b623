/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Handles completed receives: parks messages, delivers them to requests, and posts the buffers for
 * the data of split messages.
 */
#include <stdlib.h>

#include "connection.h"

void input_schedule_retry(struct connection *con)
{
    if (!con->input.blocked)
        return;
    library.retry_blocked = true;
    library_notify();
}

void input_resume(struct connection *con)
{
    if (con->input.bounce) {
        bounce_refill(con);
    } else if (con->input.throttled && !input_is_full(&con->input)) {
        con->input.throttled = false;
        __atomic_store_n(&library.retry_placement, true, __ATOMIC_RELAXED);
        library_notify();
    }
}

/* ---- The data of a split message ---- */

/* Gives Weft the buffer for a split message's data, which then arrive without any further call. */
static NOINLINE void post_split_data(struct connection *con, void *data, size_t room)
{
    struct input *input = &con->input;

    input->data_state = DATA_IN_FLIGHT;
    blocked_update(con);
    if (input->bounce) {
        bounce_post_data(con, data, room);
        return;
    }
    input->data_buffer = (weft_buffer){ .data = data, .length = room };
    __atomic_store_n(&input->has_data_buffer, true, __ATOMIC_RELEASE); /* publishes `data_buffer` */
    if (library.matching)
        __atomic_store_n(&library.retry_placement, true, __ATOMIC_RELAXED);
    else
        weft_pool_post(library.pool, NULL, 0);
}

static void buffer_unexpected(struct connection *con)
{
    struct message *message = con->input.message;

    message->data = malloc(con->input.length);
    if (message->data)
        post_split_data(con, message->data, con->input.length);
    else
        connection_break(con, "no memory for a message that has no receive");
}

/* ---- Delivering messages ---- */

void input_deliver(struct request *request, struct connection *con,
                   const pscom_header_net_t *header, const void *data)
{
    if (data) {
        request_deliver(request, con, header, data);
        return;
    }
    request_begin_receive(request, con, header);
    con->input.message = NULL;
    con->input.request = request;
    post_split_data(con, request->public.data, request->public.data_len);
}

static struct request *take_requester(struct connection *con)
{
    struct request *requester = TAILQ_FIRST(&con->awaiting_response);
    if (requester)
        TAILQ_REMOVE(&con->awaiting_response, requester, link);
    else
        connection_break(con, "the peer sent an answer that nothing asked for");
    return requester;
}

/* False if no receive matches the message, which is then unexpected. */
static bool route_message(struct connection *con, pscom_header_net_t *header, const void *data)
{
    bool matched = header->msg_type < MESSAGE_RESPONSE;
    struct request *request = matched ? match_find_receive(con, header)
                              : header->msg_type == MESSAGE_RESPONSE ? take_requester(con)
                                                                     : target_accept(con, header);
    if (request)
        input_deliver(request, con, header, data);
    return request || !matched;
}

/*
 * The data of a split message get a buffer only at the next progress. If a probe sees the message
 * and a receive follows before then, the data go straight to that receive.
 */
static NOINLINE void queue_unexpected(struct connection *con, struct message *message)
{
    unexpected_append(message);
    if (!message->split)
        return;
    con->input.message = message;
    blocked_update(con);
    input_schedule_retry(con);
}

void input_loop_back(struct connection *con, pscom_header_net_t *header, const void *data)
{
    if (route_message(con, header, data))
        return;
    struct message *message = message_allocate(con, header, false);
    if (!message) {
        connection_break(con, "no memory for a message that has no receive");
        return;
    }
    memcpy(xheader_of(&message->header), xheader_of(header), header->xheader_len);
    memcpy(message->data, data, header->data_len);
    message->complete = true;
    unexpected_append(message);
}

void input_unpark(struct connection *con)
{
    struct message *message = NULL;

    while ((message = TAILQ_FIRST(&con->input.parked)) && match_is_wanted(con)) {
        /* An RMA callback may change memory, so the next message waits until it has run. */
        bool pause = is_rma_command(&message->header);
        parked_remove(message);
        if (route_message(con, &message->header, message->data))
            message_destroy(message);
        else
            queue_unexpected(con, message);
        if (pause) {
            input_schedule_retry(con);
            break;
        }
    }
    blocked_update(con);
    input_resume(con);
    if (con->phase == PHASE_LOST && TAILQ_EMPTY(&con->input.parked))
        connection_end(con, PSCOM_OP_READ, con->error);
}

void input_retry_blocked(void)
{
    struct connection *next = NULL;

    library.retry_blocked = false;
    for (struct connection *con = TAILQ_FIRST(&library.blocked); con; con = next) {
        next = TAILQ_NEXT(con, blocked_link);
        if (input_lacks_buffer(&con->input))
            buffer_unexpected(con);
        else
            input_unpark(con);
    }
}

/* ---- Dropping messages ---- */

void input_drop_parked(struct connection *con)
{
    if (parked_drop_all(con))
        post_split_data(con, NULL, 0);
}

void input_drop_unexpected(struct connection *con)
{
    bool needs_buffer = input_lacks_buffer(&con->input);

    for (struct message *message = NULL; (message = TAILQ_FIRST(&con->unexpected));) {
        unexpected_remove(message);
        if (message->complete) /* otherwise message_end() frees it */
            message_destroy(message);
    }
    if (needs_buffer)
        post_split_data(con, NULL, 0);
}

/* ---- Events from Weft ---- */

/* Parks a staged message that has arrived, and delivers it at once if a receive is waiting. */
static void park_staged(struct connection *con, struct message *message)
{
    struct input *input = &con->input;

    message->complete = !message->split;
    if (message->split) {
        input->data_state = DATA_NEEDS_BUFFER;
        input->length = message->header.data_len;
    }
    parked_append(message);
    if (con->released) {
        input_drop_parked(con);
        input_resume(con);
    } else if (!library.retry_blocked) { /* otherwise an RMA callback may have to run first */
        input_unpark(con);
    }
}

static NOINLINE void complete_unmatched(struct connection *con, enum destination destination)
{
    struct input *input = &con->input;

    if (destination == TO_STAGED) {
        struct message *message = arriving_pop(input);
        input->staged_bytes -= message->size;
        park_staged(con, message);
    } else if (destination == TO_UNEXPECTED) {
        message_end(arriving_pop(input), true);
    } else if (destination == TO_DATA_BUFFER) {
        split_data_end(con, true);
    } else if (destination == DROPPED_MALFORMED) {
        connection_break(con, "the peer sent a malformed message");
    } else if (destination == DROPPED_NO_MEMORY) {
        connection_break(con, "no memory for a message that has no receive");
    }
}

/* Completes a Weft message whose bytes are in place. `id` is its enum destination. */
static void complete_placed(struct connection *con, uint64_t id)
{
    struct request *request = TAILQ_FIRST(&con->input.matched);

    if (UNLIKELY(id != TO_REQUEST)) {
        complete_unmatched(con, (enum destination)id);
        return;
    }
    TAILQ_REMOVE(&con->input.matched, request, link);
    request_complete(request, 0);
}

static NOINLINE void complete_bounced(struct connection *con, const weft_event *event)
{
    complete_placed(con, bounce_unpack(con, event));
    bounce_refill(con);
}

void input_on_receive(struct connection *con, const weft_event *event)
{
    if (event->status != WEFT_OK)
        return; /* WEFT_CLOSED follows, and fails the receive */
    if (con->input.bounce)
        complete_bounced(con, event);
    else
        complete_placed(con, event->id);
}

void input_on_closed(struct connection *con, int status)
{
    connection_mark_lost(con, status);
    input_unpark(con);
}
