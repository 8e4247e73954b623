/* SPDX-License-Identifier: BSD-3-Clause */
/* Completion queues, with one-shot completion events as in verbs. */
#ifndef RPMA_CQ_H
#define RPMA_CQ_H

#include "channel.h"

/*
 * A completion queue is embedded in a connection or an SRQ, and lives as long as its owner. Weft's
 * handler appends work completions, and rpma_cq_get_wc() removes them. A queue starts armed. A
 * completion on an armed queue raises an event on the channel and disarms the queue; the wait that
 * takes the event arms it again. All access is under the peer's lock.
 */
struct rpma_cq {
    struct rpma_peer *peer;
    struct ring entries;     /* struct ibv_wc */
    size_t without_event;    /* entries that arrived while the queue was not armed */
    bool armed;              /* the next entry raises an event */
    bool overrun;            /* an entry was lost: out of memory */
    bool shared;             /* uses the connection's shared completion channel */
    struct rpma_cq *sibling; /* the receive CQ that shares this queue's channel, or null */
    struct channel *channel; /* `own_channel`, or the main CQ's; events are rpma_cq pointers */
    struct channel own_channel;
};

int cq_init(struct rpma_cq *cq, struct rpma_peer *peer);

/* Makes the channel of `cq` the connection's shared channel. `sibling` may be null. */
void cq_share_channel(struct rpma_cq *cq, struct rpma_cq *sibling);

void cq_destroy(struct rpma_cq *cq);

/* Waits for an event of the queue or its sibling, and rearms `*ready`. Takes the lock itself. */
int cq_wait(struct rpma_cq *cq, struct rpma_cq **ready);

/* Raises a completion event, and disarms the queue. */
void cq_raise_event(struct rpma_cq *cq);

/* Appends an entry for the caller to fill in; null if memory is short. */
static inline struct ibv_wc *cq_push(struct rpma_cq *cq)
{
    struct ibv_wc *entry = ring_push(&cq->entries);

    if (!entry)
        cq->overrun = true;
    if (cq->armed)
        cq_raise_event(cq);
    else
        cq->without_event++;
    return entry;
}

#endif
