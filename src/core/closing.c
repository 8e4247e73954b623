/* SPDX-License-Identifier: BSD-3-Clause */
/* How a connection ends: disconnects, their time limit, and the final event. */
#include "base/error.h"
#include "core/conn.h"

/* A dead peer must be reported within 100 ms, even if its messages are never received. */
#define ORPHAN_TIMEOUT (48 * MILLISECOND)

enum { CHECKS_PER_TIMEOUT = 4 };

/* ---- The end ---- */

void conn_blame(struct conn *conn, struct op *op, int status)
{
    if (!op)
        return;
    op->notice.event.status = status;
    conn->failed = true;
}

static void cancel_all(struct conn *conn, struct fifo *ops, struct queue *queue)
{
    while (ops->head) {
        struct op *op = op_of(fifo_pop(ops));
        if (op->notice.event.status == WEFT_OK)
            op->notice.event.status = WEFT_E_CANCELLED;
        op->notice.event.length = 0;
        conn_report(conn, queue, &op->notice);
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

    struct notice *notice = conn->closed;
    conn->closed = NULL;
    notice->event.type = WEFT_CLOSED;
    notice->event.status = status;
    conn_report(conn, conn->queue, notice);
    if (status < 0 && status != WEFT_E_CANCELLED)
        context_count_error(conn->context, conn->route, conn->reason);
    if (conn->failed)
        log_line(&conn->context->settings, LOG_WARN, "a connection to %s failed: %s",
                 conn->route ? conn->route->peer : "nobody", conn->reason);
}

/* ---- The time limit ---- */

static void check_progress(struct timer *timer);

static uint32_t activity(struct conn *conn)
{
    if (conn->orphaned)
        return (uint32_t)conn->tally.received;
    bool shares = conn->transport && conn->transport->progress_ahead;
    return conn->activity + (shares ? conn->transport->progress_ahead(conn) : 0);
}

static void schedule_check(struct conn *conn)
{
    int64_t timeout = conn->orphaned && conn->status < 0 ? ORPHAN_TIMEOUT : conn->close_timeout;
    conn->activity_seen = activity(conn);
    loop_start_timer(&conn->context->loop, &conn->timer,
                     timeout < 0 ? timeout : timeout / CHECKS_PER_TIMEOUT + 1, check_progress);
}

static void give_up(struct conn *conn)
{
    if (conn->orphaned && conn->status < 0)
        conn_end(conn, conn->status, conn->reason);
    else if (conn->orphaned)
        conn_end(conn, WEFT_E_ABORTED,
                 "the peer closed, and messages of its own were never received; post receives");
    else
        conn_end(conn, WEFT_E_ABORTED,
                 "the disconnect made no progress within its time limit; the peer is stopped, or "
                 "posts no receives");
}

/*
 * A program that has events still to take has had no chance to post its next receive. It would not
 * see the final event before those anyway.
 */
static bool program_is_behind(const struct conn *conn)
{
    return conn->orphaned && conn->queue == conn->recv_queue &&
           conn->queue->taken < conn->events_before_end;
}

static void check_progress(struct timer *timer)
{
    struct conn *conn = CONTAINER_OF(timer, struct conn, timer);
    uint32_t before = conn->activity_seen;
    schedule_check(conn);
    if (conn->activity_seen != before)
        conn->events_before_end = conn->queue->pushed;
    if (conn->activity_seen != before || program_is_behind(conn))
        conn->stalls = 0;
    else if (++conn->stalls == CHECKS_PER_TIMEOUT)
        give_up(conn);
}

void conn_begin_closing(struct conn *conn)
{
    if (conn->state == WEFT_STATE_CLOSING)
        return;
    conn_set_state(conn, WEFT_STATE_CLOSING);
    schedule_check(conn);
}

void conn_orphan(struct conn *conn, int status, const char *reason)
{
    conn_set_state(conn, WEFT_STATE_CLOSING);
    conn->orphaned = true;
    conn->status = status;
    conn->reason = reason;
    conn->stalls = 0;
    conn->events_before_end = conn->queue->pushed;
    cancel_sends(conn);
    schedule_check(conn);
}

/* ---- Disconnecting ---- */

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
    if (conn->state == WEFT_STATE_CLOSED)
        cancel_all(conn, &conn->receives, conn->recv_queue);
    else if (conn->orphaned)
        conn_end(conn, conn->status, conn->reason);
    else if (conn->state >= WEFT_STATE_CONNECTED)
        conn_close_in_order(conn);
    else if (conn->state == WEFT_STATE_CONNECTING && conn->sends.head)
        schedule_check(conn); /* conn_establish() goes on from here */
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
