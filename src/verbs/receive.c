/* SPDX-License-Identifier: BSD-3-Clause */
/* A connection's own receives: the adapter gets as many as it has room for, in order. */
#include <arpa/inet.h>

#include "base/error.h"
#include "verbs/qp.h"

static int post_oldest(struct qp *qp)
{
    struct work *work = work_at(&qp->receives, qp->receives.posted);
    struct ibv_sge sges[MAX_SGES];
    struct ibv_recv_wr *refused = NULL;
    work->op = op_of(qp->conn->receives.head);
    int count = stage(qp->adapter, qp->domain, work->op, true, &work->staging, sges);
    if (count < 0)
        return count;
    struct ibv_recv_wr request = { .wr_id = work_id(qp->id, qp->receives.posted, WORK_RECEIVE),
                                   .sg_list = sges,
                                   .num_sge = count };
    int error = ibv_post_recv(qp->qp, &request, &refused);
    if (error) {
        stage_release(qp->domain, &work->staging);
        return device_error(error, "post a receive");
    }
    conn_lend_receive(qp->conn);
    qp->receives.posted++;
    return 0;
}

/* While the adapter has other receives, one that cannot be registered can wait for them to end. */
int receive_refill(struct qp *qp)
{
    int status = 0;
    while (status == 0 && qp->state != QP_FLUSHING && qp->conn->receives.head &&
           work_count(&qp->receives) < qp->adapter->queue_depth)
        status = post_oldest(qp);
    return work_count(&qp->receives) ? 0 : status;
}

void receive_ready(struct conn *conn)
{
    struct qp *qp = conn->channel;
    int status = receive_refill(qp);
    if (status == 0)
        return;
    conn_blame(conn, op_of(conn->receives.head), status);
    qp_note_failure(qp, status);
    qp_finish(qp);
}

int receive_outcome(const struct work *work, const struct ibv_wc *completion)
{
    switch (completion->status) {
    case IBV_WC_SUCCESS:
        return completion->opcode == IBV_WC_RECV_RDMA_WITH_IMM ||
                       stage_copy_back(&work->staging, work->op, completion->byte_len)
                   ? WEFT_OK
                   : WEFT_E_STALE;
    case IBV_WC_LOC_LEN_ERR:
        return WEFT_E_TOO_LONG;
    case IBV_WC_LOC_QP_OP_ERR: /* Soft-RoCE's word for either */
    case IBV_WC_LOC_PROT_ERR:
        return op_usable(work->op) ? WEFT_E_TOO_LONG : WEFT_E_STALE;
    default:
        return WEFT_E_ACCESS;
    }
}

void receive_deliver(struct qp *qp, struct op *receive, int status, const struct ibv_wc *completion)
{
    struct conn *conn = qp->conn;
    if (status < 0) {
        conn_finish_receive(conn, receive, status, 0);
        conn_note_failure(conn);
        qp_flush(qp, status, NULL);
        return;
    }
    if (completion->wc_flags & IBV_WC_WITH_IMM) {
        bool written = completion->opcode == IBV_WC_RECV_RDMA_WITH_IMM;
        op_set_immediate(receive, WEFT_IMMEDIATE | (written ? WEFT_WRITTEN : 0),
                         ntohl(completion->imm_data));
    }
    conn_finish_receive(conn, receive, WEFT_OK, completion->byte_len);
}

void receive_complete(struct qp *qp, const struct ibv_wc *completion)
{
    if (completion->status == IBV_WC_WR_FLUSH_ERR) {
        /* It stays posted as far as the program can tell; receive_return_all() gives it back. */
        if (qp->state != QP_FLUSHING) {
            conn_note_failure(qp->conn);
            qp_flush(qp, WEFT_E_ACCESS, NULL);
        }
        return;
    }
    struct work *work = work_at(&qp->receives, qp->receives.retired++);
    struct op *receive = work->op;
    int status = receive_outcome(work, completion);
    struct conn *conn = qp->conn;
    stage_release(qp->domain, &work->staging);
    receive_deliver(qp, receive, status, completion);
    if (status == WEFT_OK && conn->receives.head)
        receive_ready(conn);
}

void receive_return_all(struct qp *qp)
{
    while (work_count(&qp->receives)) {
        struct work *work = work_at(&qp->receives, --qp->receives.posted);
        stage_release(qp->domain, &work->staging);
        conn_return_receive(qp->conn, work->op);
    }
}
