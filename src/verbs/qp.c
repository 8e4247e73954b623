/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Setting up a queue pair, and the keepalive that checks on its peer.
 *
 * The queue pair is created and moved through its states here, not by rdma_create_qp(). rdma_cm
 * shares one ibv_context with the whole process, including its asynchronous events.
 */
#include "verbs/qp.h"

#include <errno.h>

#include "base/error.h"
#include "core/pool.h"

enum {
    RNR_DELAY_CODE = 12,       /* 0.64 ms between RNR retries; the default is 655 ms */
    TRIES = 8,                 /* transmissions of a packet before the adapter gives up */
    MAX_ACK_TIMEOUT_CODE = 18, /* 1.07 s, the longest stall after one lost packet */
    KEEPALIVES = 4,            /* keepalive checks within one peer timeout */
};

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

/* The code n means 4.096 us * 2^n. All tries together take at most half the peer timeout. */
static uint8_t ack_timeout_code(int64_t peer_timeout)
{
    uint8_t code = 1;
    while (TRIES * (INT64_C(4096) << (code + 1)) / 1000 <= peer_timeout / 2 &&
           code < MAX_ACK_TIMEOUT_CODE)
        code++;
    return code;
}

static int modify_qp_state(struct qp *qp, enum ibv_qp_state state, uint8_t reads)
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

static int reserve_cq_entries(struct qp *qp)
{
    struct adapter *adapter = qp->adapter;
    size_t posted = 0;
    for (const struct fifo_node *node = qp->conn->receives.head; node; node = node->next)
        posted++;
    qp->receive_depth = provider_receive_depth(adapter, posted, adapter->limits.max_qp_wr);
    return cq_reserve(adapter, qp_cq_entries(qp), &qp->cq);
}

static int create_ibv_qp(struct qp *qp)
{
    struct adapter *adapter = qp->adapter;
    struct ibv_qp_init_attr init_attr = {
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
    int status = provider_create_qp(adapter, qp->domain->pd, &init_attr, may_name_regions, &qp->qp);
    if (status == WEFT_E_LIMIT && memory_reclaim(adapter))
        status = provider_create_qp(adapter, qp->domain->pd, &init_attr, may_name_regions, &qp->qp);
    qp->max_inline = init_attr.cap.max_inline_data;
    return status < 0 ? status : map_put(&adapter->qps_by_number, qp->qp->qp_num, qp);
}

int qp_build(struct qp *qp)
{
    struct conn *conn = qp->conn;
    int status = adapter_check_usable(qp->adapter);
    if (status == 0)
        status = conn_check_transport(conn, qp->adapter->transport.ops);
    if (status == 0)
        status = domain_get(qp->adapter, conn->domain, &qp->domain);
    if (status == 0)
        status = conn->pool ? shared_join(qp) : reserve_cq_entries(qp);
    if (status == 0)
        status = create_ibv_qp(qp);
    if (status == 0)
        status = modify_qp_state(qp, IBV_QPS_INIT, 0);
    if (status < 0)
        return status;
    qp->state = QP_CONNECTING;
    conn_set_takes_receives(conn, true);
    return receive_refill(qp);
}

int qp_start(struct qp *qp, uint8_t reads_served, uint8_t reads_made)
{
    /* INIT again, because rdma_cm knows the access rights only after the handshake's exchange. */
    int status = modify_qp_state(qp, IBV_QPS_INIT, 0);
    if (status == 0)
        status = modify_qp_state(qp, IBV_QPS_RTR, reads_served);
    return status < 0 ? status : modify_qp_state(qp, IBV_QPS_RTS, reads_made);
}

/*
 * Soft-RoCE retransmits for ever, so it never reports a silent peer. A lower retry count would also
 * fail messages that only wait for a receive. A marker needs no receive, so a marker that stays at
 * the head of the send queue for half the peer timeout means that the peer is silent.
 */
static bool marker_is_overdue(struct qp *qp)
{
    bool is_stuck = qp->sends.retired == qp->retired_at_keepalive && work_count(&qp->sends) &&
                    !work_at(&qp->sends, qp->sends.retired)->op;
    qp->keepalives_missed = is_stuck ? qp->keepalives_missed + 1 : 0;
    return qp->keepalives_missed >= KEEPALIVES / 2;
}

/*
 * Posts a marker on an idle connection, and ends the connection if the marker is not acknowledged.
 * The peer's adapter acknowledges without its program, so a stopped peer counts as alive.
 */
static void on_keepalive_timer(struct timer *timer)
{
    struct qp *qp = CONTAINER_OF(timer, struct qp, timer);
    struct context *context = qp->adapter->context;
    if (!qp_drain_cq(qp) || qp->state != QP_READY)
        return;
    if (marker_is_overdue(qp)) {
        conn_end(qp->conn, WEFT_E_PEER_SILENT, SILENT_REASON);
        return;
    }
    if (qp->sends.retired == qp->retired_at_keepalive && work_count(&qp->sends) == qp->unsignalled)
        sq_post_marker(qp);
    qp->retired_at_keepalive = qp->sends.retired;
    loop_start_timer(&context->loop, timer, context->settings.peer_timeout / KEEPALIVES,
                     on_keepalive_timer);
}

void qp_become_ready(struct qp *qp)
{
    struct context *context = qp->adapter->context;
    if (qp->state != QP_CONNECTING)
        return;
    qp->state = QP_READY;
    loop_start_timer(&context->loop, &qp->timer, context->settings.peer_timeout / KEEPALIVES,
                     on_keepalive_timer);
    send_advance(qp);
}
