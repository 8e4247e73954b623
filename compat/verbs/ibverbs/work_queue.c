/* SPDX-License-Identifier: BSD-3-Clause */
/* Completing, flushing and dropping work requests, and closing the paths that carry them. */
#include "qp.h"

#include <inttypes.h>
#include <search.h>
#include <stdlib.h>

/* ---- Messages that wait ---- */

void receive_queue_resume(struct receive_queue *queue)
{
    if (!queue->has_waiting_messages)
        return;
    queue->has_waiting_messages = false;
    weft_pool_post(queue->pool, NULL, 0);
}

static void resume_from_timer(struct timer *timer)
{
    receive_queue_resume(CONTAINER_OF(timer, struct receive_queue, timer));
}

bool receive_queue_resume_soon(struct receive_queue *queue)
{
    return timer_set(queue->pd->adapter, &queue->timer, 0, resume_from_timer);
}

/* ---- Paths ---- */

int path_compare(const void *a, const void *b)
{
    const struct path *left = a, *right = b;

    return memcmp(&left->hello, &right->hello, sizeof left->hello);
}

void path_close(struct path *path)
{
    struct qp *qp = path->qp;
    struct receive_queue *queue = qp->receives;

    weft_conn_close(path->conn);
    if (!STAILQ_EMPTY(&path->claimed) && queue->has_waiting_messages)
        receive_queue_resume_soon(queue);
    for (struct receive_wqe *wqe = STAILQ_FIRST(&path->claimed); wqe;
         wqe = STAILQ_NEXT(wqe, next)) {
        wqe->status = IBV_WC_SUCCESS;
        queue->posted_count++;
    }
    STAILQ_CONCAT(&path->claimed, &queue->posted);
    STAILQ_CONCAT(&queue->posted, &path->claimed);
    if (!path->is_inbound)
        tdelete(path, &qp->outbound_paths, path_compare);
    if (qp->path == path)
        qp->path = NULL;
    LIST_REMOVE(path, member);
    free(path);
}

void request_refuse(weft_request *request, const char *reason)
{
    weft_reject(request, reason, strlen(reason));
}

void qp_refuse_held_request(struct qp *qp, const char *reason)
{
    if (qp->held_request)
        request_refuse(qp->held_request, reason);
    qp->held_request = NULL;
}

/* ---- Completing ---- */

struct ibv_wc *receive_finish(struct qp *qp, struct receive_wqe *wqe, bool is_solicited)
{
    struct cqe *cqe = cq_add(cq_of(qp->ibv.recv_cq), is_solicited);

    *cqe = (struct cqe){ { wqe->wr_id, .opcode = IBV_WC_RECV, .qp_num = qp->ibv.qp_num }, qp };
    STAILQ_INSERT_HEAD(&qp->receives->spare, wqe, next);
    return &cqe->wc;
}

static void complete_oldest_send(struct qp *qp, enum ibv_wc_status status)
{
    static const uint8_t opcodes[] = {
        [IBV_WR_RDMA_WRITE] = IBV_WC_RDMA_WRITE,
        [IBV_WR_RDMA_WRITE_WITH_IMM] = IBV_WC_RDMA_WRITE,
        [IBV_WR_SEND] = IBV_WC_SEND,
        [IBV_WR_SEND_WITH_IMM] = IBV_WC_SEND,
        [IBV_WR_RDMA_READ] = IBV_WC_RDMA_READ,
        [IBV_WR_ATOMIC_CMP_AND_SWP] = IBV_WC_COMP_SWAP,
        [IBV_WR_ATOMIC_FETCH_AND_ADD] = IBV_WC_FETCH_ADD,
        [IBV_WR_ATOMIC_WRITE] = IBV_WC_ATOMIC_WRITE,
    };
    const struct send_wqe *wqe = send_wqe_at(qp, qp->sends.completed++);

    if (!wqe->is_signalled && !status)
        return;
    struct cqe *cqe = cq_add(cq_of(qp->ibv.send_cq), status);
    *cqe = (struct cqe){ .wc = { wqe->wr_id, status, opcodes[wqe->opcode], .byte_len = wqe->length,
                                 .qp_num = qp->ibv.qp_num },
                         .qp = qp,
                         .frees_up_to = qp->sends.completed,
                         .is_send = true };
}

static void log_failed_send(const struct qp *qp, const struct send_wqe *wqe)
{
    const char *name = ibv_wr_opcode_str(wqe->opcode), *status = ibv_wc_status_str(wqe->status);

    if (wqe->opcode == IBV_WR_SEND || wqe->opcode == IBV_WR_SEND_WITH_IMM)
        log_warn("QP 0x%x: the %s of %u bytes with wr_id 0x%" PRIx64 " failed: %s", qp->ibv.qp_num,
                 name, wqe->length, wqe->wr_id, status);
    else
        log_warn("QP 0x%x: the %s of %u bytes at 0x%" PRIx64 " with rkey 0x%x and wr_id 0x%" PRIx64
                 " failed: %s",
                 qp->ibv.qp_num, name, wqe->length, wqe->remote_address, wqe->rkey, wqe->wr_id,
                 status);
}

void send_finish(struct qp *qp, uint32_t index, enum ibv_wc_status status)
{
    struct send_queue *sends = &qp->sends;
    struct send_wqe *wqe = send_wqe_at(qp, index);

    wqe->status = (uint8_t)status;
    wqe->is_done = true;
    if (status) {
        sends->is_halted = true;
        free(wqe->deferred);
        wqe->deferred = NULL;
    }
    while (sends->completed != sends->posted &&
           (wqe = send_wqe_at(qp, sends->completed))->is_done) {
        complete_oldest_send(qp, wqe->status);
        if (wqe->status) {
            log_failed_send(qp, wqe);
            qp_fail(qp);
        }
    }
}

/* ---- Flushing ---- */

static void flush_receives(struct qp *qp, struct receive_list *list)
{
    for (struct receive_wqe *wqe; (wqe = STAILQ_FIRST(list));) {
        STAILQ_REMOVE_HEAD(list, next);
        receive_finish(qp, wqe, true)->status = wqe->status ? wqe->status : IBV_WC_WR_FLUSH_ERR;
    }
}

static void close_all_paths(struct qp *qp, const char *reason)
{
    timer_cancel(&qp->retries);
    qp_refuse_held_request(qp, reason);
    for (struct path *path = LIST_FIRST(&qp->paths), *next; path; path = next) {
        next = LIST_NEXT(path, member);
        path_close(path);
    }
    for (uint32_t i = qp->sends.completed; i != qp->sends.posted; i++) {
        free(send_wqe_at(qp, i)->deferred);
        send_wqe_at(qp, i)->deferred = NULL;
    }
}

void qp_fail(struct qp *qp)
{
    bool is_new = qp->ibv.state != IBV_QPS_ERR;

    qp->ibv.state = IBV_QPS_ERR;
    for (struct path *path = LIST_FIRST(&qp->paths); path; path = LIST_NEXT(path, member))
        flush_receives(qp, &path->claimed);
    close_all_paths(qp, "it is in the ERR state");
    while (qp->sends.completed != qp->sends.posted)
        complete_oldest_send(qp, IBV_WC_WR_FLUSH_ERR);
    flush_receives(qp, &qp->own_receives.posted);
    qp->own_receives.posted_count = 0;
    if (is_new && qp->ibv.srq)
        qp_raise(qp, IBV_EVENT_QP_LAST_WQE_REACHED);
}

void qp_reset(struct qp *qp)
{
    qp->ibv.state = IBV_QPS_RESET;
    close_all_paths(qp, "it was reset or destroyed");
    qp->sends = (struct send_queue){ qp->sends.wqes, qp->sends.mask };
    STAILQ_CONCAT(&qp->own_receives.spare, &qp->own_receives.posted);
    qp->own_receives.posted_count = 0;
    cq_forget(cq_of(qp->ibv.send_cq), qp);
    cq_forget(cq_of(qp->ibv.recv_cq), qp);
    qp->attr = (struct ibv_qp_attr){ .cap = qp->attr.cap };
}
