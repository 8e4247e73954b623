/* SPDX-License-Identifier: BSD-3-Clause */
/* The phases of a connection, and how it ends. stall.c has the close timeout. */
#include <assert.h>

#include "base/error.h"
#include "core/attempt.h"
#include "core/pool.h"

#define BIT(phase) (1U << PHASE_##phase)

/* For each phase, the phases that may come before it. */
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
    conn->has_fast_path = conn->starts_in_post && conn->transport->has_fast_path(conn);
    conn->checks_receives |= phase == PHASE_CLOSED;
    if (phase == PHASE_OPEN || phase == PHASE_CLOSED)
        stall_unwatch(conn);
    else if (phase > PHASE_OPEN)
        stall_watch(conn);
}

/* ---- The end ---- */

void conn_drop_transport(struct conn *conn, int status)
{
    if (!conn->transport)
        return;
    conn->transport->detach(conn, status);
    conn->transport = NULL;
    conn->channel = NULL;
    conn->waiting = 0;
    conn->takes_receives = false;
}

void conn_free_attempt(struct conn *conn)
{
    if (!conn->attempt)
        return;
    timer_stop(&conn->attempt->pause);
    timer_stop(&conn->attempt->timeout);
    timer_stop(&conn->attempt->silence);
    free(conn->attempt->passed_over);
    free(conn->attempt);
    conn->attempt = NULL;
}

void conn_detach(struct conn *conn, int status)
{
    conn_drop_transport(conn, status);
    conn_free_attempt(conn);
    if (conn->pool)
        pool_leave(conn);
    conn_enter(conn, PHASE_CLOSED);
    if (conn->filling && conn->filling->from_pool) {
        pool_put_back(conn->pool, conn->filling);
        conn->filling = NULL;
    }
}

static void cancel_all(struct conn *conn, struct fifo *ops, struct queue *queue)
{
    while (ops->head) {
        struct op *op = op_of(fifo_pop(ops));
        if (op->completion.event.status == WEFT_OK)
            op->completion.event.status = WEFT_E_CANCELLED;
        op->completion.event.length = 0;
        conn_push_completion(conn, queue, op);
    }
}

/* If the connection broke and no operation caused that, the oldest operation gets the error. */
static void cancel_sends(struct conn *conn)
{
    if (conn->status < 0 && !conn->failed)
        conn_set_op_error(conn, conn_oldest(conn), conn->status);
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
    conn_push_event(conn, conn->queue, closed);
    queue_require_checks(conn->queue);
    if (status < 0 && status != WEFT_E_CANCELLED)
        context_count_error(conn->context, conn->route, conn->reason);
    if (conn->failed)
        log_line(&conn->context->settings.log, LOG_WARN, "a connection to %s failed: %s",
                 conn->route ? conn->route->peer : "nobody", conn->reason);
}

/* ---- Starting to close ---- */

void conn_begin_closing(struct conn *conn)
{
    if (conn->phase <= PHASE_OPEN)
        conn_enter(conn, PHASE_DRAINING);
}

void conn_begin_failing(struct conn *conn, struct op *op, int status)
{
    conn_note_failure(conn);
    conn_set_op_error(conn, op, status);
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

void conn_abort_stalled(struct conn *conn)
{
    if (conn->phase == PHASE_ORPHANED && conn->status < 0)
        conn_end(conn, conn->status, conn->reason);
    else if (conn->phase == PHASE_ORPHANED)
        conn_end(conn, WEFT_E_ABORTED,
                 "the peer closed, and messages of its own were never received; post receives");
    else
        conn_end(conn, WEFT_E_ABORTED,
                 "the disconnect made no progress within its time limit; the peer is stopped, or "
                 "posts no receives");
}

void conn_close_in_order(struct conn *conn)
{
    conn_begin_closing(conn);
    conn->transport->disconnect(conn);
}

void conn_disconnect(struct conn *conn)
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
        stall_watch(conn); /* conn_establish() will start the close */
    else
        conn_end(conn, WEFT_E_CANCELLED, "it was disconnected before it was established");
}

void conn_disconnect_all(struct context *context)
{
    LIST_FOR_EACH (node, &context->conns)
        conn_disconnect(CONTAINER_OF(node, struct conn, member));
}
