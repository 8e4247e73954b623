/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The functions of weft.h. Each checks its arguments, takes the context's lock with handle_lock(),
 * works on the objects of src/core, and ends with context_leave(). Most objects are created and
 * freed here too. The layers below call into this folder only through `attempt->connect_adapter`.
 *
 * Files, in order. Each calls only those listed before it.
 *   sized.c       structs that begin with their size
 *   call.c        what many calls share
 *   post.c        weft_post(), weft_send() and the other posts
 *   wait.c        weft_poll() and weft_wait()
 *   cancel.c      weft_cancel()
 *   queue.c       queues
 *   pool.c        receive pools
 *   region.c      regions
 *   conn.c        opening, querying and closing connections
 *   listen.c      listeners and connection requests
 *   rdma_probe.c  finding out that RDMA does not reach a listener
 *   connect.c     weft_connect() and weft_dial()
 *   shutdown.c    ending a context's traffic in order
 *   describe.c    weft_describe()
 *   context.c     opening and closing a context
 */
#pragma once

#include "core/context.h"

struct conn;
struct queue;

int context_leave_slow(struct context *context, int result);

/* Ends a call that began with handle_lock(): runs due handlers, unlocks, and returns `result`. */
static ALWAYS_INLINE int context_leave(struct context *context, int result)
{
    if (UNLIKELY(context->for_handlers.head || !LOAD_RELAXED(context->progress.ticking) ||
                 !lock_release_fast(context->lock)))
        return context_leave_slow(context, result);
    return result;
}

/* Checks private data that the program gives. */
int check_private_data(const void *data, size_t length);

/* Fills in the transport, the reason for its choice, and both addresses. `route` may be null. */
void route_describe(const struct route *route, weft_conn_info *info);

int queue_create(struct context *context, const weft_queue_options *options, weft_queue **handle);
int conn_create(struct queue *queue, const weft_conn_options *options, struct conn **created);
void conn_destroy(struct conn *conn);

/* Checks the array of weft_post() or weft_pool_post(). */
int post_check_batch(const weft_op *ops, int count);

/* ---- For weft_close(), in the order of their use ---- */

/* Closes the queues' handles, and ends their handlers and waits. The queues stay allocated. */
void queue_shut_all(struct context *context);

/* Runs the context's loop on the calling thread until all traffic has ended in order. */
void shutdown_and_wait(struct context *context);

void conn_destroy_all(struct context *context);
void region_destroy_all(struct context *context);
void pool_destroy_all(struct context *context);
void queue_destroy_all(struct context *context);
