/* SPDX-License-Identifier: BSD-3-Clause */
/* Shared receive queues. */
#include "qp.h"

#include <stdlib.h>

static struct srq *srq_of(struct ibv_srq *srq)
{
    return (struct srq *)srq;
}

static struct engine *engine_of(struct ibv_srq *srq)
{
    return &pd_of(srq->pd)->adapter->engine;
}

static int init_srq(struct srq *srq, struct pd *pd, const struct ibv_srq_attr *attr)
{
    int error = receive_queue_init(&srq->queue, pd, attr->max_wr, attr->max_sge);

    if (error) {
        receive_queue_destroy(&srq->queue);
        return error;
    }
    srq->queue.srq = srq;
    srq->ibv.handle = ++pd->adapter->last_handle;
    pd->users++;
    return 0;
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *srq_init_attr)
{
    struct ibv_srq_attr *attr = &srq_init_attr->attr;

    if (!attr->max_wr || attr->max_wr > MAX_WR || attr->max_sge > MAX_SGE)
        return REFUSE_NULL(EINVAL, "an SRQ holds 1 to %d receives of up to %d SGEs, not %u of %u",
                           MAX_WR, MAX_SGE, attr->max_wr, attr->max_sge);
    struct srq *srq = calloc(1, sizeof *srq);
    if (!srq)
        return NULL;
    attr->max_sge += !attr->max_sge;
    srq->ibv = (struct ibv_srq){ pd->context, srq_init_attr->srq_context, pd,
                                 .mutex = PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER };
    if (!LOCKED(engine_of(&srq->ibv), init_srq(srq, pd_of(pd), attr)))
        return &srq->ibv;
    free(srq);
    return NULL;
}

static int set_limit(struct srq *srq, uint32_t limit)
{
    if (limit > srq->queue.max_wr)
        return REFUSE(EINVAL, "an SRQ of %u receives cannot have the limit %u", srq->queue.max_wr,
                      limit);
    srq->limit = limit;
    return 0;
}

int ibv_modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *srq_attr, int srq_attr_mask)
{
    if (srq_attr_mask & ~IBV_SRQ_LIMIT)
        return UNSUPPORTED("resizing an SRQ");
    return srq_attr_mask ? LOCKED(engine_of(srq), set_limit(srq_of(srq), srq_attr->srq_limit)) : 0;
}

static int describe_srq(const struct srq *srq, struct ibv_srq_attr *attr)
{
    *attr = (struct ibv_srq_attr){ srq->queue.max_wr, srq->queue.max_sge, srq->limit };
    return 0;
}

int ibv_query_srq(struct ibv_srq *srq, struct ibv_srq_attr *srq_attr)
{
    return LOCKED(engine_of(srq), describe_srq(srq_of(srq), srq_attr));
}

int srq_post(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
    return LOCKED(engine_of(srq), receive_queue_post(&srq_of(srq)->queue, wr, bad_wr));
}

static int detach_srq(struct srq *srq)
{
    if (srq->users)
        return REFUSE(EBUSY, "cannot destroy an SRQ that %u QPs still use", srq->users);
    async_forget(srq->ibv.context, &srq->async_events_taken);
    receive_queue_destroy(&srq->queue);
    pd_of(srq->ibv.pd)->users--;
    return 0;
}

int ibv_destroy_srq(struct ibv_srq *srq)
{
    struct engine *engine = engine_of(srq);
    int error = LOCKED(engine, detach_srq(srq_of(srq)));

    if (error)
        return error;
    await_acknowledgements(&srq->mutex, &srq->cond, &srq->events_completed,
                           srq_of(srq)->async_events_taken, "ibv_ack_async_event");
    free(srq);
    return 0;
}
