/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A shutdown closes the listeners, disconnects, and then lingers until the bytes in flight have
 * left. weft_close() waits for that in a loop, and weft_shutdown() with a timer.
 */
#include "api/api.h"
#include "base/error.h"
#include "core/conn.h"
#include "core/listener.h"

/* Nothing signals that the kernel has sent its bytes, so links are polled, with back-off. */
#define FIRST_PERIOD MILLISECOND
#define LAST_PERIOD (32 * MILLISECOND)

static void begin_shutdown(struct context *context)
{
    context->shutdown.has_begun = true;
    listener_close_all(context);
    conn_disconnect_all(context);
}

/* ---- Lingering ---- */

static enum linger_state worst_linger(struct context *context)
{
    enum linger_state worst = LINGER_DONE;
    for (size_t i = 0; i < context->transport_count; i++) {
        enum linger_state linger = context->transports[i]->ops->linger(context->transports[i]);
        worst = linger > worst ? linger : worst;
    }
    return worst;
}

/* Connections have their own close timeouts. After them, stalled links get the default one. */
static bool must_linger(struct context *context)
{
    struct shutdown *shutdown = &context->shutdown;
    if (context->live_conns)
        return true;
    enum linger_state state = worst_linger(context);
    if (state == LINGER_WAIT || !shutdown->deadline)
        shutdown->deadline = clock_after(DEFAULT_CLOSE_TIMEOUT);
    return state != LINGER_DONE && clock_now() < shutdown->deadline;
}

/* ---- The end ---- */

static void push_shutdown_events(struct context *context)
{
    for (struct fifo_node *node = NULL; (node = fifo_pop(&context->shutdown.events));) {
        struct shutdown_event *event = CONTAINER_OF(node, struct shutdown_event, completion.node);
        struct queue *queue = handle_object(event->queue, HANDLE_QUEUE, context->lock);
        if (queue) {
            queue_push(queue, &event->completion);
            queue_require_checks(queue);
        } else {
            free(event);
        }
    }
}

/* A finished shutdown stays finished, whatever peers send afterwards. */
static bool try_to_finish(struct context *context)
{
    if (!context->shutdown.is_over && must_linger(context))
        return false;
    context->shutdown.is_over = true;
    push_shutdown_events(context);
    return true;
}

/* ---- Waiting for it ---- */

void shutdown_and_wait(struct context *context)
{
    struct loop *loop = &context->loop;
    timer_stop(&context->shutdown.timer);
    begin_shutdown(context);
    loop_poll(loop);
    while (!try_to_finish(context)) {
        loop_poll_fds(loop);
        if (loop_arm_all(loop))
            sleep_on(-1, loop->epoll_fd, FIRST_PERIOD);
    }
}

static void on_shutdown_timer(struct timer *timer)
{
    struct context *context = CONTAINER_OF(timer, struct context, shutdown.timer);
    struct shutdown *shutdown = &context->shutdown;
    if (try_to_finish(context))
        return;
    if (shutdown->period < LAST_PERIOD)
        shutdown->period += shutdown->period / 4;
    loop_start_timer(&context->loop, timer, shutdown->period, on_shutdown_timer);
}

static int start_shutdown(struct queue *queue)
{
    struct context *context = queue->context;
    struct shutdown *shutdown = &context->shutdown;
    struct shutdown_event *event = malloc(sizeof *event);
    if (!event)
        return fail_with(WEFT_E_NO_MEMORY);
    *event =
        (struct shutdown_event){ .completion.event.type = WEFT_SHUT_DOWN, .queue = queue->handle };
    fifo_push(&shutdown->events, &event->completion.node);
    queue->asked_for_shutdown = true;
    if (!shutdown->has_begun)
        begin_shutdown(context);
    shutdown->period = FIRST_PERIOD;
    on_shutdown_timer(&shutdown->timer);
    return 0;
}

int weft_shutdown(weft_queue *queue)
{
    struct queue *self = handle_lock(queue, HANDLE_QUEUE);
    if (!self)
        return handle_error(queue, HANDLE_QUEUE);
    return context_leave(self->context, self->asked_for_shutdown ? 0 : start_shutdown(self));
}
