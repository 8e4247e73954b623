/* SPDX-License-Identifier: BSD-3-Clause */
/* What all kinds of pool share: handing out receives, and serving the connections that wait. */
#include "core/pool.h"

#include "base/error.h"
#include "core/pool_kinds.h"

/* ---- Handing out receives ---- */

NOINLINE int conn_claim_from_pool(struct conn *conn, const struct arrival *arrival,
                                  struct op **receive)
{
    struct pool *pool = conn->pool;
    int status = 0;
    if (pool->kind == POOL_FITTING)
        return fitting_claim(conn, arrival, receive);
    if (pool->kind == POOL_PLACING)
        status = placing_claim(conn, arrival, receive);
    else if (!(*receive = pool_take_oldest(pool)))
        status = WEFT_E_AGAIN;
    if (status == WEFT_E_AGAIN && !list_linked(&conn->pool_waiter))
        list_append(&pool->waiters, &conn->pool_waiter);
    return status;
}

int conn_check_transport(const struct conn *conn, const struct transport_ops *transport)
{
    const struct pool *pool = conn->pool;
    if (transport->shows_arrivals)
        return 0;
    if (conn->withheld_rights)
        return FAIL(WEFT_E_UNSUPPORTED, "Weft sees no access that an RDMA adapter serves, so it "
                                        "cannot withhold rights there; allow tcp or shm too");
    if (!pool || pool->kind == POOL_POSTED || pool->kind == POOL_FIXED)
        return 0;
    return FAIL(WEFT_E_UNSUPPORTED,
                "an RDMA adapter needs a message's buffers in advance, so it cannot serve a pool "
                "that %s; take verbs out of the dialler's transports",
                pool->kind == POOL_PLACING ? "places" : "has a 'lend_total'");
}

static void note_lent(struct pool *pool, const weft_event *event)
{
    bool filled = event->status == WEFT_OK && !(event->flags & WEFT_WRITTEN);
    ((uint8_t *)event->data)[filled ? event->length : 0] = 0;
    if (pool->kind == POOL_FIXED)
        fixed_set_lent(pool, event->data, true);
    else
        loan_of(event->data)->is_lent = true;
}

NOINLINE FLATTEN void conn_push_receive_slow(struct conn *conn, struct op *receive)
{
    if (receive->from_pool && pool_lends(conn->pool))
        note_lent(conn->pool, &receive->completion.event);
    conn_push_completion(conn, conn->recv_queue, receive);
}

/* ---- Connections that wait ---- */

static NOINLINE void serve_next_waiter(struct list *waiters)
{
    struct conn *conn = CONTAINER_OF(list_pop(waiters), struct conn, pool_waiter);
    if (conn->waiting)
        conn->transport->receive_ready(conn);
}

void pool_serve_waiters(struct pool *pool)
{
    if (pool->kind == POOL_FITTING && !list_empty(&pool->waiters))
        fitting_serve_waiters(pool);
    while (pool->receives.head && !list_empty(&pool->waiters))
        serve_next_waiter(&pool->waiters);
    if (UNLIKELY(pool->srq))
        pool->srq->refill(pool->srq);
}

/* Offers each message once. One that must wait again rejoins the pool's list. */
void pool_place_waiters(struct pool *pool)
{
    struct list unasked;
    list_move_all(&unasked, &pool->waiters);
    while (!list_empty(&unasked))
        serve_next_waiter(&unasked);
}

static void on_pool_timer(struct timer *timer)
{
    pool_serve_waiters(CONTAINER_OF(timer, struct pool, wake_up));
}

/* Serves from a timer, since the caller may be a transport in the middle of ending a connection. */
static void serve_waiters_later(struct pool *pool)
{
    if (!list_empty(&pool->waiters) || pool->srq)
        loop_start_timer(&pool->context->loop, &pool->wake_up, 0, on_pool_timer);
}

void pool_join(struct conn *conn)
{
    if (conn->pool->kind != POOL_FITTING)
        list_init(&conn->pool_waiter);
}

void pool_leave(struct conn *conn)
{
    if (conn->pool->kind == POOL_FITTING) {
        fitting_leave(conn);
        serve_waiters_later(conn->pool); /* the connection may have blocked those behind it */
    } else {
        list_remove(&conn->pool_waiter);
    }
}

uint32_t pool_progress(const struct conn *conn)
{
    return conn->pool->kind == POOL_FITTING ? fitting_progress(conn) : conn->pool->claimed;
}

/* ---- Taking receives ---- */

void pool_put_back(struct pool *pool, struct op *receive)
{
    if (pool->kind == POOL_FITTING) {
        /* The loan is gone if the program has wrongly released this buffer already. */
        struct loan *loan = fitting_find(pool, receive->buffers->data);
        if (loan)
            fitting_take_back(pool, loan);
        op_free(&pool->context->ops, receive);
    } else {
        op_reset_receive(receive);
        if (pool->kind == POOL_FIXED)
            fixed_set_lent(pool, receive->buffers->data, false);
        fifo_push_front(&pool->receives, &receive->completion.node);
        pool->offered++;
    }
    serve_waiters_later(pool);
}
