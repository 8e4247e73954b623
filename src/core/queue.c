/* SPDX-License-Identifier: BSD-3-Clause */
/* Queues: their life cycle and handlers. Polling and waiting are in wait.c. */
#include "core/queue.h"

#include <stdlib.h>

#include "base/error.h"
#include "core/listener.h"
#include "core/pool.h"
#include "core/sized.h"

/* A receive that nobody will hear of goes back to its pool. */
static NOINLINE void discard(struct context *context, struct completion *completion)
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

/* Whether what the event concerns is still open. A request then passes to the program. */
static ALWAYS_INLINE bool hand_out(struct context *context, const struct completion *completion)
{
    const weft_event *event = &completion->event;
    if (LIKELY(event->conn))
        return handle_is_open(event->conn);
    return event->type == WEFT_REQUEST ? request_hand_out(context, event->request)
                                       : shutdown_event_is_live(completion);
}

/* Frees a completion; true if its event is still to be given. */
static ALWAYS_INLINE bool retire_completion(struct context *context, struct completion *completion)
{
    bool live = hand_out(context, completion);
    if (live && completion->event.type < WEFT_REQUEST)
        op_free(&context->ops, op_of(&completion->node));
    else
        discard(context, completion);
    return live;
}

static void retain_user(const struct queue *queue, const weft_event *event)
{
    if (!queue->retain || !event->conn)
        return;
    lock_set_sealed(queue->context->lock, true);
    queue->retain(event->user);
    lock_set_sealed(queue->context->lock, false);
}

NOINLINE int queue_take_checked(struct queue *queue, weft_event *events, int max)
{
    int count = 0;
    for (; count < max && queue->completions.head; queue->taken++) {
        struct completion *completion =
            CONTAINER_OF(fifo_pop(&queue->completions), struct completion, node);
        events[count] = completion->event;
        if (retire_completion(queue->context, completion))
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
        if (retire_completion(context, completion) && queue->has_handler) {
            retain_user(queue, &event);
            queue->handler(&event, queue->handler_user);
        }
    }
    context->in_handler = false;
}

NOINLINE void queue_push_and_notify(struct queue *queue, struct completion *completion)
{
    if (queue->has_handler) {
        completion->queue = queue;
        queue->context->progress.urgent++;
        fifo_push(&queue->context->for_handlers, &completion->node);
        return;
    }
    fifo_push(&queue->completions, &completion->node);
    queue->pushed++;
    wakeup_notify(queue);
}

int queue_create(struct context *context, const weft_queue_options *options, weft_queue **handle)
{
    weft_queue_options chosen;
    int status = sized_read(&chosen, sizeof chosen, options);
    if (status < 0)
        return status;
    struct queue *queue = malloc(sizeof *queue);
    if (!queue)
        return fail_with(WEFT_E_NO_MEMORY);
    *queue = (struct queue){ .context = context,
                             .suspect = chosen.retain ? UINT64_MAX : 0,
                             .retain = chosen.retain,
                             .has_handler = chosen.handler != NULL,
                             .handler = chosen.handler,
                             .handler_user = chosen.user,
                             .interruptible = chosen.interruptible != 0,
                             .handle = handle_open(HANDLE_QUEUE, queue, context->lock) };
    if (!queue->handle) {
        free(queue);
        return WEFT_E_NO_MEMORY;
    }
    list_append(&context->queues, &queue->member);
    *handle = queue->handle;
    return 0;
}

static void retire(struct queue *queue)
{
    handle_close(queue->handle);
    queue->has_handler = false;
    wakeup_end_waits(queue);
}

static void discard_all(struct context *context, struct fifo *completions)
{
    for (struct fifo_node *node = NULL; (node = fifo_pop(completions));)
        discard(context, CONTAINER_OF(node, struct completion, node));
}

static void destroy(struct queue *queue)
{
    retire(queue);
    discard_all(queue->context, &queue->completions);
    wait_set_close(queue->sets[WAITER_EVENT_LOOP]);
    list_remove(&queue->member);
    free(queue);
}

void queue_retire_all(struct context *context)
{
    LIST_FOR_EACH (node, &context->queues)
        retire(CONTAINER_OF(node, struct queue, member));
}

void queue_destroy_all(struct context *context)
{
    discard_all(context, &context->for_handlers);
    LIST_FOR_EACH (node, &context->queues)
        destroy(CONTAINER_OF(node, struct queue, member));
}

int weft_queue_open(weft_context *context, const weft_queue_options *options, weft_queue **queue)
{
    struct context *owner = handle_lock(context, HANDLE_CONTEXT);
    if (!owner)
        return handle_error(context, HANDLE_CONTEXT);
    return context_leave(owner, queue ? queue_create(owner, options, queue) : FAIL_NULL("queue"));
}

int weft_queue_close(weft_queue *queue)
{
    struct queue *self = handle_lock(queue, HANDLE_QUEUE);
    if (!self)
        return handle_error(queue, HANDLE_QUEUE);
    struct context *context = self->context;
    if (self->users)
        return context_leave(context, FAIL(WEFT_E_BUSY, "connections or listeners still use the "
                                                        "queue; close them first"));
    destroy(self);
    return context_leave(context, 0);
}

static void interrupt(struct queue *queue)
{
    queue->interrupted = true;
    wakeup_notify(queue);
}

/* It touches no connection, so a place function may call it, under the sealed lock. */
int weft_queue_interrupt(weft_queue *queue)
{
    struct handle_cell *cell = handle_cell(queue, HANDLE_QUEUE);
    if (cell && lock_is_sealed_by_self(LOAD_ACQUIRE(cell->lock))) {
        interrupt(cell->object);
        return 0;
    }
    struct queue *self = handle_lock(queue, HANDLE_QUEUE);
    if (!self)
        return handle_error(queue, HANDLE_QUEUE);
    interrupt(self);
    return context_leave(self->context, 0);
}
