/* SPDX-License-Identifier: BSD-3-Clause */
/* Shared receive queues (SRQs). */
#ifndef RPMA_SRQ_H
#define RPMA_SRQ_H

#include "cq.h"

/*
 * An SRQ is a Weft receive pool. It is reference-counted: the program holds a reference from
 * rpma_srq_new() to rpma_srq_delete(), and so does each connection that uses it. The pointers are
 * constant, so any thread may post a receive without the peer's lock.
 */
struct rpma_srq {
    struct rpma_peer *peer;
    weft_pool *pool;
    struct rpma_cq *rcq; /* null, or `own_rcq` */
    unsigned refs;       /* reference count; under the peer's lock */
    struct rpma_cq own_rcq;
};

/* Drops a reference. The caller holds the peer's lock and a reference to the peer. */
void srq_unref(struct rpma_srq *srq);

#endif
