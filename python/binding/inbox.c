/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Chooses where each message lands. No receive is ever posted, so none needs cancelling.
 *
 * A short message goes into memory of its own as it arrives. A long one is only announced, and
 * waits until the program names its buffer. So its length is known first, and it lands in place.
 */
#include "binding.h"

#include <stdlib.h>

/* A connection stops receiving ahead once it holds this much, and goes on at half. */
enum { READ_AHEAD = 256 << 10 };

static int place_short(struct inbox *inbox, weft_placement *placement, size_t length)
{
    if (inbox->bytes >= READ_AHEAD) {
        inbox->is_stalled = true;
        return WEFT_E_AGAIN;
    }
    struct message *message = malloc(sizeof *message + length);
    if (!message)
        return WEFT_E_NO_MEMORY;
    *message = (struct message){ .length = length };
    *(inbox->first ? &inbox->last->next : &inbox->first) = message;
    inbox->last = message;
    inbox->bytes += sizeof *message + length;
    placement->buffers[0] = (weft_buffer){ .data = message->data, .length = length };
    placement->id = 0;
    return 1;
}

static int place_long(struct connection *conn, weft_placement *placement)
{
    struct inbox *inbox = &conn->inbox;
    if (!inbox->announced) {
        inbox->announced = placement->length;
        wakeup_announce(conn);
    }
    if (!inbox->target)
        return WEFT_E_AGAIN;
    placement->buffers[0] = (weft_buffer){ .data = inbox->target, .length = inbox->announced };
    placement->id = inbox->target_id;
    inbox->target = NULL;
    inbox->announced = 0;
    return 1;
}

int inbox_place(weft_placement *placement, void *user)
{
    (void)user;
    struct connection *conn = placement->user;
    /* A C peer's write with an immediate carries no message, and shows as an empty one. */
    size_t length = placement->flags & WEFT_WRITTEN ? 0 : placement->length;
    return length > SHORT_MESSAGE ? place_long(conn, placement)
                                  : place_short(&conn->inbox, placement, length);
}

size_t inbox_announced(struct connection *conn)
{
    weft_context *context = conn->queue->context->handle;
    if (weft_lock(context) < 0)
        return 0;
    size_t length = conn->inbox.first ? 0 : conn->inbox.announced;
    weft_unlock(context);
    return length;
}

void inbox_admit(struct connection *conn, void *target, uint64_t id)
{
    struct context *context = conn->queue->context;
    if (weft_lock(context->handle) < 0)
        return;
    conn->inbox.target = target;
    conn->inbox.target_id = id;
    weft_unlock(context->handle);
    WITHOUT_GIL(weft_pool_post(context->pool, NULL, 0));
}

int inbox_drop_first(struct connection *conn)
{
    struct context *context = conn->queue->context;
    struct inbox *inbox = &conn->inbox;
    int status = weft_lock(context->handle);
    if (status < 0) {
        raise_failure(status);
        return -1;
    }
    struct message *message = inbox->first;
    inbox->first = message->next;
    inbox->bytes -= sizeof *message + message->length;
    if (inbox->is_stalled && inbox->bytes <= READ_AHEAD / 2) {
        inbox->is_stalled = false;
        weft_pool_post(context->pool, NULL, 0);
    }
    weft_unlock(context->handle);
    free(message);
    return 0;
}

void inbox_clear(struct connection *conn)
{
    while (conn->inbox.first) {
        struct message *message = conn->inbox.first;
        conn->inbox.first = message->next;
        free(message);
    }
}
