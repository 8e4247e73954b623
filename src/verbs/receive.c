/* SPDX-License-Identifier: BSD-3-Clause */
/* Posting a connection's own receives to its queue pair, and completing any receive. */
#include <arpa/inet.h>

#include "base/error.h"
#include "verbs/qp.h"

int receive_stage(struct domain *domain, struct op *receive, struct memory_waiter *waiter,
                  struct ibv_sge *sges)
{
    struct staging *staging = NULL;
    int count = stage_op(domain, receive, waiter, &staging, sges);
    receive_set_staging(receive, staging);
    return count;
}

static int post_oldest_receive(struct qp *qp)
{
    struct op *receive = op_of(qp->conn->receives.head);
    struct ibv_sge sges[MAX_SGES];
    struct ibv_recv_wr *bad_wr = NULL;
    int count =
        receive_stage(qp->domain, receive, qp->receive_count ? NULL : &qp->receive_waiter, sges);
    if (count < 0)
        return count;
    struct ibv_recv_wr wr = { .wr_id = work_id(qp->id, 0, WORK_RECEIVE),
                              .sg_list = sges,
                              .num_sge = count };
    int error = ibv_post_recv(qp->qp, &wr, &bad_wr);
    if (error) {
        stage_release(qp->adapter, receive_staging(receive));
        return device_error(error, "post a receive");
    }
    conn_lend_receive(qp->conn);
    fifo_push(&qp->receives, &receive->completion.node);
    qp->receive_count++;
    return 0;
}

/* A failure to post is ignored while other receives are posted: the next completion retries. */
int receive_refill(struct qp *qp)
{
    int status = 0;
    while (status == 0 && qp->state != QP_FLUSHING && qp->conn->receives.head &&
           qp->receive_count < qp->receive_depth)
        status = post_oldest_receive(qp);
    return qp->receive_count || status == WEFT_E_AGAIN ? 0 : status;
}

void receive_ready(struct conn *conn)
{
    struct qp *qp = conn->channel;
    int status = receive_refill(qp);
    if (status == 0)
        return;
    conn_set_op_error(conn, op_of(conn->receives.head), status);
    qp_note_failure(qp, status);
    qp_finish(qp);
}

void receive_retry(struct memory_waiter *waiter)
{
    receive_ready(CONTAINER_OF(waiter, struct qp, receive_waiter)->conn);
}

int receive_outcome(const struct op *receive, const struct ibv_wc *completion)
{
    switch (completion->status) {
    case IBV_WC_SUCCESS:
        return completion->opcode == IBV_WC_RECV_RDMA_WITH_IMM ||
                       stage_copy_back(receive_staging(receive), receive, completion->byte_len)
                   ? WEFT_OK
                   : WEFT_E_STALE;
    case IBV_WC_LOC_LEN_ERR:
        return WEFT_E_TOO_LONG;
    case IBV_WC_LOC_QP_OP_ERR: /* Soft-RoCE: too long, or a protection error */
    case IBV_WC_LOC_PROT_ERR:
        return op_usable(receive) ? WEFT_E_TOO_LONG : WEFT_E_STALE;
    default:
        return WEFT_E_ACCESS;
    }
}

void receive_deliver(struct qp *qp, struct op *receive, int status, const struct ibv_wc *completion)
{
    struct conn *conn = qp->conn;
    if (status < 0) {
        conn_complete_receive(conn, receive, status, 0);
        conn_note_failure(conn);
        qp_flush(qp, status, NULL);
        return;
    }
    if (completion->wc_flags & IBV_WC_WITH_IMM) {
        bool written = completion->opcode == IBV_WC_RECV_RDMA_WITH_IMM;
        op_set_immediate(receive, WEFT_IMMEDIATE | (written ? WEFT_WRITTEN : 0),
                         ntohl(completion->imm_data));
    }
    conn_complete_receive(conn, receive, WEFT_OK, completion->byte_len);
}

void receive_complete(struct qp *qp, const struct ibv_wc *completion)
{
    if (completion->status == IBV_WC_WR_FLUSH_ERR) {
        /* The receive stays in `qp->receives`, until receive_return_all() hands it to the core. */
        if (qp->state != QP_FLUSHING) {
            conn_note_failure(qp->conn);
            qp_flush(qp, WEFT_E_ACCESS, NULL);
        }
        return;
    }
    struct op *receive = op_of(fifo_pop(&qp->receives));
    int status = receive_outcome(receive, completion);
    struct conn *conn = qp->conn;
    qp->receive_count--;
    stage_release(qp->adapter, receive_staging(receive));
    receive_deliver(qp, receive, status, completion);
    if (status == WEFT_OK && conn->receives.head)
        receive_ready(conn);
}

void receive_return_all(struct qp *qp)
{
    struct fifo newest_first = { 0 };
    while (qp->receives.head)
        fifo_push_front(&newest_first, fifo_pop(&qp->receives));
    for (struct op *receive = NULL; (receive = op_of(fifo_pop(&newest_first)));) {
        stage_release(qp->adapter, receive_staging(receive));
        conn_return_receive(qp->conn, receive);
    }
}
