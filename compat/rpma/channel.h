/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A channel carries events from Weft's handlers to the program, first in, first out: requests,
 * connection events or completion events. The program blocks on it or polls its descriptor.
 * Unless a comment says otherwise, the caller holds the peer's lock once.
 */
#ifndef RPMA_CHANNEL_H
#define RPMA_CHANNEL_H

#include "condition.h"
#include "event_fd.h"
#include "peer.h"
#include "ring.h"

struct channel {
    struct rpma_peer *peer;
    struct ring events;
    struct event_fd event_fd;
    struct condition pushed;
};

/* Takes the size of an event from `events`, an empty ring. */
void channel_init(struct channel *channel, struct rpma_peer *peer, struct ring events);

/* Sends away the threads that wait. The caller has stopped the pushes. */
void channel_destroy(struct channel *channel);

/* Appends an event for the caller to fill in; null if memory is short. */
void *channel_push(struct channel *channel);

/* The oldest event, readable until the lock is released; null if there is none. */
void *channel_pop(struct channel *channel);

/*
 * Does the pending work, and tells whether the caller must now block to get an event: there is
 * none, and the program has not made the descriptor non-blocking.
 */
bool channel_must_block(struct channel *channel);

/*
 * Blocks until there is an event; RPMA_E_PROVIDER if a signal or the channel's end cuts that short.
 * A failure releases the lock, and the channel may be gone by then.
 */
int channel_block(struct channel *channel);

/* channel_block(), if it must block. RPMA_E_NO_EVENT is a failure too. */
int channel_await(struct channel *channel);

/* Turns other waiters away, and blocks until `done` is set along with a push; signals or not. */
void channel_outwait(struct channel *channel, const bool *done);

/* Releases the lock after a wait, ready for the program to block on the descriptor. */
void channel_unlock(struct channel *channel);

/* Takes the lock itself. The getters of the API have const objects, hence the const. */
int channel_get_fd(const struct channel *const_channel, int *fd);

#endif
