/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The core: the objects of a context, as the API above and the transports below both see them.
 * This header has the context, which owns all the others.
 *
 * Files, in order. Each calls only those listed before it.
 *   context.c       services that all objects use
 *   op.c            the memory of operations' records
 *   validate.c      checks of a posted operation
 *   progress.c      who does the work: a caller or the background thread
 *   wakeup.c        sleeping on a queue, and waking its sleepers
 *   throttle.c      back-pressure in bytes
 *   loan.c          buffers for the pool that fits them to messages
 *   pool_fixed.c    a pool that lends buffers of one size
 *   pool_fitting.c  a pool that lends a buffer of each message's size
 *   pool_placing.c  a pool that asks the program for buffers
 *   pool.c          what all pools share
 *   stall.c         the close timeout
 *   closing.c       a connection's phases, and its end
 *   conn.c          establishing a connection
 *   attempt.c       choosing the transport for a connect
 *   request.c       connection requests
 *   listener.c      a listener's ports
 *   queue.c         giving completions to the program, and running handlers
 *   background.c    the background thread
 */
#pragma once

#include "base/handle.h"
#include "base/job.h"
#include "base/loop.h"
#include "base/map.h"
#include "base/settings.h"
#include "base/trim.h"
#include "core/op.h"
#include "core/progress.h"
#include "core/route.h"
#include "core/stall.h"
#include "core/transport.h"
#include "storage/durable.h"

/* The state of weft_shutdown() or weft_close(). Ready when zeroed. */
struct shutdown {
    bool has_begun, is_over;
    int64_t deadline;   /* when stalled links are given up; 0 while connections are live */
    struct fifo events; /* the WEFT_SHUT_DOWN events to queue at the end */
    int64_t period;     /* of the timer */
    struct timer timer;
};

struct regions {
    struct map by_key;
    uint64_t accesses;               /* peers' accesses that this process has carried out */
    struct access_counters accessed; /* bytes, direct access included */
    size_t links_only; /* regions that peers may access, but not through the adapter */
};

/*
 * A context. weft_open() creates it and starts its background thread. weft_close() stops the
 * thread, ends all traffic in order, and frees every object in the lists below.
 *
 * One lock guards the context and all its objects, their transports' state included. Each call of
 * the API takes it, and so does the background thread. Only the atomic fields of `progress`, and
 * the data of a running job, are touched without it.
 */
struct context {
    struct lock *lock;
    struct fifo for_handlers; /* completions that wait for their handler, in order */
    struct op_cache ops;
    struct progress progress;
    struct loop loop;
    struct regions regions;

    bool in_handler;
    unsigned user_locks; /* weft_lock() calls that are not yet undone */
    size_t request_bytes;
    struct list queues, listeners, requests, conns, pools, rdma_probes;
    size_t live_conns; /* connections that are neither new nor closed */
    struct stall_list closing;
    struct shutdown shutdown;
    struct trim trim;

    struct transport *transports[MAX_TRANSPORTS]; /* each once, links first */
    size_t transport_count;
    /* Parallel to `settings.transports`; null if unavailable. */
    struct transport *by_name[MAX_TRANSPORTS];
    char left_out[WEFT_TEXT_SIZE]; /* why a transport is unavailable */

    /* For weft_inspect(). */
    struct counters past; /* sums over connections that were freed */
    uint64_t errors, snapshots;
    char latest_error[WEFT_TEXT_SIZE];
    struct stats_socket *stats; /* null if it could not be opened */

    struct jobs jobs;
    struct syncer syncer;
    struct settings settings;
    weft_context *handle;
};

/* Null unless that transport is allowed, and works here. */
struct transport *context_transport(const struct context *context, const char *name);

/* Fails once the context is shutting down. For calls that would start new traffic. */
int context_check_running(const struct context *context);

/* Counts a connection that ended badly, or a peer that was refused. `route` may be null. */
void context_count_error(struct context *context, struct route *route, const char *reason);

/* Call it after free() of memory that grows with traffic, so that the system gets it back. */
static inline void context_note_freed(struct context *context, size_t bytes)
{
    context->trim.freed += bytes;
    if (UNLIKELY(context->trim.freed >= TRIM_THRESHOLD) && !timer_running(&context->trim.timer))
        trim_begin(&context->trim, &context->loop, bytes);
}

/* Whether it is safe to sleep on the loop's epoll set: no source is hot, and no handler is due. */
static inline bool context_is_idle(const struct context *context)
{
    return loop_is_cold(&context->loop) && !context->for_handlers.head;
}

/* Whether this call was made by a handler, or under weft_lock(). */
static inline bool context_is_nested(const struct context *context)
{
    return lock_is_nested(context->lock);
}
