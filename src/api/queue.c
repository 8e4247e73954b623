/* SPDX-License-Identifier: BSD-3-Clause */
/* Opening, arming, interrupting and closing queues. Polling and waiting are in wait.c. */
#include "core/queue.h"
#include "api/api.h"
#include "api/sized.h"
#include "base/error.h"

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
                             .check_until = chosen.retain ? UINT64_MAX : 0,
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

static void shut_queue(struct queue *queue)
{
    handle_close(queue->handle);
    queue->has_handler = false;
    wakeup_end_waits(queue);
}

static void destroy_queue(struct queue *queue)
{
    shut_queue(queue);
    queue_discard_all(queue->context, &queue->completions);
    wait_set_close(queue->sets[WAITER_EVENT_LOOP]);
    list_remove(&queue->member);
    free(queue);
}

void queue_shut_all(struct context *context)
{
    LIST_FOR_EACH (node, &context->queues)
        shut_queue(CONTAINER_OF(node, struct queue, member));
}

void queue_destroy_all(struct context *context)
{
    queue_discard_all(context, &context->for_handlers);
    LIST_FOR_EACH (node, &context->queues)
        destroy_queue(CONTAINER_OF(node, struct queue, member));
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
    destroy_queue(self);
    return context_leave(context, 0);
}

static void interrupt_queue(struct queue *queue)
{
    queue->interrupted = true;
    wakeup_notify(queue);
}

/* A place or retain function may call this, since it touches no connection. */
int weft_queue_interrupt(weft_queue *queue)
{
    struct handle_cell *cell = handle_cell(queue, HANDLE_QUEUE);
    if (cell && lock_is_in_callback(LOAD_ACQUIRE(cell->lock))) {
        interrupt_queue(cell->object);
        return 0;
    }
    struct queue *self = handle_lock(queue, HANDLE_QUEUE);
    if (!self)
        return handle_error(queue, HANDLE_QUEUE);
    interrupt_queue(self);
    return context_leave(self->context, 0);
}

int weft_queue_fd(weft_queue *queue)
{
    struct queue *self = handle_lock(queue, HANDLE_QUEUE);
    if (!self)
        return handle_error(queue, HANDLE_QUEUE);
    return context_leave(self->context, wakeup_open_fd(self));
}

int weft_queue_arm(weft_queue *queue)
{
    struct queue *self = handle_lock(queue, HANDLE_QUEUE);
    if (!self)
        return handle_error(queue, HANDLE_QUEUE);
    wakeup_arm(self);
    return context_leave(self->context, 0);
}
