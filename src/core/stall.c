/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A closing connection is checked CHECKS_PER_TIMEOUT times in each close timeout, and is aborted
 * when that many checks in a row find no progress. Counting checks, and not time, means that a
 * pause of this process does not abort it.
 */
#include "core/stall.h"

#include "core/conn.h"
#include "core/pool.h"

/* A dead peer must be reported within 100 ms, even if its messages are never received. */
#define DEAD_PEER_TIMEOUT (48 * MILLISECOND)

enum {
    CHECKS_PER_TIMEOUT = 4,
    PAUSE_PER_SWEEP = 4, /* so that sweeps take at most a fifth of a core */
};

/* ---- What counts as progress ---- */

static bool has_changed(uint32_t *seen, uint64_t count)
{
    bool changed = *seen != (uint32_t)count;
    *seen = (uint32_t)count;
    return changed;
}

static bool has_polled_empty(struct conn *conn)
{
    const struct queue *own = conn->queue, *sends = conn->send_queue, *receives = conn->recv_queue;
    uint64_t empty_polls = own->empty_polls + sends->empty_polls + receives->empty_polls;
    return has_changed(&conn->stall.empty_polls, empty_polls) || queue_is_awaited(own) ||
           queue_is_awaited(sends) || queue_is_awaited(receives);
}

static bool has_been_served(struct conn *conn)
{
    return has_changed(&conn->stall.served,
                       conn->counters.received + (conn->pool ? pool_progress(conn) : 0));
}

bool conn_receiver_is_busy(struct conn *conn)
{
    bool served = has_been_served(conn);
    bool took_events = has_changed(&conn->stall.taken, conn->recv_queue->taken);
    bool polled_empty = has_polled_empty(conn);
    return served || (took_events && !polled_empty);
}

static bool peer_died(const struct conn *conn)
{
    return conn->phase == PHASE_ORPHANED && conn->status < 0 && conn->status != WEFT_E_ABORTED;
}

/*
 * Whether a program that seems idle may be working on lent buffers. A handler always seems idle,
 * and a POOL_FITTING pool can be full through no fault of the program.
 */
static bool awaits_lent_buffer(const struct conn *conn)
{
    return conn->pool && pool_lends(conn->pool) &&
           (conn->recv_queue->has_handler || conn->pool->kind == POOL_FITTING);
}

/*
 * No peer waits for an orphan, so its program may pause for as long as it likes. The messages are
 * unwanted only if the program polls, finds no events, and still posts no receive.
 */
static bool orphan_is_wanted(struct conn *conn)
{
    bool served = has_been_served(conn);
    bool polled_empty = has_polled_empty(conn);
    bool has_work = queue_length(conn->recv_queue) || awaits_lent_buffer(conn);
    return served || !polled_empty || (has_work && !peer_died(conn));
}

static bool makes_progress(struct conn *conn)
{
    if (conn->phase == PHASE_ORPHANED)
        return orphan_is_wanted(conn);
    return conn->phase != PHASE_CONNECTING && conn->transport->close_advances(conn);
}

/* ---- The timer ---- */

static int64_t timeout_of(const struct conn *conn)
{
    if (peer_died(conn))
        return DEAD_PEER_TIMEOUT;
    bool peer_aborted = conn->phase == PHASE_ORPHANED && conn->status < 0;
    bool is_long = conn->close_timeout < 0 || conn->close_timeout > DEFAULT_CLOSE_TIMEOUT;
    return peer_aborted && is_long ? DEFAULT_CLOSE_TIMEOUT : conn->close_timeout;
}

static int64_t check_period(const struct conn *conn)
{
    return timeout_of(conn) / CHECKS_PER_TIMEOUT + 1;
}

static bool has_timed_out(struct conn *conn, int64_t now)
{
    conn->stall.due = now + check_period(conn);
    conn->stall.stalls = makes_progress(conn) ? 0 : (uint8_t)(conn->stall.stalls + 1);
    return conn->stall.stalls == CHECKS_PER_TIMEOUT;
}

static void check_stalls(struct timer *timer)
{
    struct context *context = CONTAINER_OF(timer, struct context, closing.timer);
    struct list unchecked, timed_out;
    int64_t now = clock_now(), next = NEVER;
    list_init(&timed_out);
    list_move_all(&unchecked, &context->closing.conns);
    for (struct list *node = NULL; (node = list_pop(&unchecked));) {
        struct conn *conn = CONTAINER_OF(node, struct conn, stall.node);
        bool is_over = conn->stall.due <= now && has_timed_out(conn, now);
        list_append(is_over ? &timed_out : &context->closing.conns, node);
        if (!is_over && conn->stall.due < next)
            next = conn->stall.due;
    }
    /*
     * Abort only after all checks: one connection's final event would count as progress for the
     * others. Ending a connection can end others too, so the list is popped and not iterated.
     */
    for (struct list *node = NULL; (node = list_pop(&timed_out));)
        context->closing.timed_out(CONTAINER_OF(node, struct conn, stall.node));
    if (next == NEVER || (timer_running(timer) && timer->deadline <= next))
        return;
    int64_t rest = (clock_now() - now) * PAUSE_PER_SWEEP;
    loop_start_timer(&context->loop, timer, next - now > rest ? next - now : rest, check_stalls);
}

void stall_watch(struct conn *conn)
{
    struct stall_list *closing = &conn->context->closing;
    stall_unwatch(conn);
    if (timeout_of(conn) < 0)
        return;
    conn_receiver_is_busy(conn); /* resets the counters */
    conn->stall.stalls = 0;
    conn->stall.due = clock_after(check_period(conn));
    list_append(&closing->conns, &conn->stall.node);
    if (!timer_running(&closing->timer) || conn->stall.due < closing->timer.deadline)
        loop_start_timer(&conn->context->loop, &closing->timer, check_period(conn), check_stalls);
}

void stall_unwatch(struct conn *conn)
{
    list_remove(&conn->stall.node);
}

void stall_init(struct stall_list *list, void (*timed_out)(struct conn *conn))
{
    list_init(&list->conns);
    list->timed_out = timed_out;
}
