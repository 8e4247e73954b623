/* SPDX-License-Identifier: BSD-3-Clause */
/* Receive pools: their calls, and handing out receives. pool.h lists the kinds. */
#include "core/pool.h"

#include "base/error.h"
#include "core/pool_kinds.h"
#include "core/post.h"
#include "core/sized.h"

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

int pool_check_transport(const struct pool *pool, const struct transport_ops *transport)
{
    if (!pool || pool->kind == POOL_POSTED || pool->kind == POOL_FIXED || transport->shows_arrivals)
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

NOINLINE FLATTEN void conn_report_special_receive(struct conn *conn, struct op *receive)
{
    if (receive->from_pool && pool_lends(conn->pool))
        note_lent(conn->pool, &receive->completion.event);
    conn_report_op(conn, conn->recv_queue, receive);
}

/* ---- Connections that wait ---- */

static NOINLINE void serve_next(struct list *waiters)
{
    struct conn *conn = CONTAINER_OF(list_pop(waiters), struct conn, pool_waiter);
    if (conn->waiting)
        conn->transport->receive_ready(conn);
}

static void serve_waiters(struct pool *pool)
{
    if (pool->kind == POOL_FITTING && !list_empty(&pool->waiters))
        fitting_serve_waiters(pool);
    while (pool->receives.head && !list_empty(&pool->waiters))
        serve_next(&pool->waiters);
    if (UNLIKELY(pool->tap))
        pool->tap->refill(pool->tap);
}

/* Each is asked about once: one that the program lets wait again joins the pool's list anew. */
static void place_waiters(struct pool *pool)
{
    struct list unasked;
    list_move_all(&unasked, &pool->waiters);
    while (!list_empty(&unasked))
        serve_next(&unasked);
}

static void wake_up(struct timer *timer)
{
    serve_waiters(CONTAINER_OF(timer, struct pool, wake_up));
}

/* For callers that a transport may have called: it could be busy ending a connection. */
static void serve_waiters_later(struct pool *pool)
{
    if (!list_empty(&pool->waiters) || pool->tap)
        loop_start_timer(&pool->context->loop, &pool->wake_up, 0, wake_up);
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
        serve_waiters_later(conn->pool); /* it may have been first in line */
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
        /* A program that releases a buffer twice may have released this one. */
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

static int post(struct pool *pool, const weft_op *ops, int count)
{
    int status = post_check_batch(ops, count);
    int posted = 0;
    if (pool_lends(pool))
        return FAIL(WEFT_E_STATE, "the pool lends buffers of its own; use weft_pool_release()");
    if (pool->kind == POOL_PLACING && count > 0)
        return FAIL(WEFT_E_STATE, "the pool's place function names the buffers; post no receives");
    if (pool->kind == POOL_PLACING && status == 0)
        place_waiters(pool);
    for (struct op *receive = NULL; status == 0 && posted < count; posted++) {
        status = post_create_receive(pool->context, &ops[posted], false, &receive);
        if (status < 0)
            break;
        pool_mark_as_own(pool, receive);
        fifo_push(&pool->receives, &receive->completion.node);
        pool->offered++;
    }
    serve_waiters(pool);
    return posted ? posted : status;
}

static int release(struct pool *pool, void *data)
{
    if (!data)
        return FAIL_NULL("data");
    struct loan *loan = pool->kind == POOL_FITTING ? fitting_find(pool, data) : NULL;
    int status = 0;
    if (loan && loan->is_lent)
        fitting_take_back(pool, loan);
    else if (pool->kind == POOL_FIXED && fixed_is_lent(pool, data))
        status = fixed_post(pool, data);
    else
        return FAIL(WEFT_E_INVALID, "the pool has not lent that buffer, or has it back already");
    serve_waiters(pool);
    return status;
}

int weft_pool_post(weft_pool *pool, const weft_op *ops, int count)
{
    struct pool *self = handle_lock(pool, HANDLE_POOL);
    if (!self)
        return handle_error(pool, HANDLE_POOL);
    return context_leave(self->context, post(self, ops, count));
}

FLATTEN int weft_pool_release(weft_pool *pool, void *data)
{
    struct pool *self = handle_lock(pool, HANDLE_POOL);
    if (!self)
        return handle_error(pool, HANDLE_POOL);
    return context_leave(self->context, release(self, data));
}

/* ---- Life cycle ---- */

static void destroy(struct pool *pool)
{
    if (pool->tap)
        pool->tap->close(pool->tap);
    while (pool->receives.head)
        op_free(&pool->context->ops, op_of(fifo_pop(&pool->receives)));
    if (pool->kind == POOL_FIXED)
        fixed_close(pool);
    else if (pool->kind == POOL_FITTING)
        fitting_close(pool);
    timer_stop(&pool->wake_up);
    handle_close(pool->handle);
    list_remove(&pool->member);
    free(pool);
}

static int open_kind(struct pool *pool, const weft_pool_options *options)
{
    if (options->place && (options->lend_size || options->lend_total))
        return FAIL(WEFT_E_INVALID, "a pool either lends or places; set 'lend_size' or 'place'");
    if (options->lend_share && !options->lend_total)
        return FAIL(WEFT_E_INVALID, "'lend_share' is a share of 'lend_total'; set that too");
    if (options->lend_total) {
        pool->kind = POOL_FITTING;
        return fitting_open(pool, options);
    }
    if (options->lend_size) {
        pool->kind = POOL_FIXED;
        return fixed_open(pool, options);
    }
    pool->kind = options->place ? POOL_PLACING : POOL_POSTED;
    pool->place = options->place;
    pool->place_user = options->user;
    return 0;
}

static int create(struct context *context, const weft_pool_options *options, weft_pool **handle)
{
    weft_pool_options chosen;
    int status = sized_read(&chosen, sizeof chosen, options);
    if (status < 0)
        return status;
    struct pool *pool = calloc(1, sizeof *pool);
    if (!pool)
        return fail_with(WEFT_E_NO_MEMORY);
    pool->context = context;
    list_init(&pool->waiters);
    list_append(&context->pools, &pool->member);
    pool->handle = handle_open(HANDLE_POOL, pool, context->lock);
    status = pool->handle ? open_kind(pool, &chosen) : WEFT_E_NO_MEMORY;
    if (status < 0)
        destroy(pool);
    else
        *handle = pool->handle;
    return status;
}

void pool_destroy_all(struct context *context)
{
    LIST_FOR_EACH (node, &context->pools)
        destroy(CONTAINER_OF(node, struct pool, member));
}

int weft_pool_open(weft_context *context, const weft_pool_options *options, weft_pool **pool)
{
    struct context *owner = handle_lock(context, HANDLE_CONTEXT);
    if (!owner)
        return handle_error(context, HANDLE_CONTEXT);
    return context_leave(owner, pool ? create(owner, options, pool) : FAIL_NULL("pool"));
}

int weft_pool_close(weft_pool *pool)
{
    struct pool *self = handle_lock(pool, HANDLE_POOL);
    if (!self)
        return handle_error(pool, HANDLE_POOL);
    struct context *context = self->context;
    if (self->users)
        return context_leave(context,
                             FAIL(WEFT_E_BUSY, "connections still use the pool; close them first"));
    destroy(self);
    return context_leave(context, 0);
}
