/* SPDX-License-Identifier: BSD-3-Clause */
/* Opens and closes shared receive queues. */
#include "srq.h"

#include "cfg.h"

#include <stdlib.h>

void srq_unref(struct rpma_srq *srq)
{
    if (--srq->refs)
        return;
    if (srq->pool)
        weft_pool_close(srq->pool);
    if (srq->rcq)
        cq_destroy(srq->rcq);
    free(srq);
}

static int srq_open_queues(struct rpma_srq *srq, const struct rpma_srq_cfg *cfg)
{
    int status = weft_pool_open(srq->peer->context, NULL, &srq->pool);
    if (status < 0)
        return FAIL_NATIVE(status);
    if (cfg->rcq_size == 0)
        return 0;
    srq->rcq = &srq->own_rcq;
    return cq_init(srq->rcq, srq->peer);
}

int rpma_srq_new(struct rpma_peer *peer, struct rpma_srq_cfg *cfg, struct rpma_srq **srq_ptr)
{
    if (!peer || !srq_ptr)
        return RPMA_E_INVAL;
    struct rpma_srq *srq = malloc(sizeof *srq);
    if (!srq)
        return RPMA_E_NOMEM;

    *srq = (struct rpma_srq){ .peer = peer, .refs = 1 };
    int error = srq_open_queues(srq, cfg ? cfg : &default_srq_cfg);
    if (error) {
        srq_unref(srq);
        return error;
    }
    peer_ref(peer);
    *srq_ptr = srq;
    return 0;
}

int rpma_srq_delete(struct rpma_srq **srq_ptr)
{
    if (!srq_ptr)
        return RPMA_E_INVAL;
    struct rpma_srq *srq = *srq_ptr;
    if (!srq)
        return 0;

    struct rpma_peer *peer = srq->peer;
    *srq_ptr = NULL;
    int error = peer_lock(peer);
    if (error)
        return error;
    if (srq->refs > 1)
        error = FAIL(RPMA_E_PROVIDER, "connections still use the shared receive queue; "
                                      "it lasts until they are deleted");
    srq_unref(srq);
    peer_unlock(peer);
    peer_unref(peer);
    return error;
}

int rpma_srq_get_rcq(const struct rpma_srq *srq, struct rpma_cq **rcq_ptr)
{
    if (!srq || !rcq_ptr)
        return RPMA_E_INVAL;
    *rcq_ptr = srq->rcq;
    return 0;
}
