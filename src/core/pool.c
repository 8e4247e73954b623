/* SPDX-License-Identifier: BSD-3-Clause */
/* Receive pools. */
#include "core/pool.h"

#include <sys/mman.h>

#include "base/error.h"
#include "core/conn.h"
#include "core/post.h"
#include "core/sized.h"

enum { DEFAULT_LEND_COUNT = 1024 };

/* ---- Handing out receives ---- */

static int ask_program(struct conn *conn, const struct arrival *arrival, weft_placement *placement)
{
    _Alignas(max_align_t) uint8_t head[WEFT_HEAD_SIZE]; /* a copy, which the peer cannot change */
    struct pool *pool = conn->pool;
    placement->conn = conn->handle;
    placement->user = conn->user;
    placement->length = arrival->length;
    placement->head = head;
    placement->head_length = min_size(arrival->head_length, sizeof head);
    placement->flags = arrival->flags;
    placement->immediate = arrival->immediate;
    copy_bytes(head, arrival->head, placement->head_length);
    lock_set_sealed(conn->context->lock, true);
    int result = pool->place(placement, pool->place_user);
    lock_set_sealed(conn->context->lock, false);
    placement->head = NULL;
    return result;
}

static NOINLINE FLATTEN int place(struct conn *conn, const struct arrival *arrival,
                                  struct op **receive)
{
    weft_buffer buffers[WEFT_PLACED_BUFFERS];
    weft_placement placement = { .size = sizeof placement, .buffers = buffers };
    int count = ask_program(conn, arrival, &placement);
    if (count < 0)
        return status_is_error(count) ? count : WEFT_E_INVALID;
    weft_op op = {
        .type = WEFT_RECV, .id = placement.id, .buffers = buffers, .count = (uint32_t)count
    };
    int status = count <= WEFT_PLACED_BUFFERS
                     ? post_create_receive(conn->context, &op, true, receive)
                     : FAIL(WEFT_E_INVALID, "%d buffers are too many; there is room for %d", count,
                            WEFT_PLACED_BUFFERS);
    if (status < 0)
        log_line(&conn->context->settings, LOG_WARN, "a pool's place function went wrong: %s",
                 weft_last_error());
    return status;
}

NOINLINE int conn_claim_from_pool(struct conn *conn, const struct arrival *arrival,
                                  struct op **receive)
{
    struct pool *pool = conn->pool;
    int status = 0;
    if (pool->place)
        status = place(conn, arrival, receive);
    else if (!(*receive = pool_take_oldest(pool)))
        status = WEFT_E_AGAIN;
    if (status == WEFT_E_AGAIN && !list_linked(&conn->pool_waiter))
        list_append(&pool->waiters, &conn->pool_waiter);
    return status;
}

int pool_check_transport(const struct pool *pool, const struct transport_ops *transport)
{
    if (!pool || !pool->place || transport->shows_arrivals)
        return 0;
    return FAIL(WEFT_E_UNSUPPORTED,
                "an RDMA adapter needs a message's buffers in advance, so it cannot serve a pool "
                "that places; take verbs out of the dialler's transports");
}

static size_t index_of(const struct pool *pool, const void *buffer)
{
    return ((uintptr_t)buffer - (uintptr_t)pool->buffers) / pool->stride;
}

static void note_lent(struct pool *pool, const struct op *receive)
{
    const weft_event *event = &receive->completion.event;
    bool filled = event->status == WEFT_OK && !(event->flags & WEFT_WRITTEN);
    ((uint8_t *)event->data)[filled ? event->length : 0] = 0;
    pool->lent[index_of(pool, event->data)] = true;
}

NOINLINE void conn_report_special_receive(struct conn *conn, struct op *receive)
{
    if (receive->from_pool && conn->pool->buffers)
        note_lent(conn->pool, receive);
    conn_report_op(conn, conn->recv_queue, receive);
}

static NOINLINE void serve_next(struct list *waiters)
{
    struct conn *conn = CONTAINER_OF(list_pop(waiters), struct conn, pool_waiter);
    if (conn->waiting)
        conn->transport->receive_ready(conn);
}

static void serve_waiters(struct pool *pool)
{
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

static void serve_waiters_later(struct timer *timer)
{
    serve_waiters(CONTAINER_OF(timer, struct pool, wake_up));
}

void pool_put_back(struct pool *pool, struct op *receive)
{
    op_reset_receive(receive);
    if (pool->buffers)
        pool->lent[index_of(pool, receive->buffers->data)] = false;
    fifo_push_front(&pool->receives, &receive->completion.node);
    /* Serving them now could enter a transport that is busy ending this very connection. */
    if (!list_empty(&pool->waiters) || pool->tap)
        loop_start_timer(&pool->context->loop, &pool->wake_up, 0, serve_waiters_later);
}

/* ---- Taking receives ---- */

static void mark_as_own(const struct pool *pool, struct op *receive)
{
    receive->from_pool = true;
    receive->pool = pool->handle;
}

static int post(struct pool *pool, const weft_op *ops, int count)
{
    int status = post_check_batch(ops, count);
    int posted = 0;
    if (pool->buffers)
        return FAIL(WEFT_E_STATE, "the pool lends buffers of its own; use weft_pool_release()");
    if (pool->place && count > 0)
        return FAIL(WEFT_E_STATE, "the pool's place function names the buffers; post no receives");
    if (pool->place && status == 0)
        place_waiters(pool);
    for (struct op *receive = NULL; status == 0 && posted < count; posted++) {
        status = post_create_receive(pool->context, &ops[posted], false, &receive);
        if (status < 0)
            break;
        mark_as_own(pool, receive);
        fifo_push(&pool->receives, &receive->completion.node);
    }
    serve_waiters(pool);
    return posted ? posted : status;
}

/* At the front: the buffer used last is the one still in the cache, and the rest stay untouched. */
static int post_own(struct pool *pool, size_t index)
{
    struct op_cache *cache = &pool->context->ops;
    weft_buffer buffer = { .data = pool->buffers + index * pool->stride, .length = pool->size };
    const struct work_request request = { WEFT_RECV, .first = buffer, .count = 1,
                                          .length = buffer.length };
    if (op_cache_reserve(cache) < 0)
        return WEFT_E_NO_MEMORY;
    struct op *receive = op_take_with_buffers(cache, &request);
    mark_as_own(pool, receive);
    pool->lent[index] = false;
    fifo_push_front(&pool->receives, &receive->completion.node);
    return 0;
}

static int release(struct pool *pool, const uint8_t *data)
{
    if (!data)
        return FAIL_NULL("data");
    size_t index = pool->buffers ? index_of(pool, data) : 0;
    if (index >= pool->count || data != pool->buffers + index * pool->stride || !pool->lent[index])
        return FAIL(WEFT_E_INVALID, "the pool has not lent that buffer, or has it back already");
    int status = post_own(pool, index);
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

static int make_buffers(struct pool *pool, size_t size, size_t count)
{
    if (size > MAX_OP_LENGTH / count)
        return FAIL(WEFT_E_INVALID, "%zu buffers of %zu bytes are larger than any memory", count,
                    size);
    size_t stride = round_up(size + 1, CACHE_LINE); /* with the zero byte */
    void *buffers =
        mmap(NULL, stride * count, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (buffers == MAP_FAILED)
        return fail_errno("map the pool's buffers");
    pool->buffers = buffers;
    pool->size = size;
    pool->stride = stride;
    pool->count = count;
    pool->lent = calloc(count, sizeof *pool->lent);
    int status = pool->lent ? 0 : fail_with(WEFT_E_NO_MEMORY);
    for (size_t index = count; status == 0 && index > 0; index--)
        status = post_own(pool, index - 1);
    return status;
}

static void destroy(struct pool *pool)
{
    if (pool->tap)
        pool->tap->close(pool->tap);
    while (pool->receives.head)
        op_free(&pool->context->ops, op_of(fifo_pop(&pool->receives)));
    if (pool->buffers)
        munmap(pool->buffers, pool->stride * pool->count);
    timer_stop(&pool->wake_up);
    handle_close(pool->handle);
    list_remove(&pool->member);
    free(pool->lent);
    free(pool);
}

static int create(struct context *context, const weft_pool_options *options, weft_pool **handle)
{
    weft_pool_options chosen;
    int status = sized_read(&chosen, sizeof chosen, options);
    if (status < 0)
        return status;
    if (chosen.place && chosen.lend_size)
        return FAIL(WEFT_E_INVALID, "a pool either lends or places; set 'lend_size' or 'place'");
    struct pool *pool = calloc(1, sizeof *pool);
    if (!pool)
        return fail_with(WEFT_E_NO_MEMORY);
    pool->context = context;
    pool->place = chosen.place;
    pool->place_user = chosen.user;
    list_init(&pool->waiters);
    list_append(&context->pools, &pool->member);
    pool->handle = handle_open(HANDLE_POOL, pool, context->lock);
    status = pool->handle ? 0 : WEFT_E_NO_MEMORY;
    if (status == 0 && chosen.lend_size)
        status = make_buffers(pool, chosen.lend_size,
                              chosen.lend_count ? chosen.lend_count : DEFAULT_LEND_COUNT);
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
