/* SPDX-License-Identifier: BSD-3-Clause */
/* The rdma_cm events of a connection that has been accepted or established. */
#include "verbs/cm.h"

/*
 * If the queue pair is in the error state although this side did not stop it, the local adapter has
 * refused one of the peer's operations.
 */
static void on_peer_disconnected(struct qp *qp)
{
    struct ibv_qp_attr attributes = { 0 };
    struct ibv_qp_init_attr init_attr;
    if (qp->state == QP_FLUSHING)
        return;
    bool refused = ibv_query_qp(qp->qp, &attributes, IBV_QP_STATE, &init_attr) == 0 &&
                   attributes.qp_state == IBV_QPS_ERR;
    if (refused)
        conn_note_failure(qp->conn);
    qp_flush(qp, refused ? WEFT_E_ACCESS : WEFT_OK,
             refused ? NULL : "the peer disconnected, or its process ended");
}

/*
 * Data can overtake the last message of the handshake. If the peer closes between the two, its
 * kernel sends a rejection in place of a disconnect.
 */
static bool is_disconnect(const struct qp *qp, const struct cm_event *event)
{
    return event->type == RDMA_CM_EVENT_DISCONNECTED ||
           (event->type == RDMA_CM_EVENT_REJECTED && qp->state != QP_CONNECTING);
}

void established_on_event(struct qp *qp, const struct cm_event *event)
{
    if (event->type == RDMA_CM_EVENT_ESTABLISHED) {
        qp_become_ready(qp);
        return;
    }
    if (!qp_drain_cq(qp)) /* a completion gives a more precise status */
        return;
    if (is_disconnect(qp, event))
        on_peer_disconnected(qp);
    else if (event->type == RDMA_CM_EVENT_DEVICE_REMOVAL)
        adapter_fail(qp->adapter);
    else if (qp->state == QP_CONNECTING)
        qp_abandon(qp);
}
