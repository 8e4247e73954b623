/* SPDX-License-Identifier: BSD-3-Clause */
/* Asynchronous events. */
#include "adapter.h"

void async_raise(struct ibv_context *context, struct ibv_async_event event, uint32_t *taken)
{
    mailbox_put(&context_of(context)->async_events, &(struct async_event){ event, taken });
}

static bool counts_in(const void *event, const void *taken)
{
    return ((const struct async_event *)event)->taken == taken;
}

void async_forget(struct ibv_context *context, const uint32_t *taken)
{
    mailbox_remove_if(&context_of(context)->async_events, counts_in, taken);
}

int async_take(struct adapter *adapter, struct ibv_context *context, struct ibv_async_event *event)
{
    struct async_event next;

    int error = mailbox_take(&context_of(context)->async_events, &adapter->engine, &next);
    if (error)
        return error;
    ++*next.taken;
    *event = next.ibv;
    return engine_unlock(&adapter->engine, 0);
}

void ibv_ack_async_event(struct ibv_async_event *event)
{
    struct ibv_cq *cq = event->element.cq;
    struct ibv_srq *srq = event->element.srq;
    struct ibv_qp *qp = event->element.qp;

    if (event->event_type == IBV_EVENT_CQ_ERR)
        acknowledge(&cq->mutex, &cq->cond, &cq->async_events_completed, 1);
    else if (event->event_type == IBV_EVENT_SRQ_LIMIT_REACHED)
        acknowledge(&srq->mutex, &srq->cond, &srq->events_completed, 1);
    else
        acknowledge(&qp->mutex, &qp->cond, &qp->events_completed, 1);
}
