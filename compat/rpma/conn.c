/* SPDX-License-Identifier: BSD-3-Clause */
/* Opens, closes and describes connections, and hands their events to the program. */
#include "conn.h"

#include "srq.h"

#include <stdlib.h>

enum {
    EVENTS_PER_CONN = 2, /* established, closed */
    SMALLEST_DEPTH = 1024,
    QP_NUM_LIMIT = 1 << 24,
};

static uint32_t next_qp_num(void)
{
    static atomic_uint count;

    /* Numbers 0 and 1 are special in verbs. */
    return 2 + count++ % (QP_NUM_LIMIT - 2);
}

/* The caller holds the lock. */
static void conn_destroy(struct rpma_conn *conn)
{
    if (conn->native)
        weft_conn_close(conn->native);
    channel_destroy(&conn->events);
    cq_destroy(&conn->cq);
    if (conn->rcq)
        cq_destroy(conn->rcq);
    if (conn->srq)
        srq_unref(conn->srq);
    ring_free(&conn->late_posts);
    free(conn);
}

static int conn_open_queues(struct rpma_conn *conn, const struct rpma_conn_cfg *cfg)
{
    struct rpma_srq *srq = cfg->srq;
    struct rpma_cq *srq_rcq = srq ? srq->rcq : NULL;
    bool shared = cfg->shared;

    if (shared && srq_rcq)
        return FAIL(RPMA_E_INVAL, "a connection cannot share its completion channel if its shared "
                                  "receive queue has a completion queue; set that rcq_size to 0");
    if (srq && srq->peer != conn->peer)
        return FAIL(RPMA_E_PROVIDER, "the shared receive queue belongs to another peer");
    if (srq) {
        srq->refs++;
        conn->srq = srq;
    }
    if (cfg->rcq_size && !srq_rcq)
        conn->rcq = &conn->own_rcq;
    conn->recv_cq = srq_rcq ? srq_rcq : conn->rcq ? conn->rcq : &conn->cq;

    channel_init(&conn->events, conn->peer, RING_OF(enum rpma_conn_event));
    if (!ring_reserve(&conn->events.events, EVENTS_PER_CONN) || cq_init(&conn->cq, conn->peer) ||
        (conn->rcq && cq_init(conn->rcq, conn->peer)))
        return RPMA_E_NOMEM;
    if (shared)
        cq_share_channel(&conn->cq, conn->rcq);
    return 0;
}

static int conn_open_native(struct rpma_conn *conn, uint32_t sq_size)
{
    const weft_conn_options options = {
        .size = sizeof options,
        .user = conn,
        .pool = conn->srq ? conn->srq->pool : NULL,
        .depth = sq_size > SMALLEST_DEPTH ? sq_size : SMALLEST_DEPTH,
    };
    int status = weft_conn_open(conn->peer->queue, &options, &conn->native);
    return status < 0 ? FAIL_NATIVE(status) : 0;
}

int conn_open(struct rpma_peer *peer, const struct rpma_conn_cfg *cfg, struct rpma_conn_req **req)
{
    struct rpma_conn_req *request = calloc(1, sizeof *request);
    int error = request ? peer_lock(peer) : RPMA_E_NOMEM;
    if (error) {
        free(request);
        return error;
    }

    if (!cfg)
        cfg = &default_conn_cfg;
    struct rpma_conn *conn = &request->conn;
    conn->peer = peer;
    conn->qp_num = next_qp_num();
    conn->late_posts = RING_OF(weft_event);
    request->timeout_ms = cfg->timeout_ms;
    error = conn_open_queues(conn, cfg);
    if (!error)
        error = conn_open_native(conn, cfg->sq_size);
    if (error) {
        conn_destroy(conn);
    } else {
        peer_ref(peer);
        *req = request;
    }
    peer_unlock(peer);
    return error;
}

int rpma_conn_disconnect(struct rpma_conn *conn)
{
    if (!conn)
        return RPMA_E_INVAL;
    int error = peer_lock(conn->peer);
    if (error)
        return error;

    /* Poll first, so that earlier failures are not reported as flushed by this disconnect. */
    peer_progress(conn->peer);
    conn->disconnected = true;
    int status = weft_disconnect(conn->native);
    if (status < 0)
        error = FAIL_NATIVE(status);
    channel_unlock(&conn->events);
    return error;
}

int rpma_conn_delete(struct rpma_conn **conn_ptr)
{
    if (!conn_ptr)
        return RPMA_E_INVAL;
    struct rpma_conn *conn = *conn_ptr;
    if (!conn)
        return 0;

    struct rpma_peer *peer = conn->peer;
    *conn_ptr = NULL;
    int error = peer_lock(peer);
    if (error)
        return error;
    /* Let posted sends arrive. The wait is bounded: Weft aborts a disconnect that stalls. */
    if (conn->disconnected && conn->established)
        channel_wait_until(&conn->events, &conn->closed);
    conn_destroy(conn);
    peer_unlock(peer);
    peer_unref(peer);
    return 0;
}

/* Logs the cause of an event, which librpma's API cannot report. The caller holds the lock. */
static void log_event(const struct rpma_conn *conn, enum rpma_conn_event event)
{
    weft_conn_info info = { .size = sizeof info };
    const char *name = rpma_utils_conn_event_2str(event);

    weft_conn_query(conn->native, &info);
    if (event == RPMA_CONN_ESTABLISHED)
        LOG(NOTICE, "%s: %s over %s", name, info.peer, info.transport);
    else if (info.status == WEFT_OK)
        LOG(NOTICE, "%s: %s", name, info.peer);
    else if (event == RPMA_CONN_REJECTED || info.status == WEFT_E_CANCELLED)
        LOG(NOTICE, "%s: %s", name, info.reason);
    else
        LOG(WARNING, "%s: %s", name, info.reason);
}

int rpma_conn_next_event(struct rpma_conn *conn, enum rpma_conn_event *event)
{
    if (!conn || !event)
        return RPMA_E_INVAL;
    int error = peer_lock(conn->peer);
    if (error || (error = channel_await(&conn->events)))
        return error;

    *event = *(enum rpma_conn_event *)channel_pop(&conn->events);
    log_event(conn, *event);
    channel_unlock(&conn->events);
    return 0;
}

int rpma_conn_get_event_fd(const struct rpma_conn *conn, int *fd)
{
    return conn && fd ? channel_get_fd(&conn->events, fd) : RPMA_E_INVAL;
}

int rpma_conn_wait(struct rpma_conn *conn, int flags, struct rpma_cq **cq, bool *is_rcq)
{
    (void)flags;
    if (!conn || !cq)
        return RPMA_E_INVAL;
    if (!conn->cq.shared)
        return RPMA_E_NOT_SHARED_CHNL;

    int error = cq_wait(&conn->cq, cq);
    if (!error && is_rcq)
        *is_rcq = *cq != &conn->cq;
    return error;
}

int rpma_conn_get_compl_fd(const struct rpma_conn *conn, int *fd)
{
    if (!conn || !fd)
        return RPMA_E_INVAL;
    return conn->cq.shared ? rpma_cq_get_fd(&conn->cq, fd) : RPMA_E_NOT_SHARED_CHNL;
}

int rpma_conn_get_private_data(const struct rpma_conn *conn, struct rpma_conn_private_data *pdata)
{
    if (!conn || !pdata)
        return RPMA_E_INVAL;
    int error = peer_lock(conn->peer);
    if (error)
        return error;
    pdata->len = conn->private_length;
    pdata->ptr = pdata->len ? (void *)conn->private_data : NULL;
    peer_unlock(conn->peer);
    return 0;
}

int rpma_conn_get_qp_num(const struct rpma_conn *conn, uint32_t *qp_num)
{
    if (!conn || !qp_num)
        return RPMA_E_INVAL;
    *qp_num = conn->qp_num;
    return 0;
}

int rpma_conn_get_cq(const struct rpma_conn *conn, struct rpma_cq **cq_ptr)
{
    if (!conn || !cq_ptr)
        return RPMA_E_INVAL;
    *cq_ptr = (struct rpma_cq *)&conn->cq;
    return 0;
}

int rpma_conn_get_rcq(const struct rpma_conn *conn, struct rpma_cq **rcq_ptr)
{
    if (!conn || !rcq_ptr)
        return RPMA_E_INVAL;
    *rcq_ptr = conn->rcq;
    return 0;
}

int rpma_conn_apply_remote_peer_cfg(struct rpma_conn *conn, const struct rpma_peer_cfg *pcfg)
{
    if (!conn || !pcfg)
        return RPMA_E_INVAL;
    conn->direct_write_to_pmem = pcfg->supported;
    return 0;
}
