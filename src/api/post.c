/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Posting. Every operation goes through post(): it is checked, offered to the transport, and given
 * a record only if it must wait or has an event.
 *
 * post() is inlined into several callers. With `fast` set it is a fast path, which needs few
 * registers and makes no calls. That gives up, having changed nothing, at anything rare: an error,
 * a wait, or a pipe other than shm. The slow path, without `fast`, then repeats the operation.
 */
#include "api/api.h"
#include "core/conn.h"
#include "core/validate.h"
#include "link/fast_path.h"

/* A long batch rings the doorbell after this many operations, so the peer works meanwhile. */
enum { EARLY_DOORBELL = 256 };

/* ---- Posting one operation ---- */

/* What remains to be done when the call's last operation has been posted. */
struct batch {
    struct op *first_queued; /* the first operation that the transport has not seen */
    enum {
        BATCH_DOORBELL = 1 << 0,
        BATCH_RECEIVES = 1 << 1, /* the transport may be waiting for receives */
        BATCH_EVENTS = 1 << 2,   /* there may be handlers to run */
    } needs;
};

static COLD int closed_error(const struct conn *conn)
{
    if (conn->phase != PHASE_CLOSED)
        return FAIL(WEFT_E_CLOSED, "the connection is closing");
    return FAIL(WEFT_E_CLOSED, "the connection is closed: %s", conn->reason);
}

static ALWAYS_INLINE int post_receive(struct conn *conn, const struct work_request *wr,
                                      struct batch *batch, bool fast)
{
    if (UNLIKELY(conn->waiting || conn->takes_receives || conn->checks_receives)) {
        if (fast)
            return GIVE_UP;
        /* The peer's close can come at any moment, so it is no reason to refuse a receive. */
        if (conn->phase == PHASE_CLOSED && (conn->disconnected || conn->failed))
            return closed_error(conn);
        if (conn->pool)
            return FAIL(WEFT_E_STATE, "the connection takes its receives from a pool; post there");
        batch->needs |= BATCH_RECEIVES;
    }
    if (fast && UNLIKELY(!work_request_is_simple(wr)))
        return GIVE_UP;
    struct op *receive = op_take_with_buffers(&conn->context->ops, wr);
    if (UNLIKELY(!receive))
        return WEFT_E_NO_MEMORY;
    fifo_push(&conn->receives, &receive->completion.node);
    conn->receives_posted++;
    return 0;
}

static ALWAYS_INLINE void add_unfinished(struct conn *conn, struct op *op)
{
    fifo_push(&conn->sends, &op->completion.node);
    conn->posted++;
    if (UNLIKELY(conn->throttle))
        conn->throttle->bytes += op->completion.event.length;
}

static int queue_for_transport(struct conn *conn, const struct work_request *wr,
                               struct batch *batch)
{
    if (conn->phase > PHASE_OPEN || conn->disconnected)
        return closed_error(conn);
    if (conn->posted >= conn->depth)
        return conn->throttle ? throttle_refuse(conn) : fail_with(WEFT_E_AGAIN);
    struct op *op = op_take_with_buffers(&conn->context->ops, wr);
    if (!op)
        return WEFT_E_NO_MEMORY;
    op->remote = wr->remote;
    op->operand = wr->operand;
    op->compare = wr->compare;
    add_unfinished(conn, op);
    if (conn->throttle)
        throttle_check(conn);
    if (!batch->first_queued)
        batch->first_queued = op;
    batch->needs |= BATCH_DOORBELL;
    return 0;
}

/* Posts anything but a receive. The bytes go out first, and the record is filled in meanwhile. */
static ALWAYS_INLINE int post_send(struct conn *conn, const struct work_request *wr,
                                   struct batch *batch, bool fast)
{
    struct op *spare = op_of(conn->context->ops.spare);
    unsigned started = 0;
    if (LIKELY(fast ? conn->has_fast_path : conn->starts_in_post) &&
        (!conn->sends.head || (!batch->first_queued && conn->posted < conn->depth)))
        started = fast ? link_start_fast(conn, wr, spare) : conn->transport->start(conn, wr, spare);
    if (UNLIKELY(!started))
        return fast ? GIVE_UP : queue_for_transport(conn, wr, batch);
    if (UNLIKELY(started & START_NEEDS_DOORBELL))
        batch->needs |= BATCH_DOORBELL;
    if (!(started & START_ENDED)) {
        add_unfinished(conn, op_take(&conn->context->ops, wr));
        return 0;
    }
    conn_count_success(conn, wr->length);
    if (!(wr->flags & WEFT_SILENT)) {
        conn_push_event(conn, conn->send_queue, &op_take(&conn->context->ops, wr)->completion);
        batch->needs |= conn->send_queue->has_handler ? BATCH_EVENTS : 0;
    }
    return 0;
}

static ALWAYS_INLINE int post(struct conn *conn, struct work_request *wr, struct batch *batch,
                              bool fast)
{
    struct op_cache *cache = &conn->context->ops;
    int status = check_work_request(conn->context, wr, fast);
    if (UNLIKELY(status < 0))
        return status;
    if (UNLIKELY(!cache->spare) && (fast || op_cache_refill(cache) < 0))
        return fast ? GIVE_UP : WEFT_E_NO_MEMORY;
    return wr->type == WEFT_RECV ? post_receive(conn, wr, batch, fast)
                                 : post_send(conn, wr, batch, fast);
}

static ALWAYS_INLINE void ring_doorbell(struct conn *conn, struct batch *batch)
{
    if (batch->needs & BATCH_DOORBELL && conn->phase == PHASE_OPEN)
        conn->transport->doorbell(conn, batch->first_queued);
    batch->first_queued = NULL;
}

static NOINLINE int end_batch_and_leave(struct conn *conn, struct batch batch, int result)
{
    ring_doorbell(conn, &batch);
    if (batch.needs & BATCH_RECEIVES && (conn->waiting || conn->takes_receives))
        conn->transport->receive_ready(conn);
    return context_leave(conn->context, result);
}

/* If `needs` is 0, neither handlers nor the loop have new work, so unlocking is enough. */
static ALWAYS_INLINE int leave_fast(struct conn *conn, struct thread_slot *slot, struct batch batch,
                                    int result)
{
    if (UNLIKELY(batch.needs))
        return end_batch_and_leave(conn, batch, result);
    lock_release_slot(slot);
    return result;
}

/*
 * ---- Entry points ----
 *
 * Each tries the copies of post() from the most specialised to the most general. Where the compiler
 * knows the type, the number of buffers and most flags, most checks fold away.
 */

/* A `limit` other than 0 selects the fast path, for operations of up to that many bytes. */
static ALWAYS_INLINE int post_op(struct conn *conn, const weft_op *op, uint32_t type,
                                 struct batch *batch, size_t limit)
{
    struct work_request wr;
    int status = read_op(&wr, op, type, limit);
    wr.limit = limit;
    return UNLIKELY(status < 0) ? status : post(conn, &wr, batch, limit);
}

/*
 * The next three functions continue a batch at `op`. `needs` is carried over from earlier
 * operations.
 */
static NOINLINE int post_rest(struct conn *conn, const weft_op *ops, int count, const weft_op *op,
                              unsigned needs)
{
    struct batch batch = { .needs = needs };
    int status = 0;
    while (op != ops + count && (status = post_op(conn, op, op->type, &batch, 0)) == 0)
        if (++op - ops == EARLY_DOORBELL && batch.first_queued)
            ring_doorbell(conn, &batch);
    return end_batch_and_leave(conn, batch, op != ops ? (int)(op - ops) : status);
}

static NOINLINE FLATTEN int post_rest_fast(struct conn *conn, const weft_op *ops, int count,
                                           const weft_op *op, unsigned needs)
{
    struct batch batch = { .needs = needs };
    for (; op != ops + count; op++)
        if (op->type != WEFT_SEND ||
            UNLIKELY(post_op(conn, op, WEFT_SEND, &batch, FAST_PATH_LIMIT) < 0))
            return post_rest(conn, ops, count, op, batch.needs);
    return batch.needs ? end_batch_and_leave(conn, batch, count)
                       : context_leave(conn->context, count);
}

static ALWAYS_INLINE int post_wider(struct conn *conn, const weft_op *ops, int count,
                                    const weft_op *op, unsigned needs)
{
    return conn->has_fast_path && op->type == WEFT_SEND
               ? post_rest_fast(conn, ops, count, op, needs)
               : post_rest(conn, ops, count, op, needs);
}

static NOINLINE int lock_and_post(weft_conn *handle, const weft_op *ops, int count)
{
    struct conn *conn = handle_lock(handle, HANDLE_CONN);
    if (!conn)
        return handle_error(handle, HANDLE_CONN);
    int status = post_check_batch(ops, count);
    if (status < 0 || !count)
        return context_leave(conn->context, status);
    return post_wider(conn, ops, count, ops, 0);
}

/* The most specialised copy: one short buffer, and no flags but `known_flags`. */
static ALWAYS_INLINE int post_short(struct conn *conn, struct work_request wr, uint32_t known_flags,
                                    struct batch *batch)
{
    if (UNLIKELY(wr.flags & ~known_flags))
        return GIVE_UP;
    wr.flags &= known_flags;
    wr.count = 1;
    wr.limit = COPY_INLINE;
    return post(conn, &wr, batch, true);
}

static ALWAYS_INLINE int post_short_op(struct conn *conn, const weft_op *op, struct batch *batch,
                                       bool is_alone)
{
    if (UNLIKELY(op->count != 1 || !op->buffers))
        return GIVE_UP;
    struct work_request wr = { WEFT_RECV, op->flags, op->id, op->buffers[0] };
    if (op->type == WEFT_RECV)
        return post_short(conn, wr, 0, batch);
    if (op->type != WEFT_SEND)
        return GIVE_UP;
    if (is_alone && conn->has_fast_path)
        link_prepare_start(conn);
    wr.type = WEFT_SEND;
    wr.immediate = op->immediate;
    uint32_t flags = WEFT_SILENT | WEFT_COPY | (is_alone ? WEFT_IMMEDIATE : 0);
    /* Two copies, since a plain send completes at once, and one with WEFT_DELIVERED never does. */
    return wr.flags & WEFT_DELIVERED ? post_short(conn, wr, flags | WEFT_DELIVERED, batch)
                                     : post_short(conn, wr, flags, batch);
}

static NOINLINE FLATTEN int post_batch(struct conn *conn, const weft_op *ops, int count)
{
    struct batch batch = { 0 };
    for (const weft_op *op = ops, *end = ops + count; op != end; op++)
        if (UNLIKELY(post_short_op(conn, op, &batch, false) < 0))
            return post_wider(conn, ops, count, op, batch.needs);
    return end_batch_and_leave(conn, batch, count);
}

static NOINLINE FLATTEN int post_single(struct conn *conn, const weft_op *op,
                                        struct thread_slot *slot)
{
    struct batch batch = { 0 };
    if (UNLIKELY(post_short_op(conn, op, &batch, true) < 0))
        return post_wider(conn, op, 1, op, 0);
    return leave_fast(conn, slot, batch, 1);
}

int weft_post(weft_conn *conn, const weft_op *ops, int count)
{
    struct thread_slot *slot = NULL;
    struct conn *self =
        LIKELY(ops && count > 0) ? handle_lock_fast(conn, HANDLE_CONN, &slot) : NULL;
    if (UNLIKELY(!self))
        return lock_and_post(conn, ops, count);
    if (count > 1)
        return post_batch(self, ops, count);
    return ops->count == 1 ? post_single(self, ops, slot) : post_wider(self, ops, 1, ops, 0);
}

/* The slow path of post_one(). `conn` is null if the lock has not been taken yet. */
static NOINLINE int post_one_as_op(weft_conn *handle, struct conn *conn, uint32_t type,
                                   const void *data, size_t length, uint64_t id, uint32_t flags,
                                   weft_remote remote)
{
    const weft_buffer buffer = { .data = (void *)data, .length = length };
    const weft_op op = { type, flags, id, &buffer, .count = 1, .remote = remote };
    int result = conn ? post_wider(conn, &op, 1, &op, 0) : lock_and_post(handle, &op, 1);
    return result < 0 ? result : 0;
}

static ALWAYS_INLINE int post_one(weft_conn *handle, uint32_t type, const void *data, size_t length,
                                  uint64_t id, uint32_t flags, weft_remote remote)
{
    struct thread_slot *slot = NULL;
    struct batch batch = { 0 };
    struct work_request wr = { type, flags, id, { (void *)data, length }, .remote = remote };
    uint32_t known_flags = type == WEFT_SEND ? WEFT_SILENT | WEFT_COPY : WEFT_SILENT;
    struct conn *conn = handle_lock_fast(handle, HANDLE_CONN, &slot);
    if (UNLIKELY(!conn))
        return post_one_as_op(handle, NULL, type, data, length, id, flags, remote);
    if (UNLIKELY(post_short(conn, wr, known_flags, &batch) < 0))
        return post_one_as_op(NULL, conn, type, data, length, id, flags, remote);
    return leave_fast(conn, slot, batch, 0);
}

FLATTEN int weft_send(weft_conn *conn, const void *data, size_t length, uint64_t id, uint32_t flags)
{
    return post_one(conn, WEFT_SEND, data, length, id, flags, (weft_remote){ 0 });
}

FLATTEN int weft_recv(weft_conn *conn, void *data, size_t length, uint64_t id)
{
    return post_one(conn, WEFT_RECV, data, length, id, 0, (weft_remote){ 0 });
}

FLATTEN int weft_write(weft_conn *conn, const void *data, size_t length, weft_remote to,
                       uint64_t id, uint32_t flags)
{
    return post_one(conn, WEFT_WRITE, data, length, id, flags, to);
}

FLATTEN int weft_read(weft_conn *conn, void *data, size_t length, weft_remote from, uint64_t id,
                      uint32_t flags)
{
    return post_one(conn, WEFT_READ, data, length, id, flags, from);
}
