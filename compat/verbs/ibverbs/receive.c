/* SPDX-License-Identifier: BSD-3-Clause */
/* Receive queues: posting to them, and choosing a receive for each message as it arrives. */
#include "qp.h"

#include "background.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    /*
     * Weft hands over a whole burst of datagrams at once, which an adapter would spread over time.
     * So one may wait this long for a program that is still taking earlier completions.
     */
    DATAGRAM_GRACE_US = 100000,
    /*
     * On RoCE, Mellanox adapters report a datagram's network header in the completion's `sl`. UCX
     * 1.13 finds the destination address by that, and drops the datagram if it is not its own.
     */
    SL_IPV6 = 1,
    SL_IPV4 = 2,
};

/* ---- Messages that find no receive ---- */

/* InfiniBand's encoding: 10 us times 1, 2, 3, 4, 6, 8, 12, 16 and so on. 0 stands for 32. */
static int64_t rnr_timer_us(unsigned code)
{
    code = code ? code : 32;
    return code == 1 ? 10 : (code % 2 ? 30 : 20) << (code / 2 - 1);
}

/* How long a message may wait for a receive. Negative if there is no limit. */
static int64_t patience_us(const struct path *path)
{
    const struct qp *qp = path->qp;
    bool is_behind = !STAILQ_EMPTY(&path->claimed) || cq_of(qp->ibv.recv_cq)->entries.count;

    if (!qp_is_reliable(qp))
        return is_behind && !the_port.is_strict ? DATAGRAM_GRACE_US : 0;
    if (!the_port.is_strict || path->peer_rnr_retry == RNR_RETRY_FOR_EVER)
        return -1;
    return path->peer_rnr_retry * rnr_timer_us(qp->attr.min_rnr_timer);
}

static int drop_message(weft_placement *placement)
{
    placement->buffers[0] = (weft_buffer){ .length = placement->length };
    return 1;
}

static int place_without_receive(struct path *path, weft_placement *placement)
{
    struct qp *qp = path->qp;
    int64_t now = monotonic_us(), patience = patience_us(path);

    if (!path->starved_since)
        path->starved_since = now;
    if (patience < 0 ||
        (now - path->starved_since < patience && receive_queue_resume_soon(qp->receives))) {
        if (patience < 0 && path->peer_rnr_retry != RNR_RETRY_FOR_EVER && !path->has_warned) {
            log_warn("QP 0x%x: a message waits for a receive. An adapter might fail it, since the "
                     "sender's rnr_retry is %u; WEFT_VERBS_STRICT=1 does so too",
                     qp->ibv.qp_num, path->peer_rnr_retry);
            path->has_warned = true;
        }
        qp->receives->has_waiting_messages = true;
        return WEFT_E_AGAIN;
    }
    log_warn("QP 0x%x: a message of %zu bytes found no receive, and is %s", qp->ibv.qp_num,
             placement->length, qp_is_reliable(qp) ? "refused" : "dropped");
    return qp_is_reliable(qp) ? STATUS_NO_RECEIVE : drop_message(placement);
}

/* ---- Placing ---- */

static struct receive_wqe *claim_receive(struct path *path)
{
    struct receive_queue *queue = path->qp->receives;
    struct receive_wqe *wqe = STAILQ_FIRST(&queue->posted);
    struct srq *srq = queue->srq;

    STAILQ_REMOVE_HEAD(&queue->posted, next);
    STAILQ_INSERT_TAIL(&path->claimed, wqe, next);
    queue->posted_count--;
    path->starved_since = 0;
    if (srq && queue->posted_count < srq->limit) {
        srq->limit = 0;
        async_raise(srq->ibv.context,
                    (struct ibv_async_event){ { .srq = &srq->ibv }, IBV_EVENT_SRQ_LIMIT_REACHED },
                    &srq->async_events_taken);
    }
    return wqe;
}

/* Names the buffers that `length` bytes need. Returns their number, or the connection's status. */
static int scatter(const struct qp *qp, struct receive_wqe *wqe, size_t length,
                   weft_buffer *buffers)
{
    size_t left = length;
    int count = 0;

    for (const struct ibv_sge *sge = wqe->sges; left && sge != wqe->sges + wqe->count; sge++) {
        if (!sge->length)
            continue;
        const struct ibv_sge used = { sge->addr, left < sge->length ? (uint32_t)left : sge->length,
                                      sge->lkey };
        if (!memory_resolve(qp->receives->pd, &used, IBV_ACCESS_LOCAL_WRITE, &buffers[count++])) {
            memory_explain(qp->receives->pd, &used, qp->ibv.qp_num);
            wqe->status = IBV_WC_LOC_PROT_ERR;
            return STATUS_BAD_RECEIVE;
        }
        left -= used.length;
    }
    if (!left)
        return count;
    log_warn("QP 0x%x: a message needs %zu bytes, but the receive with wr_id 0x%" PRIx64 " has %zu",
             qp->ibv.qp_num, length, wqe->wr_id, length - left);
    wqe->status = IBV_WC_LOC_LEN_ERR;
    return WEFT_E_TOO_LONG;
}

/* Writes the network header, and leaves in the buffers what follows it. */
static int place_datagram(struct path *path, struct receive_wqe *wqe, weft_placement *placement)
{
    const struct ibv_grh grh =
        ah_make_header(&path->hello.from.gid, &path->hello.to.gid, placement->length);
    int count = scatter(path->qp, wqe, sizeof grh + placement->length, placement->buffers);
    size_t done = 0;

    for (weft_buffer *buffer = placement->buffers; count > 0 && done < sizeof grh; buffer++) {
        size_t part = buffer->length < sizeof grh - done ? buffer->length : sizeof grh - done;

        memcpy(buffer->data, (const char *)&grh + done, part);
        buffer->data = (char *)buffer->data + part;
        buffer->length -= part;
        done += part;
    }
    return count;
}

/* Completes the path's oldest receive. `flags` are Weft's. */
static inline void complete_claimed(struct path *path, size_t length, unsigned flags,
                                    uint32_t immediate)
{
    struct qp *qp = path->qp;
    struct receive_wqe *wqe = STAILQ_FIRST(&path->claimed);

    STAILQ_REMOVE_HEAD(&path->claimed, next);
    struct ibv_wc *wc = receive_finish(qp, wqe, flags & WEFT_SOLICITED);
    wc->opcode = flags & WEFT_WRITTEN ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV;
    wc->byte_len = (uint32_t)length;
    wc->imm_data = immediate;
    wc->src_qp = qp->attr.dest_qp_num;
    wc->wc_flags = flags & WEFT_IMMEDIATE ? IBV_WC_WITH_IMM : 0;
    if (qp->ibv.qp_type != IBV_QPT_UD)
        return;
    wc->byte_len += sizeof(struct ibv_grh);
    wc->src_qp = path->hello.from.qpn;
    wc->slid = port_lid_of(&path->hello.from.gid);
    wc->sl =
        gid_is_ipv4(&path->hello.from.gid) && gid_is_ipv4(&path->hello.to.gid) ? SL_IPV4 : SL_IPV6;
    wc->wc_flags |= IBV_WC_GRH;
}

/*
 * Whether a receive may complete now, ahead of Weft's pending events. Those can hold earlier
 * receives, and the completion of the send that this message answers.
 */
static bool may_complete_at_once(const struct path *path, const struct receive_wqe *wqe)
{
    const struct qp *qp = path->qp;

    return STAILQ_FIRST(&path->claimed) == wqe &&
           (qp->ibv.send_cq != qp->ibv.recv_cq || qp->sends.completed == qp->sends.posted);
}

/* Copies and completes a short message here, which saves its event. False if it needs the event. */
static bool consume_message(struct path *path, const struct receive_wqe *wqe,
                            const weft_placement *placement)
{
    const size_t length = placement->length, word = sizeof(uint64_t);
    const char *from = placement->head;
    weft_buffer to;

    if (length > placement->head_length || !wqe->count || length > wqe->sges->length ||
        !may_complete_at_once(path, wqe) ||
        !memory_resolve(path->qp->receives->pd, wqe->sges, IBV_ACCESS_LOCAL_WRITE, &to))
        return false;
    if (length > word)
        memcpy(to.data, from, length - word);
    /* The last word lands last, since a program may spin on it. */
    atomic_thread_fence(memory_order_release);
    if (length >= word)
        memcpy((char *)to.data + length - word, from + length - word, word);
    else if (length)
        memcpy(to.data, from, length);
    complete_claimed(path, length, placement->flags, placement->immediate);
    return true;
}

/* The id of the event is the receive, or 0 for a message that is dropped. */
static int place_message(weft_placement *placement, void *user)
{
    struct path *path = placement->user;
    struct qp *qp = path->qp;
    bool is_datagram = qp->ibv.qp_type == IBV_QPT_UD;

    (void)user;
    if (is_datagram && path->hello.to.qkey != qp->attr.qkey) {
        log_warn("QP 0x%x: a datagram with the Q_Key 0x%x is dropped; the QP's is 0x%x",
                 qp->ibv.qp_num, path->hello.to.qkey, qp->attr.qkey);
        return drop_message(placement);
    }
    if (STAILQ_EMPTY(&qp->receives->posted))
        return place_without_receive(path, placement);

    struct receive_wqe *wqe = claim_receive(path);
    placement->id = (uintptr_t)wqe;
    if (placement->flags & WEFT_WRITTEN)
        return 0;
    if (is_datagram)
        return place_datagram(path, wqe, placement);
    return consume_message(path, wqe, placement)
               ? WEFT_CONSUMED
               : scatter(qp, wqe, placement->length, placement->buffers);
}

static bool has_lost_memory(const struct adapter *adapter, const struct receive_wqe *wqe)
{
    for (uint32_t i = 0; i < wqe->count; i++)
        if (wqe->sges[i].length && !memory_find(adapter, wqe->sges[i].lkey))
            return true;
    return false;
}

/*
 * After a failure the path ends, which flushes the receive or puts it back. WEFT_E_STALE means that
 * an MR was deregistered meanwhile, on either side.
 */
void receive_on_event(struct path *path, const weft_event *event)
{
    if (event->id && event->status == WEFT_E_STALE &&
        has_lost_memory(path->qp->adapter, STAILQ_FIRST(&path->claimed)))
        STAILQ_FIRST(&path->claimed)->status = IBV_WC_LOC_PROT_ERR;
    else if (event->id && !event->status)
        complete_claimed(path, event->length, event->flags, event->immediate);
}

/* ---- Queues ---- */

static size_t wqe_size(const struct receive_queue *queue)
{
    return sizeof(struct receive_wqe) + queue->max_sge * sizeof(struct ibv_sge);
}

int receive_queue_init(struct receive_queue *queue, struct pd *pd, uint32_t max_wr,
                       uint32_t max_sge)
{
    const weft_pool_options options = { .size = sizeof options, .place = place_message };

    *queue = (struct receive_queue){ .pd = pd, .max_wr = max_wr, .max_sge = max_sge };
    STAILQ_INIT(&queue->posted);
    STAILQ_INIT(&queue->spare);
    if (max_wr && !(queue->slab = malloc(max_wr * wqe_size(queue))))
        return ENOMEM;
    int status = weft_pool_open(pd->adapter->engine.context, &options, &queue->pool);
    return status < 0 ? engine_refusal(status, "create a receive queue") : 0;
}

void receive_queue_destroy(struct receive_queue *queue)
{
    timer_cancel(&queue->timer);
    if (queue->pool)
        weft_pool_close(queue->pool);
    free(queue->slab);
}

static int post_receive(struct receive_queue *queue, const struct ibv_recv_wr *wr)
{
    struct receive_wqe *wqe = STAILQ_FIRST(&queue->spare);

    if ((uint32_t)wr->num_sge > queue->max_sge)
        return REFUSE(EINVAL, "cannot post a receive with %d SGEs; the queue was created for %u",
                      wr->num_sge, queue->max_sge);
    if (wqe)
        STAILQ_REMOVE_HEAD(&queue->spare, next);
    else if (queue->slab_used < queue->max_wr)
        wqe = (void *)(queue->slab + queue->slab_used++ * wqe_size(queue));
    else
        return REFUSE(ENOMEM, "cannot post a receive: the queue is full, with %u", queue->max_wr);
    wqe->wr_id = wr->wr_id;
    wqe->count = (uint32_t)wr->num_sge;
    wqe->status = IBV_WC_SUCCESS;
    for (uint32_t i = 0; i < wqe->count; i++)
        wqe->sges[i] = wr->sg_list[i];
    STAILQ_INSERT_TAIL(&queue->posted, wqe, next);
    queue->posted_count++;
    return 0;
}

int receive_queue_post(struct receive_queue *queue, struct ibv_recv_wr *wr,
                       struct ibv_recv_wr **bad_wr)
{
    int error = 0;

    while (wr && !(error = post_receive(queue, wr)))
        wr = wr->next;
    if (error && bad_wr)
        *bad_wr = wr;
    receive_queue_resume(queue);
    return error;
}

static int post_to_qp(struct qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
    if (qp->ibv.srq || qp->ibv.state == IBV_QPS_RESET) {
        if (bad_wr)
            *bad_wr = wr;
        return REFUSE(EINVAL, "QP 0x%x: cannot post a receive %s", qp->ibv.qp_num,
                      qp->ibv.srq ? "to a QP with an SRQ; use ibv_post_srq_recv()"
                                  : "in the RESET state; move the QP to INIT first");
    }
    int error = receive_queue_post(qp->receives, wr, bad_wr);
    if (qp->ibv.state == IBV_QPS_ERR)
        qp_fail(qp);
    return error;
}

int receive_post(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
    return LOCKED(&qp_of(qp)->adapter->engine, post_to_qp(qp_of(qp), wr, bad_wr));
}
