/* SPDX-License-Identifier: BSD-3-Clause */
/* A shared receive queue is a Weft receive pool. */
#ifndef RPMA_SRQ_H
#define RPMA_SRQ_H

#include "cq.h"

struct rpma_srq {
    struct rpma_peer *peer;
    weft_pool *pool;
    struct rpma_cq *rcq; /* null, or `own_rcq` */
    unsigned holders;    /* the program, and each connection; under the peer's lock */
    struct rpma_cq own_rcq;
};

/* The caller holds the peer's lock, and the peer too. */
void srq_release(struct rpma_srq *srq);

#endif
