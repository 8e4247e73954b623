/* SPDX-License-Identifier: BSD-3-Clause */
/* Completion queues, with the one-shot events of verbs. The peer's lock guards them. */
#ifndef RPMA_CQ_H
#define RPMA_CQ_H

#include "channel.h"

struct rpma_cq {
    struct rpma_peer *peer;
    struct ring entries;     /* struct ibv_wc */
    size_t unannounced;      /* entries that came while the queue was not armed */
    bool armed;              /* the next entry raises an event */
    bool overrun;            /* an entry was lost for want of memory */
    bool shared;             /* its channel serves a whole connection */
    struct rpma_cq *sibling; /* the other queue on its channel, if this one owns that */
    struct channel *channel; /* of struct rpma_cq *: its own, or the main queue's */
    struct channel own_channel;
};

int cq_init(struct rpma_cq *cq, struct rpma_peer *peer);

/* Makes `cq` own a connection's shared channel, which `sibling` uses too unless it is null. */
void cq_share_channel(struct rpma_cq *cq, struct rpma_cq *sibling);

void cq_destroy(struct rpma_cq *cq);

/* Takes the lock itself, and waits for an event of the queue or its sibling. */
int cq_wait(struct rpma_cq *cq, struct rpma_cq **ready);

/* Raises the queue's event, and disarms it. */
void cq_announce(struct rpma_cq *cq);

/* Appends an entry for the caller to fill in; null if memory is short. */
static inline struct ibv_wc *cq_push(struct rpma_cq *cq)
{
    struct ibv_wc *entry = ring_push(&cq->entries);

    if (!entry)
        cq->overrun = true;
    if (cq->armed)
        cq_announce(cq);
    else
        cq->unannounced++;
    return entry;
}

#endif
