/* SPDX-License-Identifier: BSD-3-Clause */
/* The phases of a connection, and how it ends. stall.c has the time limit. */
#include <assert.h>

#include "base/error.h"
#include "core/conn.h"
#include "core/stall.h"

#define BIT(phase) (1U << PHASE_##phase)

/* For each phase, those that it can follow. */
static const unsigned predecessors[] __attribute__((unused)) = {
    [PHASE_CONNECTING] = BIT(NEW),
    [PHASE_OPEN] = BIT(NEW) | BIT(CONNECTING),
    [PHASE_DRAINING] = BIT(CONNECTING) | BIT(OPEN),
    [PHASE_FINISHING] = BIT(DRAINING),
    [PHASE_FAILING] = BIT(OPEN) | BIT(DRAINING) | BIT(FINISHING) | BIT(FAILING) | BIT(ORPHANED),
    [PHASE_ORPHANED] = BIT(OPEN) | BIT(DRAINING) | BIT(FINISHING),
    [PHASE_CLOSED] = ~0U,
};

void conn_enter(struct conn *conn, enum phase phase)
{
    assert(predecessors[phase] & 1U << conn->phase);
    assert(phase != PHASE_ORPHANED || (conn->waiting && !conn->disconnected));
    conn->context->live_conns -= conn_is_live(conn);
    conn->phase = (uint8_t)phase;
    conn->context->live_conns += conn_is_live(conn);
    conn->starts_in_post = phase == PHASE_OPEN && conn->transport && conn->transport->start;
    conn->starts_quickly = conn->starts_in_post && conn->transport->starts_quickly(conn);
    conn->checks_receives |= phase == PHASE_CLOSED;
    if (phase == PHASE_OPEN || phase == PHASE_CLOSED)
        stall_unwatch(conn);
    else if (phase > PHASE_OPEN)
        stall_watch(conn);
}

/* ---- The end ---- */

void conn_blame(struct conn *conn, struct op *op, int status)
{
    if (!op)
        return;
    op->completion.event.status = status;
    conn_note_failure(conn);
}

static void cancel_all(struct conn *conn, struct fifo *ops, struct queue *queue)
{
    while (ops->head) {
        struct op *op = op_of(fifo_pop(ops));
        if (op->completion.event.status == WEFT_OK)
            op->completion.event.status = WEFT_E_CANCELLED;
        op->completion.event.length = 0;
        conn_report_op(conn, queue, op);
    }
}

/* If no operation is to blame for a bad end, the oldest tells of it. */
static void cancel_sends(struct conn *conn)
{
    if (conn->status < 0 && !conn->failed)
        conn_blame(conn, conn_oldest(conn), conn->status);
    cancel_all(conn, &conn->sends, conn->send_queue);
    conn->posted = 0;
}

void conn_end(struct conn *conn, int status, const char *reason)
{
    assert(conn->phase != PHASE_CLOSED);
    conn_detach(conn, status);
    conn->status = status;
    conn->reason = reason ? reason : weft_strerror(status);
    cancel_sends(conn);
    if (conn->filling) {
        conn->failed = true;
        conn_finish_filling(conn, status < 0 ? status : WEFT_E_CANCELLED, 0);
    }
    if (conn->failed || conn->disconnected)
        cancel_all(conn, &conn->receives, conn->recv_queue);

    struct completion *closed = conn->closed;
    conn->closed = NULL;
    closed->event.type = WEFT_CLOSED;
    closed->event.status = status;
    conn_report(conn, conn->queue, closed);
    queue_suspect_all(conn->queue);
    if (status < 0 && status != WEFT_E_CANCELLED)
        context_count_error(conn->context, conn->route, conn->reason);
    if (conn->failed)
        log_line(&conn->context->settings, LOG_WARN, "a connection to %s failed: %s",
                 conn->route ? conn->route->peer : "nobody", conn->reason);
}

/* ---- The ways there ---- */

void conn_begin_closing(struct conn *conn)
{
    if (conn->phase <= PHASE_OPEN)
        conn_enter(conn, PHASE_DRAINING);
}

void conn_begin_failing(struct conn *conn, struct op *op, int status)
{
    conn_note_failure(conn);
    conn_blame(conn, op, status);
    conn->status = status;
    conn_enter(conn, PHASE_FAILING);
}

void conn_orphan(struct conn *conn, int status, const char *reason)
{
    conn->status = status;
    conn->reason = reason;
    conn_enter(conn, PHASE_ORPHANED);
    cancel_sends(conn);
}

void conn_close_in_order(struct conn *conn)
{
    conn_begin_closing(conn);
    conn->transport->disconnect(conn);
}

static void disconnect(struct conn *conn)
{
    if (conn->disconnected)
        return;
    conn->disconnected = true;
    if (conn->phase == PHASE_CLOSED)
        cancel_all(conn, &conn->receives, conn->recv_queue);
    else if (conn->phase == PHASE_ORPHANED)
        conn_end(conn, conn->status, conn->reason);
    else if (conn->phase >= PHASE_OPEN)
        conn_close_in_order(conn);
    else if (conn->phase == PHASE_CONNECTING && conn->sends.head)
        stall_watch(conn); /* conn_establish() goes on from here */
    else
        conn_end(conn, WEFT_E_CANCELLED, "it was disconnected before it was established");
}

void conn_disconnect_all(struct context *context)
{
    LIST_FOR_EACH (node, &context->conns)
        disconnect(CONTAINER_OF(node, struct conn, member));
}

int weft_disconnect(weft_conn *conn)
{
    struct conn *self = handle_lock(conn, HANDLE_CONN);
    if (!self)
        return handle_error(conn, HANDLE_CONN);
    disconnect(self);
    return context_leave(self->context, 0);
}
