/* SPDX-License-Identifier: BSD-3-Clause */
/* Opening, locking and closing a context. */
#include <stdlib.h>
#include <string.h>

#include "api/api.h"
#include "api/rdma_probe.h"
#include "api/sized.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/text.h"
#include "core/conn.h"
#include "core/listener.h"
#include "stats/socket.h"

const char *weft_version(void)
{
    return WEFT_VERSION;
}

static int open_transport(struct context *context, const char *name, struct transport **transport)
{
    const struct transport_ops *ops = transport_named(name);
    if (!ops)
        return WEFT_E_UNSUPPORTED;
    for (size_t i = 0; i < context->transport_count; i++) {
        if (context->transports[i]->ops == ops) {
            *transport = context->transports[i];
            return 0;
        }
    }
    int status = ops->open(context, transport);
    if (status == 0)
        context->transports[context->transport_count++] = *transport;
    return status;
}

/*
 * A transport that does not work here is left out, with its reason. Only a lack of resources fails.
 */
static int open_some_transports(struct context *context, bool pipes)
{
    const struct transport_list *allowed = &context->settings.transports;
    for (size_t i = 0; i < allowed->count; i++) {
        const char *name = allowed->names[i];
        if (transport_is_pipe(name) != pipes)
            continue;
        int status = open_transport(context, name, &context->by_name[i]);
        if (status == WEFT_E_NO_MEMORY || status == WEFT_E_NO_FILES)
            return status;
        if (status < 0) {
            text_copy(context->left_out, sizeof context->left_out, weft_last_error());
            log_line(&context->settings.log, LOG_DEBUG, "%s is left out: %s", name,
                     context->left_out);
        }
    }
    return 0;
}

/* Links come first, so that TCP picks the port for a listener at port 0. */
static int open_transports(struct context *context)
{
    char names[WEFT_ADDRESS_SIZE];
    fd_reserve_stdio(); /* rdma-core and UCX open descriptors too */
    int status = open_some_transports(context, true);
    if (status == 0)
        status = open_some_transports(context, false);
    fd_release_stdio();
    if (status < 0 || context->transport_count)
        return status;
    transport_list_format(&context->settings.transports, names, sizeof names);
    return FAIL(WEFT_E_NO_TRANSPORT,
                "only %s is allowed, but %s; or add shm or tcp to WEFT_TRANSPORT", names,
                context->left_out);
}

/* Releases the lock, which the caller holds. The background thread must not be running. */
static void destroy_context(struct context *context)
{
    handle_close(context->handle);
    listener_destroy_all(context);
    rdma_probe_destroy_all(context);
    conn_destroy_all(context);
    region_destroy_all(context);
    pool_destroy_all(context);
    queue_destroy_all(context);
    for (size_t i = 0; i < context->transport_count; i++)
        context->transports[i]->ops->close(context->transports[i]);
    stats_socket_close(context);
    jobs_destroy(&context->jobs);
    loop_destroy(&context->loop);
    progress_destroy(&context->progress);
    op_cache_destroy(&context->ops);
    lock_release(context->lock);
    lock_recycle(context->lock);
    explicit_bzero(context->settings.key, sizeof context->settings.key);
    free(context);
}

static int start_context(struct context *context, weft_queue **queue)
{
    list_init(&context->queues);
    list_init(&context->listeners);
    list_init(&context->requests);
    list_init(&context->conns);
    list_init(&context->pools);
    list_init(&context->rdma_probes);
    stall_init(&context->closing, conn_abort_stalled);
    progress_init(&context->progress);
    jobs_init(&context->jobs, &context->loop);
    syncer_init(&context->syncer, &context->jobs);
    int status = loop_init(&context->loop);
    if (status == 0)
        status = open_transports(context);
    if (status == 0 && queue)
        status = queue_create(context, NULL, queue);
    if (status < 0)
        return status;
    context->handle = handle_open(HANDLE_CONTEXT, context, context->lock);
    status = context->handle ? background_start(context) : WEFT_E_NO_MEMORY;
    if (status == 0)
        stats_socket_open(context);
    return status;
}

static int create_context(const struct settings *settings, weft_context **handle,
                          weft_queue **queue)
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
    int status = start_context(context, queue ? &first : NULL);
    if (status < 0) {
        destroy_context(context);
        return status;
    }
    *handle = context->handle;
    if (queue)
        *queue = first;
    return context_leave(context, 0);
}

/* Removes the transports that cannot encrypt, and checks that TLS works. */
static int enforce_key(struct settings *settings)
{
    struct transport_list wanted = settings->transports;
    struct transport_list *allowed = &settings->transports;
    const char *summary = NULL;
    char names[WEFT_ADDRESS_SIZE];
    allowed->count = 0;
    for (size_t i = 0; i < wanted.count; i++)
        if (transport_keeps_secrets(wanted.names[i]))
            allowed->names[allowed->count++] = wanted.names[i];
    if (allowed->count)
        return transport_check_encryption(settings, &summary);
    transport_list_format(&wanted, names, sizeof names);
    return FAIL(WEFT_E_NO_TRANSPORT,
                "only %s is allowed, which cannot encrypt, and there is a key; add shm or tcp to "
                "WEFT_TRANSPORT, or unset WEFT_KEY_FILE",
                names);
}

int weft_open(const weft_options *options, weft_context **context, weft_queue **queue)
{
    weft_options chosen;
    struct settings settings = { .log = { LOG_OFF } };
    if (!context)
        return FAIL_NULL("context");
    int status = sized_read(&chosen, sizeof chosen, options);
    if (status == 0)
        status = settings_load(&settings, &chosen, &transport_names);
    if (status == 0 && settings_have_key(&settings))
        status = enforce_key(&settings);
    if (status == 0)
        status = create_context(&settings, context, queue);
    else /* for programs that cannot see weft_last_error(), as on a drop-in */
        log_line(&settings.log, LOG_WARN, "cannot open a context: %s", weft_last_error());
    explicit_bzero(settings.key, sizeof settings.key);
    return status;
}

static void await_sleepers(struct context *context)
{
    enum { NAP_US = 50 };
    while (context->progress.sleepers) {
        lock_release(context->lock);
        sleep_on(-1, -1, NAP_US); /* sched_yield() would not let a lower priority run */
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
    /*
     * Close these handles first, so that no thread can create objects while the lock is released.
     */
    handle_close(context);
    queue_shut_all(self);
    background_stop(self);
    await_sleepers(self);
    shutdown_and_wait(self);
    destroy_context(self);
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
    struct handle_cell *cell = handle_cell(context, HANDLE_CONTEXT);
    if (!cell)
        return handle_error(context, HANDLE_CONTEXT);
    struct context *self = lock_held(LOAD_RELAXED(cell->lock)) ? cell->object : NULL;
    if (!self || !self->user_locks)
        return FAIL(WEFT_E_STATE, "weft_unlock() without weft_lock()");
    self->user_locks--;
    return context_leave(self, 0);
}
