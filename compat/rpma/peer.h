/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A peer is a Weft context. The context's lock guards everything that the peer owns, and Weft's
 * handlers turn native events into completions and connection events under that lock.
 */
#ifndef RPMA_PEER_H
#define RPMA_PEER_H

#include "log.h"

#include <stdatomic.h>

struct rpma_peer {
    weft_context *context;
    weft_queue *queue;     /* takes the events of all connections */
    atomic_uint holders;   /* the program, and each object that the peer owns */
    atomic_uint endpoints; /* among the holders */
    bool has_one_processor;
    unsigned empty_polls; /* of completion queues, in a row; under the lock */
};

/* Fails in a child of fork() for a peer of its parent. */
static inline int peer_lock(struct rpma_peer *peer)
{
    int status = weft_lock(peer->context);
    return status < 0 ? FAIL_NATIVE(status) : 0;
}

static inline void peer_unlock(struct rpma_peer *peer)
{
    weft_unlock(peer->context);
}

/* Does the pending work on this thread, handlers included. */
static inline void peer_progress(struct rpma_peer *peer)
{
    weft_poll(peer->queue, NULL, 0);
}

void peer_hold(struct rpma_peer *peer);

/* The last one closes the context, so the caller must not hold the lock. */
void peer_release(struct rpma_peer *peer);

#endif
