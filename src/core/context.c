/* SPDX-License-Identifier: BSD-3-Clause */
/* Opening, locking and closing a context. */
#include "core/context.h"

#include <sched.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"
#include "core/conn.h"
#include "core/listener.h"
#include "core/pool.h"
#include "core/queue.h"
#include "core/region.h"
#include "core/sized.h"

const char *weft_version(void)
{
    return WEFT_VERSION;
}

void context_tidy(struct context *context)
{
    if (context_is_nested(context))
        return;
    queue_run_handlers(context);
    progress_ensure(context);
}

static bool has_transport(const struct context *context, const struct transport_ops *ops)
{
    for (size_t i = 0; i < context->transport_count; i++)
        if (context->transports[i]->ops == ops)
            return true;
    return false;
}

static int open_transports(struct context *context)
{
    const struct transport_list *allowed = &context->settings.transports;
    for (size_t i = 0; i < allowed->count; i++) {
        const struct transport_ops *ops = transport_named(allowed->names[i]);
        if (!ops || has_transport(context, ops))
            continue;
        int status = ops->open(context, &context->transports[context->transport_count]);
        if (status < 0)
            return status;
        context->transport_count++;
    }
    if (context->transport_count)
        return 0;
    char names[WEFT_ADDRESS_SIZE];
    transport_list_format(allowed, names, sizeof names);
    return FAIL(WEFT_E_NO_TRANSPORT,
                "only %s is allowed, and this build lacks it; add shm or tcp to WEFT_TRANSPORT",
                names);
}

/* Needs the lock, which it gives up. The background thread is not running. */
static void destroy(struct context *context)
{
    handle_close(context->handle);
    listener_destroy_all(context);
    conn_destroy_all(context);
    region_destroy_all(context);
    pool_destroy_all(context);
    queue_destroy_all(context);
    for (size_t i = 0; i < context->transport_count; i++)
        context->transports[i]->ops->close(context->transports[i]);
    jobs_destroy(&context->jobs);
    loop_destroy(&context->loop);
    progress_destroy(&context->progress);
    op_cache_destroy(&context->ops);
    lock_release(context->lock);
    lock_recycle(context->lock);
    free(context);
}

static int start(struct context *context, weft_queue **queue)
{
    list_init(&context->queues);
    list_init(&context->listeners);
    list_init(&context->requests);
    list_init(&context->conns);
    list_init(&context->pools);
    progress_init(&context->progress);
    jobs_init(&context->jobs, &context->loop);
    int status = loop_init(&context->loop);
    if (status == 0)
        status = open_transports(context);
    if (status == 0 && queue)
        status = queue_create(context, NULL, queue);
    if (status < 0)
        return status;
    context->handle = handle_open(HANDLE_CONTEXT, context, context->lock);
    return context->handle ? background_start(context) : WEFT_E_NO_MEMORY;
}

static int create(const struct settings *settings, weft_context **handle, weft_queue **queue)
{
    struct context *context = calloc(1, sizeof *context);
    if (context)
        context->lock = lock_create();
    if (!context || !context->lock) {
        free(context);
        return fail_with(WEFT_E_NO_MEMORY);
    }
    context->settings = *settings;
    lock_acquire(context->lock);
    weft_queue *first = NULL;
    int status = start(context, queue ? &first : NULL);
    if (status < 0) {
        destroy(context);
        return status;
    }
    *handle = context->handle;
    if (queue)
        *queue = first;
    return context_leave(context, 0);
}

int weft_open(const weft_options *options, weft_context **context, weft_queue **queue)
{
    weft_options chosen;
    struct settings settings;
    if (!context)
        return FAIL_NULL("context");
    int status = sized_read(&chosen, sizeof chosen, options);
    if (status == 0)
        status = settings_load(&settings, &chosen, &transport_names);
    return status < 0 ? status : create(&settings, context, queue);
}

static bool transports_drained(struct context *context)
{
    for (size_t i = 0; i < context->transport_count; i++)
        if (!context->transports[i]->ops->drained(context->transports[i]))
            return false;
    return true;
}

static void work_briefly(struct loop *loop)
{
    loop_look(loop);
    if (loop_settle(loop))
        sleep_on(-1, loop->epoll_fd, MILLISECOND);
}

/* Each connection has its own limit; then comes one for what has not left the kernel yet. */
static void linger(struct context *context)
{
    conn_disconnect_all(context);
    while (context->attached)
        work_briefly(&context->loop);
    int64_t deadline = clock_after(DEFAULT_CLOSE_TIMEOUT);
    loop_poll(&context->loop);
    while (!transports_drained(context) && clock_now() < deadline)
        work_briefly(&context->loop);
}

static void await_sleepers(struct context *context)
{
    while (!list_empty(&context->progress.sleepers)) {
        lock_release(context->lock);
        sched_yield();
        lock_acquire(context->lock);
    }
}

int weft_close(weft_context *context)
{
    struct context *self = handle_lock(context, HANDLE_CONTEXT);
    if (!self)
        return handle_error(context, HANDLE_CONTEXT);
    if (context_is_nested(self))
        return context_leave(self, FAIL(WEFT_E_STATE, "a context cannot be closed in a handler or "
                                                      "under weft_lock()"));
    /* Without these handles, other threads can make nothing new while the lock is given up. */
    handle_close(context);
    queue_retire_all(self);
    background_stop(self);
    await_sleepers(self);
    listener_destroy_all(self);
    linger(self);
    destroy(self);
    return 0;
}

int weft_lock(weft_context *context)
{
    struct context *self = handle_lock(context, HANDLE_CONTEXT);
    if (!self)
        return handle_error(context, HANDLE_CONTEXT);
    self->user_locks++;
    return 0;
}

int weft_unlock(weft_context *context)
{
    struct context *self = handle_lock(context, HANDLE_CONTEXT);
    if (!self)
        return handle_error(context, HANDLE_CONTEXT);
    if (!self->user_locks)
        return context_leave(self, FAIL(WEFT_E_STATE, "weft_unlock() without weft_lock()"));
    self->user_locks--;
    lock_release(self->lock);
    return context_leave(self, 0);
}
