/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The librpma drop-in's main header: the peer, which owns every other object, and its lock.
 *
 * Files, in order. Each calls only those listed before it.
 *   log.c         log thresholds and the log function
 *   names.c       texts for errors and events
 *   cfg.c         configuration objects
 *   device.c      the stand-in ibv_context, and address checks
 *   channel.c     event channels, which the program blocks on or polls
 *   cq.c          completion queues
 *   completion.c  turns Weft's events into work completions and connection events
 *   peer.c        opens and closes peers
 *   mr.c          memory regions and their descriptors
 *   srq.c         shared receive queues
 *   conn.c        opens, closes and queries connections
 *   post.c        posts operations
 *   request.c     connection requests: connect, accept and reject
 *   ep.c          listening endpoints
 */
#ifndef RPMA_PEER_H
#define RPMA_PEER_H

#include "log.h"

#include <stdatomic.h>

/*
 * A peer is a Weft context, like a protection domain in verbs. It is reference-counted: the program
 * holds a reference from rpma_peer_new() to rpma_peer_delete(), and so does each region, endpoint,
 * connection and SRQ. The last reference closes the context.
 *
 * "The peer's lock" is the context's lock, which is recursive. It guards the mutable state of all
 * those objects. Weft's handlers run under it, on a thread that polls or waits, or on Weft's
 * background thread, and turn Weft's events into work completions and connection events.
 */
struct rpma_peer {
    weft_context *context;
    weft_queue *queue;     /* takes the events of all connections */
    atomic_uint refs;      /* reference count */
    atomic_uint endpoints; /* how many of the references belong to endpoints */
    bool has_one_processor;
    unsigned empty_polls; /* consecutive empty CQ polls; under the lock */
};

/* Fails in the child of a fork() if the parent created the peer. */
static inline int peer_lock(struct rpma_peer *peer)
{
    int status = weft_lock(peer->context);
    return status < 0 ? FAIL_NATIVE(status) : 0;
}

static inline void peer_unlock(struct rpma_peer *peer)
{
    weft_unlock(peer->context);
}

/* Polls Weft, which runs the handlers on this thread. */
static inline void peer_progress(struct rpma_peer *peer)
{
    weft_poll(peer->queue, NULL, 0);
}

void peer_ref(struct rpma_peer *peer);

/* Dropping the last reference closes the context, so the caller must not hold the lock. */
void peer_unref(struct rpma_peer *peer);

#endif
