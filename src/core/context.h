/* SPDX-License-Identifier: BSD-3-Clause */
/* A context, and how each call of the API enters and leaves it. */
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

/* Ready when zeroed. */
struct shutdown {
    bool has_begun, is_over;
    int64_t deadline;   /* for links that are stalled; 0 while connections are live */
    struct fifo events; /* the WEFT_SHUT_DOWN events that are owed */
    int64_t period;     /* of the timer */
    struct timer timer;
};

struct regions {
    struct map by_key;
    uint64_t accesses;               /* by peers, served in this process */
    struct access_counters accessed; /* by peers, directly too */
    size_t links_only; /* regions that peers may access, but not through the adapter */
};

struct context {
    struct lock *lock;
    struct fifo for_handlers; /* completions, in event order */
    struct op_cache ops;
    struct progress progress;
    struct loop loop;
    struct regions regions;

    bool in_handler;
    unsigned user_locks; /* by weft_lock() */
    size_t request_bytes;
    struct list queues, listeners, requests, conns, pools, rdma_probes;
    size_t live_conns; /* neither new nor closed */
    struct stall_list closing;
    struct shutdown shutdown;
    struct trim trim;

    struct transport *transports[MAX_TRANSPORTS]; /* each once, links first */
    size_t transport_count;
    struct transport *by_name[MAX_TRANSPORTS]; /* for each that the settings allow, or null */
    char left_out[WEFT_TEXT_SIZE];             /* why one is null */

    /* For weft_inspect(). */
    struct counters past; /* of connections that were freed */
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

/* A connection has ended badly, or a caller was turned away. `route` may be null. */
void context_count_error(struct context *context, struct route *route, const char *reason);

/* Call it after free() of memory that grows with traffic, so that the system gets it back. */
static inline void context_note_freed(struct context *context, size_t bytes)
{
    context->trim.freed += bytes;
    if (UNLIKELY(context->trim.freed >= TRIM_THRESHOLD) && !timer_running(&context->trim.timer))
        trim_begin(&context->trim, &context->loop, bytes);
}

/* Whether nothing can happen unless the loop's descriptor tells of it. */
static inline bool context_is_idle(const struct context *context)
{
    return loop_is_cold(&context->loop) && !context->for_handlers.head;
}

/* Whether this call was made by a handler, or under weft_lock(). */
static inline bool context_is_nested(const struct context *context)
{
    return lock_is_nested(context->lock);
}
