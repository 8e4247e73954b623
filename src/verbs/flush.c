/* SPDX-License-Identifier: BSD-3-Clause */
/* Stopping a queue pair, and ending its connection once the outcome of its work is known. */
#include "base/text.h"
#include "verbs/cm.h"

/* Bounds a flush on a device that gives no completion for work posted in the error state. */
#define FLUSH_TIMEOUT (SECOND / 2)

void qp_note_failure(struct qp *qp, int status)
{
    struct route *route = qp->conn->route;
    text_copy(route->failure, sizeof route->failure, weft_last_error());
    qp->status = status;
    qp->reason = route->failure;
}

void qp_finish(struct qp *qp)
{
    if (qp->status == WEFT_OK && qp->conn->sends.head)
        conn_end(qp->conn, WEFT_E_ABORTED, "the peer closed before it had received everything");
    else
        conn_end(qp->conn, qp->status, qp->reason);
}

void qp_stop(struct qp *qp)
{
    struct ibv_qp_attr attributes = { .qp_state = IBV_QPS_ERR };
    cm_ensure_channel(qp->adapter);
    if (qp->qp)
        ibv_modify_qp(qp->qp, &attributes, IBV_QP_STATE);
    if (qp->cm && qp->state > QP_RESOLVING)
        rdma_disconnect(qp->cm);
}

bool qp_drain_cq(struct qp *qp)
{
    struct adapter *adapter = qp->adapter;
    uint32_t id = qp->id;
    cq_drain(qp->cq);
    return map_get(&adapter->qps, id) != NULL;
}

static void drain_and_finish(struct timer *timer)
{
    struct qp *qp = CONTAINER_OF(timer, struct qp, timer);
    if (qp_drain_cq(qp))
        qp_finish(qp);
}

void qp_abandon(struct qp *qp)
{
    qp->status = WEFT_E_ABORTED;
    qp->reason = "the peer gave up, or died, as it was accepted";
    loop_start_timer(&qp->adapter->context->loop, &qp->timer, 0, drain_and_finish);
}

/*
 * The connection cannot end yet: unsignalled work requests that succeeded have no completion, and
 * received messages may still be in the completion queue. So a marker is posted, to make sure that
 * at least one work request is flushed. The first flushed completion follows all successful work,
 * and send_complete() ends the connection there.
 */
void qp_flush(struct qp *qp, int status, const char *reason)
{
    if (qp->status == WEFT_OK && (status < 0 || !qp->reason)) {
        qp->status = status;
        qp->reason = reason;
    }
    if (qp->state == QP_FLUSHING)
        return;
    qp_stop(qp);
    qp->state = QP_FLUSHING;
    conn_begin_closing(qp->conn);
    if (!sq_post_marker(qp) && !work_count(&qp->sends))
        qp_finish(qp);
    else
        loop_start_timer(&qp->adapter->context->loop, &qp->timer, FLUSH_TIMEOUT, drain_and_finish);
}
