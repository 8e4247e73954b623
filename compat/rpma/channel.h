/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A channel is a FIFO of events from Weft's handlers to the program, like an event channel of
 * rdma_cm or a completion channel of verbs. It carries connection requests, connection events or
 * completion events. The program blocks in a call, or polls the channel's descriptor.
 *
 * A channel is embedded in an endpoint, a connection or a completion queue, and lives as long as
 * its owner. Unless a comment says otherwise, the caller holds the peer's lock, and not
 * recursively.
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

/* `events` is an empty ring, which sets the size of an event. */
void channel_init(struct channel *channel, struct rpma_peer *peer, struct ring events);

/* Fails the waits of all blocked threads. The caller ensures that no further push comes. */
void channel_destroy(struct channel *channel);

/* Appends an event for the caller to fill in; null if memory is short. */
void *channel_push(struct channel *channel);

/* Removes the oldest event, which stays readable until the lock is released; null if empty. */
void *channel_pop(struct channel *channel);

/*
 * Polls Weft if the channel is empty. Returns true if it is still empty and the program has not set
 * O_NONBLOCK on the descriptor.
 */
bool channel_must_block(struct channel *channel);

/*
 * Blocks until the channel has an event. Returns RPMA_E_PROVIDER if a signal interrupts the wait or
 * the channel is destroyed. On any failure the lock has been released, and the channel may have
 * been freed.
 */
int channel_block(struct channel *channel);

/* As channel_block(), but an empty non-blocking channel fails with RPMA_E_NO_EVENT. */
int channel_await(struct channel *channel);

/*
 * Fails the waits of other threads, then blocks until `*done` is true, ignoring signals. Whoever
 * sets `*done` must also push an event, which is the wake-up.
 */
void channel_wait_until(struct channel *channel, const bool *done);

/*
 * Releases the peer's lock. If the channel has a descriptor, the program may block on it next, so
 * progress is first handed to Weft's background thread.
 */
void channel_unlock(struct channel *channel);

/* Takes the lock itself. The channel is const only because the API's getters take const objects. */
int channel_get_fd(const struct channel *const_channel, int *fd);

#endif
