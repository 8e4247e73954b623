/* SPDX-License-Identifier: BSD-3-Clause */
/* Messages that the library buffers, and the queues in which they wait for a receive. */
#include <stdlib.h>

#include "connection.h"

/* ---- Allocating and ending ---- */

/* Caches one freed header-only message. Atomic, since any thread may place a message. */
static struct message *spare_split;

static bool fits_spare(bool split, size_t size)
{
    return split && size == sizeof(struct message) + sizeof(pscom_xheader_t);
}

struct message *message_allocate(struct connection *con, const pscom_header_net_t *header,
                                 bool split)
{
    /* recv_accept callbacks read their own type of xheader before they check its length. */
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
    struct request *matched_request = message->matched_request;

    message->complete = true;
    if (message->queued && arrived)
        return;
    if (message->queued)
        unexpected_remove(message);
    if (matched_request && arrived)
        request_deliver(matched_request, message->con, &message->header, message->data);
    else if (matched_request)
        request_fail(matched_request);
    message_destroy(message);
}

void split_data_end(struct connection *con, bool arrived)
{
    struct input *input = &con->input;

    if (input->request) {
        /* Hold back later messages until an RMA command's callback has run. */
        library.retry_blocked |= is_rma_command(&input->request->public.header);
        request_complete(input->request, arrived ? 0 : PSCOM_REQ_STATE_ERROR);
    }
    if (input->message)
        message_end(input->message, arrived);
    input->data_state = DATA_NONE;
    input->request = NULL;
    input->message = NULL;
}

/* ---- The queues ---- */

void unexpected_append(struct message *message)
{
    message->queued = true;
    TAILQ_INSERT_TAIL(&message->con->unexpected, message, link);
    TAILQ_INSERT_TAIL(&library.unexpected, message, arrival_link);
    library.counts.unexpected++;
    library_notify();
}

void unexpected_remove(struct message *message)
{
    message->queued = false;
    TAILQ_REMOVE(&message->con->unexpected, message, link);
    TAILQ_REMOVE(&library.unexpected, message, arrival_link);
}

struct message *arriving_pop(struct input *input)
{
    struct message *message = STAILQ_FIRST(&input->arriving);
    STAILQ_REMOVE_HEAD(&input->arriving, arriving_link);
    return message;
}

void parked_append(struct message *message)
{
    struct input *input = &message->con->input;

    TAILQ_INSERT_TAIL(&input->parked, message, link);
    input->parked_bytes += message->size;
    blocked_update(message->con);
}

void parked_remove(struct message *message)
{
    struct input *input = &message->con->input;
    TAILQ_REMOVE(&input->parked, message, link);
    input->parked_bytes -= message->size;
}

bool parked_drop_all(struct connection *con)
{
    struct message *next = NULL;
    bool was_split = false;

    for (struct message *message = TAILQ_FIRST(&con->input.parked); message; message = next) {
        next = TAILQ_NEXT(message, link);
        was_split = message->split;
        parked_remove(message);
        message_destroy(message);
    }
    blocked_update(con);
    return was_split;
}

void blocked_update(struct connection *con)
{
    bool blocked = !TAILQ_EMPTY(&con->input.parked) || input_lacks_buffer(&con->input);

    if (blocked && !con->input.blocked)
        TAILQ_INSERT_TAIL(&library.blocked, con, blocked_link);
    else if (!blocked && con->input.blocked)
        TAILQ_REMOVE(&library.blocked, con, blocked_link);
    con->input.blocked = blocked;
}
