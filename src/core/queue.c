/* SPDX-License-Identifier: BSD-3-Clause */
/* Giving completions to the program: the checked path of a poll, and running handlers. */
#include "core/queue.h"

#include <stdlib.h>

#include "core/listener.h"
#include "core/pool.h"

/* Frees a completion whose event is never given. A pool's receive returns to its pool. */
static NOINLINE void discard_completion(struct context *context, struct completion *completion)
{
    if (completion->event.type >= WEFT_REQUEST) {
        free(completion);
        return;
    }
    struct op *op = op_of(&completion->node);
    bool is_pooled = completion->event.type == WEFT_RECV && op->from_pool;
    struct pool *pool = is_pooled ? handle_object(op->pool, HANDLE_POOL, context->lock) : NULL;
    if (pool)
        pool_put_back(pool, op);
    else
        op_free(&context->ops, op);
}

static bool shutdown_event_is_live(const struct completion *completion)
{
    return handle_is_open(CONTAINER_OF(completion, struct shutdown_event, completion)->queue);
}

/* Whether the object that the event names is still open. A request then belongs to the program. */
static ALWAYS_INLINE bool is_deliverable(struct context *context,
                                         const struct completion *completion)
{
    const weft_event *event = &completion->event;
    if (LIKELY(event->conn))
        return handle_is_open(event->conn);
    return event->type == WEFT_REQUEST ? request_deliver(context, event->request)
                                       : shutdown_event_is_live(completion);
}

/* Frees a completion. True if its event should still be given to the program. */
static ALWAYS_INLINE bool consume_completion(struct context *context, struct completion *completion)
{
    bool live = is_deliverable(context, completion);
    if (live && completion->event.type < WEFT_REQUEST)
        op_free(&context->ops, op_of(&completion->node));
    else
        discard_completion(context, completion);
    return live;
}

static void retain_user(const struct queue *queue, const weft_event *event)
{
    if (!queue->retain || !event->conn)
        return;
    lock_set_in_callback(queue->context->lock, true);
    queue->retain(event->user);
    lock_set_in_callback(queue->context->lock, false);
}

NOINLINE int queue_take_checked(struct queue *queue, weft_event *events, int max)
{
    int count = 0;
    for (; count < max && queue->completions.head; queue->taken++) {
        struct completion *completion =
            CONTAINER_OF(fifo_pop(&queue->completions), struct completion, node);
        events[count] = completion->event;
        if (consume_completion(queue->context, completion))
            retain_user(queue, &events[count++]);
    }
    return count;
}

/*
 * Runs the waiting handlers. Handlers can cause events for ever, so only MAX_CHAINED of those run.
 */
NOINLINE void queue_dispatch(struct context *context)
{
    enum { MAX_CHAINED = 256 };
    const struct fifo_node *last = context->for_handlers.tail;
    unsigned chained = 0;
    context->in_handler = true;
    for (struct fifo_node *node = NULL;
         chained < MAX_CHAINED && (node = fifo_pop(&context->for_handlers));) {
        chained += chained || node == last;
        struct completion *completion = CONTAINER_OF(node, struct completion, node);
        weft_event event = completion->event;
        struct queue *queue = completion->queue; /* open as long as the event's object is */
        if (consume_completion(context, completion) && queue->has_handler) {
            retain_user(queue, &event);
            queue->handler(&event, queue->handler_user);
        }
    }
    context->in_handler = false;
}

void queue_discard_all(struct context *context, struct fifo *completions)
{
    for (struct fifo_node *node = NULL; (node = fifo_pop(completions));)
        discard_completion(context, CONTAINER_OF(node, struct completion, node));
}
