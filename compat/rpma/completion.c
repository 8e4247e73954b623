/* SPDX-License-Identifier: BSD-3-Clause */
/* Turns Weft's events into work completions and connection events. Runs under the peer's lock. */
#include "conn.h"
#include "late_post.h"
#include "mr.h"

#include <arpa/inet.h>
#include <string.h>

unsigned char mr_bad_buffer;

/* The status that an InfiniBand adapter reports for the same fault. */
static enum ibv_wc_status failure_status(const struct rpma_conn *conn, const weft_event *event)
{
    bool is_receive = event->type == WEFT_RECV;

    switch (event->status) {
    case WEFT_E_TOO_LONG:
        if (!is_receive)
            return IBV_WC_REM_INV_REQ_ERR;
        return event->data == &mr_bad_buffer ? IBV_WC_LOC_PROT_ERR : IBV_WC_LOC_LEN_ERR;
    case WEFT_E_NO_REGION:
    case WEFT_E_RANGE:
    case WEFT_E_RIGHTS:
    case WEFT_E_DOMAIN:
    case WEFT_E_ACCESS:
    case WEFT_E_NOT_DURABLE:
        return event->data == &mr_bad_buffer ? IBV_WC_LOC_PROT_ERR : IBV_WC_REM_ACCESS_ERR;
    case WEFT_E_STALE:
        return IBV_WC_LOC_PROT_ERR;
    case WEFT_E_STORAGE:
        return IBV_WC_REM_OP_ERR;
    case WEFT_E_CANCELLED:
        return IBV_WC_WR_FLUSH_ERR;
    default: /* the other side is gone */
        if (is_receive || conn->disconnected || conn->failed)
            return IBV_WC_WR_FLUSH_ERR;
        return IBV_WC_RETRY_EXC_ERR;
    }
}

static void push_completion(struct rpma_conn *conn, const weft_event *event)
{
    /* Programs expect the opcodes of librpma's own emulation of flush and atomic write. */
    static const enum ibv_wc_opcode opcodes[] = {
        [WEFT_SEND] = IBV_WC_SEND,
        [WEFT_RECV] = IBV_WC_RECV,
        [WEFT_WRITE] = IBV_WC_RDMA_WRITE,
        [WEFT_READ] = IBV_WC_RDMA_READ,
        [WEFT_ATOMIC_WRITE] = IBV_WC_RDMA_WRITE,
        [WEFT_FLUSH] = IBV_WC_RDMA_READ,
    };
    bool is_receive = event->type == WEFT_RECV;
    struct ibv_wc *wc = cq_push(is_receive ? conn->recv_cq : &conn->cq);
    if (!wc)
        return;

    *wc = (struct ibv_wc){
        .wr_id = event->id,
        .opcode = opcodes[event->type],
        .byte_len = (uint32_t)event->length,
        .qp_num = conn->qp_num,
    };
    if (event->status != WEFT_OK) {
        wc->status = failure_status(conn, event);
        wc->vendor_err = (uint32_t)-event->status;
        conn->failed = true;
    } else if (is_receive && (event->flags & WEFT_IMMEDIATE)) {
        wc->wc_flags = IBV_WC_WITH_IMM;
        wc->imm_data = htonl(event->immediate);
        if (event->flags & WEFT_WRITTEN)
            wc->opcode = IBV_WC_RECV_RDMA_WITH_IMM;
    }
}

/* Call only after WEFT_CLOSED, so that late posts complete after all earlier operations. */
static void complete_late_posts(struct rpma_conn *conn)
{
    if (conn->late_posts.count == 0)
        return;
    while (conn->late_posts.count)
        push_completion(conn, ring_pop(&conn->late_posts));
    /* A remote disconnect leaves receives posted; on an adapter, this failure flushes them. */
    weft_disconnect(conn->native);
}

int conn_fail_late_post(struct rpma_conn *conn, const weft_op *op)
{
    int error = peer_lock(conn->peer);
    if (error)
        return error;

    bool kept = late_post_keep(&conn->late_posts, op);
    peer_progress(conn->peer);
    if (conn->closed)
        complete_late_posts(conn);
    channel_unlock(&conn->events);
    return kept ? 0 : RPMA_E_NOMEM;
}

static enum rpma_conn_event final_event(const struct rpma_conn *conn, int status)
{
    if (conn->established)
        return RPMA_CONN_CLOSED;

    switch (status) {
    case WEFT_E_CANCELLED:
        return RPMA_CONN_CLOSED;
    case WEFT_E_REFUSED:
    case WEFT_E_DENIED:
    case WEFT_E_REJECTED:
    case WEFT_E_PEER_DIED:
        return RPMA_CONN_REJECTED;
    case WEFT_E_UNREACHABLE:
    case WEFT_E_TIMEOUT:
    case WEFT_E_PEER_SILENT:
        return RPMA_CONN_UNREACHABLE;
    default:
        return RPMA_CONN_LOST;
    }
}

void conn_store_private_data(struct rpma_conn *conn, const void *data, size_t length)
{
    /* A peer that uses Weft's own API can send more than the 255 bytes that `len` can express. */
    conn->private_length = length < UINT8_MAX ? (uint8_t)length : UINT8_MAX;
    if (length)
        memcpy(conn->private_data, data, conn->private_length);
}

/* Cannot fail: conn_open() reserved room for both of a connection's events. */
static void raise_conn_event(struct rpma_conn *conn, enum rpma_conn_event event)
{
    *(enum rpma_conn_event *)channel_push(&conn->events) = event;
}

void conn_handle_event(const weft_event *event, void *unused)
{
    struct rpma_conn *conn = event->user;

    (void)unused;
    if (event->type == WEFT_CONNECTED) {
        conn->established = true;
        if (event->length)
            conn_store_private_data(conn, event->data, event->length);
        raise_conn_event(conn, RPMA_CONN_ESTABLISHED);
    } else if (event->type == WEFT_CLOSED) {
        conn->closed = true;
        complete_late_posts(conn);
        raise_conn_event(conn, final_event(conn, event->status));
    } else {
        push_completion(conn, event);
    }
}
