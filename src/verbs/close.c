/* SPDX-License-Identifier: BSD-3-Clause */
/* Closing a connection: starting an orderly disconnect, and destroying the queue pair. */
#include "verbs/cm.h"

void qp_disconnect(struct conn *conn)
{
    struct qp *qp = conn->channel;
    qp->closing = true;
    send_advance(qp);
}

bool qp_close_advances(struct conn *conn)
{
    struct qp *qp = conn->channel;
    bool advanced = qp->advanced;
    qp->advanced = false;
    return advanced;
}

static void destroy_qp_queues(struct qp *qp)
{
    if (qp->qp)
        map_remove(&qp->adapter->qps_by_number, qp->qp->qp_num);
    bool is_deferred = qp->qp && qp->shared && shared_destroy_later(qp);
    if (qp->qp && !is_deferred)
        ibv_destroy_qp(qp->qp);
    if (qp->cq && !is_deferred)
        cq_release(qp->cq, qp_cq_entries(qp));
    if (qp->shared)
        shared_leave(qp->shared);
}

void qp_detach(struct conn *conn, int status)
{
    struct qp *qp = conn->channel;
    (void)status; /* an rdma_cm disconnect carries no status */
    if (qp->state != QP_FLUSHING)
        qp_stop(qp);
    else
        cm_ensure_channel(qp->adapter);
    destroy_qp_queues(qp);
    if (qp->cm)
        rdma_destroy_id(qp->cm);
    if (qp->handover)
        handover_detach(qp->handover);
    list_remove(&qp->send_waiter.node);
    list_remove(&qp->receive_waiter.node);
    for (; work_count(&qp->sends); qp->sends.retired++)
        stage_release(qp->adapter, work_at(&qp->sends, qp->sends.retired)->staging);
    receive_return_all(qp);
    lookup_abandon(qp->lookup);
    timer_stop(&qp->timer);
    map_remove(&qp->adapter->qps, qp->id);
    free(qp);
}
