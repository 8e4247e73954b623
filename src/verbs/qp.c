/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The life of a queue pair. Its states are set here and not by rdma_cm, whose device is shared by
 * the whole process, asynchronous events included.
 */
#include "verbs/qp.h"

#include <errno.h>

#include "base/error.h"
#include "base/text.h"
#include "core/pool.h"
#include "verbs/cm.h"

#define FLUSH_TIMEOUT (SECOND / 2) /* for a device that flushes nothing posted after an error */

enum {
    RNR_DELAY_CODE = 12,       /* 0.64 ms between tries at a missing receive; the default is 655 */
    TRIES = 8,                 /* of a packet, before the peer counts as silent */
    MAX_ACK_TIMEOUT_CODE = 18, /* 1.07 s: what one lost packet can cost */
    LIFE_CHECKS = 4,           /* for each peer timeout */
};

/* ---- Setting up ---- */

int qp_create(struct adapter *adapter, struct conn *conn, struct qp **qp)
{
    struct qp *made = calloc(1, sizeof *made);
    struct route *route = calloc(1, sizeof *route);
    uint32_t id = adapter_new_id(adapter);
    if (!made || !route || map_put(&adapter->qps, id, made) < 0) {
        free(made);
        free(route);
        return fail_with(WEFT_E_NO_MEMORY);
    }
    made->adapter = adapter;
    made->conn = conn;
    made->id = id;
    made->send_waiter.retry = send_retry;
    made->receive_waiter.retry = receive_retry;
    list_init(&made->send_waiter.node);
    list_init(&made->receive_waiter.node);
    conn_set_route(conn, route);
    conn_set_channel(conn, made);
    *qp = made;
    return 0;
}

/* The code n means 4.096 us times 2^n. All tries together take at most half the peer timeout. */
static uint8_t ack_timeout_code(int64_t peer_timeout)
{
    uint8_t code = 1;
    while (TRIES * (INT64_C(4096) << (code + 1)) / 1000 <= peer_timeout / 2 &&
           code < MAX_ACK_TIMEOUT_CODE)
        code++;
    return code;
}

static int move_to(struct qp *qp, enum ibv_qp_state state, uint8_t reads)
{
    struct ibv_qp_attr attributes = { .qp_state = state };
    int mask = 0;
    if (rdma_init_qp_attr(qp->cm, &attributes, &mask))
        return errno == EINVAL ? FAIL(WEFT_E_ABORTED, "the peer gave up as it was connected")
                               : device_error(errno, "learn a queue pair's path");
    attributes.min_rnr_timer = RNR_DELAY_CODE;
    attributes.max_dest_rd_atomic = attributes.max_rd_atomic = reads;
    attributes.timeout = ack_timeout_code(qp->adapter->context->settings.peer_timeout);
    int error = ibv_modify_qp(qp->qp, &attributes, mask);
    return error ? device_error(error, "start a queue pair") : 0;
}

static uint32_t completions_needed(const struct qp *qp)
{
    return qp->adapter->send_depth + qp->receive_depth;
}

static int claim_own_receives(struct qp *qp)
{
    struct adapter *adapter = qp->adapter;
    size_t posted = 0;
    for (const struct fifo_node *node = qp->conn->receives.head; node; node = node->next)
        posted++;
    qp->receive_depth = provider_receive_depth(adapter, posted, adapter->limits.max_qp_wr);
    return cq_claim(adapter, completions_needed(qp), &qp->cq);
}

static int make_pair(struct qp *qp)
{
    struct adapter *adapter = qp->adapter;
    struct ibv_qp_init_attr shape = {
        .send_cq = qp->cq->cq,
        .recv_cq = qp->cq->cq,
        .srq = qp->shared ? shared_srq(qp->shared) : NULL,
        .cap = { .max_send_wr = adapter->send_depth,
                 .max_recv_wr = qp->receive_depth,
                 .max_send_sge = adapter->max_sges,
                 .max_recv_sge = qp->shared ? 0 : adapter->max_sges },
        .qp_type = IBV_QPT_RC,
    };
    bool may_name_regions = !qp->conn->pool || !pool_lends(qp->conn->pool);
    int status = provider_create_qp(adapter, qp->domain->pd, &shape, may_name_regions, &qp->qp);
    if (status == WEFT_E_LIMIT && memory_reclaim(adapter))
        status = provider_create_qp(adapter, qp->domain->pd, &shape, may_name_regions, &qp->qp);
    qp->max_inline = shape.cap.max_inline_data;
    return status < 0 ? status : map_put(&adapter->qps_by_number, qp->qp->qp_num, qp);
}

int qp_build(struct qp *qp)
{
    struct conn *conn = qp->conn;
    int status = adapter_check_usable(qp->adapter);
    if (status == 0)
        status = domain_get(qp->adapter, conn->domain, &qp->domain);
    if (status == 0)
        status = conn->pool ? shared_join(qp) : claim_own_receives(qp);
    if (status == 0)
        status = make_pair(qp);
    if (status == 0)
        status = move_to(qp, IBV_QPS_INIT, 0);
    if (status < 0)
        return status;
    qp->state = QP_CONNECTING;
    conn_set_takes_receives(conn, true);
    return receive_refill(qp);
}

int qp_start(struct qp *qp, uint8_t reads_served, uint8_t reads_made)
{
    int status = move_to(qp, IBV_QPS_INIT, 0); /* again: only now are the access rights known */
    if (status == 0)
        status = move_to(qp, IBV_QPS_RTR, reads_served);
    return status < 0 ? status : move_to(qp, IBV_QPS_RTS, reads_made);
}

/*
 * Soft-RoCE tries for ever, and with a lower count it would give up on a message that only waits
 * for a receive. A marker waits for nothing, so it can be timed here.
 */
static bool marker_is_overdue(struct qp *qp)
{
    bool is_stuck = qp->sends.retired == qp->retired_at_check && work_count(&qp->sends) &&
                    !work_at(&qp->sends, qp->sends.retired)->op;
    qp->checks_unanswered = is_stuck ? qp->checks_unanswered + 1 : 0;
    return qp->checks_unanswered >= LIFE_CHECKS / 2;
}

/* The peer's adapter answers a marker without its program, so a stopped peer counts as alive. */
static void check_life(struct timer *timer)
{
    struct qp *qp = CONTAINER_OF(timer, struct qp, timer);
    struct context *context = qp->adapter->context;
    if (!qp_catch_up(qp) || qp->state != QP_READY)
        return;
    if (marker_is_overdue(qp)) {
        conn_end(qp->conn, WEFT_E_PEER_SILENT, SILENT_REASON);
        return;
    }
    if (qp->sends.retired == qp->retired_at_check && work_count(&qp->sends) == qp->unsignalled)
        send_marker(qp);
    qp->retired_at_check = qp->sends.retired;
    loop_start_timer(&context->loop, timer, context->settings.peer_timeout / LIFE_CHECKS,
                     check_life);
}

void qp_become_ready(struct qp *qp)
{
    struct context *context = qp->adapter->context;
    if (qp->state != QP_CONNECTING)
        return;
    qp->state = QP_READY;
    loop_start_timer(&context->loop, &qp->timer, context->settings.peer_timeout / LIFE_CHECKS,
                     check_life);
    send_advance(qp);
}

/* ---- Ending ---- */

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

static void stop(struct qp *qp)
{
    struct ibv_qp_attr attributes = { .qp_state = IBV_QPS_ERR };
    cm_claim_channel(qp->adapter);
    if (qp->qp)
        ibv_modify_qp(qp->qp, &attributes, IBV_QP_STATE);
    if (qp->cm && qp->state > QP_RESOLVING)
        rdma_disconnect(qp->cm);
}

static void finish_late(struct timer *timer)
{
    struct qp *qp = CONTAINER_OF(timer, struct qp, timer);
    if (qp_catch_up(qp))
        qp_finish(qp);
}

bool qp_catch_up(struct qp *qp)
{
    struct adapter *adapter = qp->adapter;
    uint32_t id = qp->id;
    cq_drain(qp->cq);
    return map_get(&adapter->qps, id) != NULL;
}

void qp_abandon(struct qp *qp)
{
    qp->status = WEFT_E_ABORTED;
    qp->reason = "the peer gave up, or died, as it was accepted";
    loop_start_timer(&qp->adapter->context->loop, &qp->timer, 0, finish_late);
}

/*
 * Unsignalled requests that succeeded leave no trace, and messages may be waiting in the completion
 * queue. The first request that is flushed comes behind them all.
 */
void qp_flush(struct qp *qp, int status, const char *reason)
{
    if (qp->status == WEFT_OK && (status < 0 || !qp->reason)) {
        qp->status = status;
        qp->reason = reason;
    }
    if (qp->state == QP_FLUSHING)
        return;
    stop(qp);
    qp->state = QP_FLUSHING;
    conn_begin_closing(qp->conn);
    if (!send_marker(qp) && !work_count(&qp->sends))
        qp_finish(qp);
    else
        loop_start_timer(&qp->adapter->context->loop, &qp->timer, FLUSH_TIMEOUT, finish_late);
}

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

static void destroy_queues(struct qp *qp)
{
    if (qp->qp)
        map_remove(&qp->adapter->qps_by_number, qp->qp->qp_num);
    bool is_deferred = qp->qp && qp->shared && shared_destroy_later(qp);
    if (qp->qp && !is_deferred)
        ibv_destroy_qp(qp->qp);
    if (qp->cq && !is_deferred)
        cq_release(qp->cq, completions_needed(qp));
    if (qp->shared)
        shared_leave(qp->shared);
}

void qp_detach(struct conn *conn, int status)
{
    struct qp *qp = conn->channel;
    (void)status; /* the wire has no place for it */
    if (qp->state != QP_FLUSHING)
        stop(qp);
    else
        cm_claim_channel(qp->adapter);
    destroy_queues(qp);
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
