/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Making paths. A queue pair dials its peer at its first send, at the peer's GID and the port in
 * the peer's number. If two RC peers dial at once, the dial of the lower (GID, QPN) is kept. So an
 * RC path holds its operations back until it is connected.
 */
#include "qp.h"

#include "address.h"

#include <arpa/inet.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    /* An adapter's retries can be over in microseconds, which is too soon to set up a link. */
    MIN_DIAL_TIMEOUT_US = 10000000,
    MAX_FAILURE_DELAY_US = 500000,
    LAST_DIAL_WAIT_US = 250000,
    LAST_ACK_WAIT_US = 10000,
    LAST_WAIT_STEP_US = 500,
};

static int open_conn(struct path *path)
{
    const struct qp *qp = path->qp;
    const weft_conn_options options = {
        .size = sizeof options,
        .user = path,
        .pool = qp->receives->pool,
        .depth = qp->sends.mask + 1,
        .domain = qp->ibv.pd->handle,
        .withheld_rights = rights_of(~qp->attr.qp_access_flags),
    };

    if (path->conn)
        weft_conn_close(path->conn);
    path->conn = NULL;
    return weft_conn_open(qp->adapter->engine.queue, &options, &path->conn);
}

static struct path *create_path(struct qp *qp, const struct hello *hello, bool is_inbound)
{
    struct path *path = malloc(sizeof *path);

    if (!path)
        return NULL;
    *path = (struct path){ .qp = qp, .hello = *hello, .is_inbound = is_inbound };
    STAILQ_INIT(&path->claimed);
    if (!is_inbound && !tsearch(path, &qp->outbound_paths, path_compare)) {
        free(path);
        return NULL;
    }
    LIST_INSERT_HEAD(&qp->paths, path, member);
    return path;
}

/* ---- Dialling ---- */

/* How long an adapter would go on retrying; INT64_MAX for ever. */
static int64_t retry_time_us(const struct qp *qp)
{
    if (!qp->attr.timeout)
        return INT64_MAX;
    return (INT64_C(4096) << qp->attr.timeout) / 1000 * (qp->attr.retry_cnt + 1);
}

static int64_t dial_timeout_us(const struct qp *qp)
{
    int64_t retries = qp_is_reliable(qp) ? retry_time_us(qp) : 0;

    if (retries == INT64_MAX)
        return WEFT_FOREVER;
    return retries > MIN_DIAL_TIMEOUT_US ? retries : MIN_DIAL_TIMEOUT_US;
}

static int dial_path(struct path *path)
{
    struct hello hello = path->hello;
    const weft_connect_options options = { .size = sizeof options,
                                           .data = &hello,
                                           .length = sizeof hello,
                                           .timeout_us = dial_timeout_us(path->qp) };
    const struct sockaddr_storage peer =
        gid_to_address(&hello.to.gid, (uint16_t)(hello.to.qpn >> QPN_INDEX_BITS));
    char address[WEFT_ADDRESS_SIZE] = "";
    int status = open_conn(path);

    hello.rnr_retry = path->qp->attr.rnr_retry;
    address_format(&peer, address);
    path->is_dialling = true;
    path->peer_rnr_retry = RNR_RETRY_FOR_EVER; /* a message may be placed before WEFT_CONNECTED */
    return status < 0 ? status : weft_connect(path->conn, address, &options);
}

struct path *path_to(struct qp *qp, const struct hello *hello)
{
    struct path **found =
        tfind(&(struct path){ .hello = *hello }, &qp->outbound_paths, path_compare);
    if (found)
        return qp->path = *found;

    struct path *path = create_path(qp, hello, false);
    if (!path || dial_path(path) == 0)
        return qp->path = path;
    log_warn("QP 0x%x: cannot dial QP 0x%x: %s", qp->ibv.qp_num, hello->to.qpn, weft_last_error());
    path_close(path);
    return NULL;
}

/* How long the sends that are now in flight may delay a flush. */
static int last_wait_us(struct qp *qp)
{
    if (engine_lock(&qp->adapter->engine))
        return 0;
    int limit = qp->sends.completed != qp->sends.posted ? LAST_ACK_WAIT_US : 0;
    for (const struct path *path = LIST_FIRST(&qp->paths); path; path = LIST_NEXT(path, member))
        if (path->is_dialling)
            limit = LAST_DIAL_WAIT_US;
    engine_unlock(&qp->adapter->engine, 0);
    return limit;
}

/*
 * On an adapter, a short send has long been acknowledged when its program disconnects. Here it may
 * still wait for a dial, or the peer's disconnect event may have overtaken its acknowledgement.
 */
void path_await_sends(struct qp *qp)
{
    int cancel_state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    weft_poll(qp->adapter->engine.queue, NULL, 0); /* messages that have come are not flushed */
    for (int waited = 0; waited < last_wait_us(qp); waited += LAST_WAIT_STEP_US)
        weft_wait(qp->adapter->engine.queue, NULL, 0, LAST_WAIT_STEP_US);
    pthread_setcancelstate(cancel_state, NULL);
}

/* ---- Losing a peer ---- */

static void fail_oldest_send(struct timer *timer)
{
    struct qp *qp = CONTAINER_OF(timer, struct qp, retries);

    send_finish(qp, qp->sends.completed, IBV_WC_RETRY_EXC_ERR);
}

/* Programs rely on the delay: they often exit before their surplus sends would have failed. */
void path_lose(struct path *path)
{
    struct qp *qp = path->qp;
    int64_t delay = retry_time_us(qp);

    path_close(path);
    qp_refuse_held_request(qp, "its own sends have failed");
    qp->sends.is_halted = true;
    if (!timer_set(qp->adapter, &qp->retries,
                   delay < MAX_FAILURE_DELAY_US ? delay : MAX_FAILURE_DELAY_US, fail_oldest_send))
        fail_oldest_send(&qp->retries);
}

/* ---- Posting ---- */

static struct deferred_op *copy_op(const weft_op *op, size_t length)
{
    bool is_inline = op->flags & WEFT_COPY;
    struct deferred_op *copy = malloc(sizeof *copy + (is_inline ? length : 0));

    if (!copy)
        return NULL;
    copy->op = *op;
    copy->op.buffers = copy->buffers;
    for (size_t i = 0, at = 0; i < op->count; at += op->buffers[i++].length) {
        copy->buffers[i] = op->buffers[i];
        if (is_inline)
            copy->buffers[i].data =
                memcpy(copy->inline_data + at, op->buffers[i].data, op->buffers[i].length);
    }
    return copy;
}

static enum ibv_wc_status status_of_refusal(const struct qp *qp, int status)
{
    if (status == WEFT_E_CLOSED)
        return IBV_WC_SUCCESS; /* a datagram is lost */
    log_warn("QP 0x%x: %s", qp->ibv.qp_num, weft_last_error());
    if (status == WEFT_E_ALIGNMENT)
        return IBV_WC_REM_INV_REQ_ERR;
    return status == WEFT_E_STALE ? IBV_WC_LOC_PROT_ERR : IBV_WC_LOC_QP_OP_ERR;
}

void path_post(struct path *path, const weft_op *op)
{
    struct qp *qp = path->qp;
    uint32_t index = (uint32_t)op->id;

    if (path->is_dialling && qp_is_reliable(qp)) {
        struct send_wqe *wqe = send_wqe_at(qp, index);

        if (!(wqe->deferred = copy_op(op, wqe->length)))
            send_finish(qp, index, IBV_WC_LOC_QP_OP_ERR);
        return;
    }
    int status = weft_post(path->conn, op, 1);
    /* On a closing RC path, the final event fails the entry. */
    if (status < 0 && (status != WEFT_E_CLOSED || !qp_is_reliable(qp)))
        send_finish(qp, index, status_of_refusal(qp, status));
}

/* Posts what was deferred. That may fail the queue pair, and so free the path. */
static void open_path(struct path *path)
{
    struct qp *qp = path->qp;

    path->is_dialling = false;
    for (uint32_t i = qp->sends.completed; i != qp->sends.posted && qp_is_reliable(qp); i++) {
        struct send_wqe *wqe = send_wqe_at(qp, i);
        struct deferred_op *deferred = wqe->deferred;

        wqe->deferred = NULL;
        if (deferred)
            path_post(path, &deferred->op);
        free(deferred);
        if (wqe->is_done)
            return;
    }
}

void path_on_connected(struct path *path, const weft_event *event)
{
    if (!path->is_dialling)
        return;
    if (event->length)
        path->peer_rnr_retry = *(const uint8_t *)event->data;
    receive_queue_resume(path->qp->receives);
    /* The peer withdrew its own dial before it accepted this one. */
    qp_refuse_held_request(path->qp, "the two QPs are connected already");
    open_path(path);
}

/* ---- Accepting ---- */

static void accept_on(struct path *path, weft_request *request, const struct hello *hello)
{
    struct qp *qp = path ? path->qp : NULL;
    /* The step to RTS sets rnr_retry. Before that, name the value that fails no message. */
    uint8_t rnr_retry =
        path && qp->ibv.state == IBV_QPS_RTS ? qp->attr.rnr_retry : RNR_RETRY_FOR_EVER;

    if (path && open_conn(path) == 0 && weft_accept(request, path->conn, &rnr_retry, 1) == 0) {
        path->peer_rnr_retry = (uint8_t)hello->rnr_retry;
        if (qp->ibv.state == IBV_QPS_RTR && qp->ibv.qp_type != IBV_QPT_UD)
            qp_raise(qp, IBV_EVENT_COMM_EST);
        if (!path->is_inbound)
            open_path(qp->path = path);
        return;
    }
    request_refuse(request, "its process is out of memory");
    if (path && path->is_dialling)
        path_lose(path);
    else if (path)
        path_close(path);
}

/* Ports are reused, so the dialler may mean a queue pair that is long gone. */
static bool refuse_stranger(const struct qp *qp, weft_request *request, const struct hello *hello)
{
    const struct hello_end *peer = &qp->hello.to;
    char reason[WEFT_TEXT_SIZE], gids[2][INET6_ADDRSTRLEN];

    if (hello->from.qpn == peer->qpn && gid_equal(&hello->from.gid, &peer->gid))
        return false;
    snprintf(reason, sizeof reason, "it is connected to QP 0x%x at %s, not to QP 0x%x at %s",
             peer->qpn, inet_ntop(AF_INET6, &peer->gid, gids[0], sizeof *gids), hello->from.qpn,
             inet_ntop(AF_INET6, &hello->from.gid, gids[1], sizeof *gids));
    request_refuse(request, reason);
    return true;
}

void path_settle(struct qp *qp)
{
    const struct hello hello = qp->held_hello;
    weft_request *request = qp->held_request;
    int order = memcmp(&qp->hello.from, &qp->hello.to, sizeof hello.to);

    if (!request || qp->ibv.state < IBV_QPS_RTR)
        return;
    qp->held_request = NULL;
    if (refuse_stranger(qp, request, &hello))
        return;
    if (order == 0) /* the queue pair is its own peer */
        accept_on(create_path(qp, &hello, true), request, &hello);
    else if (!qp->path)
        accept_on(create_path(qp, &qp->hello, false), request, &hello);
    else if (qp->path->is_dialling && order > 0)
        accept_on(qp->path, request, &hello);
    else
        qp->held_request = request;
}

void path_on_request(struct qp *qp, weft_request *request, const struct hello *hello)
{
    if (hello->qp_type != qp->ibv.qp_type) {
        request_refuse(request, "it is a QP of another type");
    } else if (qp->ibv.state == IBV_QPS_ERR) {
        request_refuse(request, "it is in the ERR state");
    } else if (qp->retries.due_us) {
        request_refuse(request, "its own sends have failed");
    } else if (qp->ibv.state >= IBV_QPS_RTR && qp->ibv.qp_type != IBV_QPT_UD &&
               refuse_stranger(qp, request, hello)) {
        return;
    } else if (qp_is_reliable(qp)) {
        qp_refuse_held_request(qp, "another QP has dialled it since");
        qp->held_request = request;
        qp->held_hello = *hello;
        path_settle(qp);
    } else if (qp->ibv.state < IBV_QPS_RTR) {
        request_refuse(request, "it has not reached the RTR state");
    } else {
        accept_on(create_path(qp, hello, true), request, hello);
    }
}
