/* SPDX-License-Identifier: BSD-3-Clause */
/* Queues: their life cycle, handlers and descriptor. Polling and waiting are in wait.c. */
#include "core/queue.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/fd.h"
#include "core/listener.h"
#include "core/pool.h"
#include "core/sized.h"

/* A receive that nobody will hear of goes back to its pool. */
static void discard(struct context *context, struct notice *notice)
{
    if (notice->event.type >= WEFT_REQUEST) {
        free(notice);
        return;
    }
    struct op *op = op_of(&notice->node);
    struct pool *pool = handle_object(op->pool, HANDLE_POOL, context->lock);
    if (pool)
        pool_put_back(pool, op);
    else
        op_free(&context->ops, op);
}

/* Frees a notice; true if its event is still to be given. */
static bool retire_notice(struct context *context, struct notice *notice)
{
    const weft_event *event = &notice->event;
    bool live = event->type == WEFT_REQUEST ? request_hand_out(context, event->request)
                                            : handle_cell(event->conn, HANDLE_CONN) != NULL;
    if (live && event->type < WEFT_REQUEST)
        op_free(&context->ops, op_of(&notice->node));
    else
        discard(context, notice);
    return live;
}

NOINLINE int queue_take_any(struct queue *queue, weft_event *events, int max)
{
    int count = 0;
    for (; count < max && queue->notices.head; queue->taken++) {
        struct notice *notice = CONTAINER_OF(fifo_pop(&queue->notices), struct notice, node);
        events[count] = notice->event;
        count += retire_notice(queue->context, notice);
    }
    return count;
}

/* Events that the handlers themselves cause could go on for ever, so only some of them are run. */
void queue_dispatch(struct context *context)
{
    enum { MAX_CHAINED = 256 };
    const struct fifo_node *last = context->for_handlers.tail;
    unsigned chained = 0;
    context->in_handler = true;
    for (struct fifo_node *node = NULL;
         chained < MAX_CHAINED && (node = fifo_pop(&context->for_handlers));) {
        chained += chained || node == last;
        struct notice *notice = CONTAINER_OF(node, struct notice, node);
        weft_event event = notice->event;
        struct queue *queue = notice->queue; /* open for as long as what the event names is */
        if (retire_notice(context, notice) && queue->handler)
            queue->handler(&event, queue->handler_user);
    }
    context->in_handler = false;
}

void queue_announce(struct queue *queue)
{
    if (queue->sleepers)
        progress_wake(queue->context, queue);
    if (queue->armed) {
        queue->armed = false;
        queue->raised = true;
        queue->context->progress.urgent++;
        fd_raise(queue->fd);
    }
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
                             .handler = chosen.handler,
                             .handler_user = chosen.user,
                             .interruptible = chosen.interruptible != 0,
                             .fd = -1,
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
    queue->handler = NULL;
    progress_wake(queue->context, queue);
}

static void discard_all(struct context *context, struct fifo *notices)
{
    for (struct fifo_node *node = NULL; (node = fifo_pop(notices));)
        discard(context, CONTAINER_OF(node, struct notice, node));
}

static void destroy(struct queue *queue)
{
    retire(queue);
    discard_all(queue->context, &queue->notices);
    fd_close(&queue->fd);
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

int weft_queue_interrupt(weft_queue *queue)
{
    struct queue *self = handle_lock(queue, HANDLE_QUEUE);
    if (!self)
        return handle_error(queue, HANDLE_QUEUE);
    self->interrupted = true;
    if (self->sleepers)
        progress_wake(self->context, self);
    return context_leave(self->context, 0);
}

int weft_queue_fd(weft_queue *queue)
{
    struct queue *self = handle_lock(queue, HANDLE_QUEUE);
    if (!self)
        return handle_error(queue, HANDLE_QUEUE);
    if (self->fd < 0)
        self->fd = fd_open_flag();
    return context_leave(self->context, self->fd < 0 ? fail_errno("create an eventfd") : self->fd);
}

static void arm_descriptor(struct queue *queue)
{
    /* With events left it is raised anew, which is the edge that some event loops wait for. */
    if (queue->raised && !queue_length(queue))
        fd_lower(queue->fd);
    queue->raised = false;
    queue->armed = true;
    if (queue_length(queue))
        queue_announce(queue);
}

int weft_queue_arm(weft_queue *queue)
{
    struct queue *self = handle_lock(queue, HANDLE_QUEUE);
    if (!self)
        return handle_error(queue, HANDLE_QUEUE);
    if (self->fd >= 0)
        arm_descriptor(self);
    progress_hand_over(self->context);
    return context_leave(self->context, 0);
}
