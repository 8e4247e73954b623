/* SPDX-License-Identifier: BSD-3-Clause */
/* Queues: their life cycle and handlers. Polling and waiting are in wait.c. */
#include "core/queue.h"

#include <stdlib.h>

#include "core/listener.h"
#include "core/pool.h"

/* A receive that nobody will hear of goes back to its pool. */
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

/* Whether what the event concerns is still open. A request then passes to the program. */
static ALWAYS_INLINE bool is_deliverable(struct context *context,
                                         const struct completion *completion)
{
    const weft_event *event = &completion->event;
    if (LIKELY(event->conn))
        return handle_is_open(event->conn);
    return event->type == WEFT_REQUEST ? request_deliver(context, event->request)
                                       : shutdown_event_is_live(completion);
}

/* Frees a completion; true if its event is still to be given. */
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

/* Events that the handlers themselves cause could go on for ever, so only some of them are run. */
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
        struct queue *queue = completion->queue; /* open for as long as what the event names is */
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
