/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Posting. Every operation goes through post(): it is checked, offered to the transport, and given
 * a record only if it must wait or has an event.
 *
 * post() is compiled several times. A copy with `quick` set gives up, having changed nothing, at
 * anything rare: an error, a wait, a pipe other than shm. It then needs few registers and no calls.
 * The copy without `quick` takes over from there.
 */
#include "core/post.h"

#include <inttypes.h>

#include "base/error.h"
#include "core/conn.h"
#include "core/region.h"

enum {
    ORDER_FLAGS = WEFT_SILENT | WEFT_FENCE,
    ACCESS_FLAGS = ORDER_FLAGS | WEFT_MAY_FAIL,
    PAYLOAD_FLAGS = ORDER_FLAGS | WEFT_COPY | WEFT_IMMEDIATE,
    EXCLUSIVE_FLAGS = WEFT_MAY_FAIL | WEFT_IMMEDIATE,
    ANY_LENGTH = -1,
    EARLY_DOORBELL = 256, /* operations of a long batch: the peer works while the rest are posted */
};

static const struct rule {
    const char *name;
    uint32_t flags;
    int length; /* of the buffers */
    bool atomic;
} rules[] = {
    [WEFT_SEND] = { "send", PAYLOAD_FLAGS | WEFT_DELIVERED, ANY_LENGTH, false },
    [WEFT_RECV] = { "receive", 0, ANY_LENGTH, false },
    [WEFT_WRITE] = { "write", PAYLOAD_FLAGS | WEFT_MAY_FAIL, ANY_LENGTH, false },
    [WEFT_READ] = { "read", ACCESS_FLAGS, ANY_LENGTH, false },
    [WEFT_ATOMIC_WRITE] = { "atomic write", ACCESS_FLAGS, 0, true },
    [WEFT_FETCH_ADD] = { "fetch-add", ACCESS_FLAGS, sizeof(uint64_t), true },
    [WEFT_COMPARE_SWAP] = { "compare-swap", ACCESS_FLAGS, sizeof(uint64_t), true },
    [WEFT_FLUSH] = { "flush", ACCESS_FLAGS | WEFT_DURABLE | WEFT_TARGET_PERSISTENT, 0, false },
};

/* FAIL(), except that the quick copy leaves the explaining to the other. */
#define REFUSE(quick, ...) ((quick) ? GIVE_UP : FAIL(__VA_ARGS__))
enum { GIVE_UP = WEFT_E_AGAIN };

/* ---- Checks ---- */

static ALWAYS_INLINE int check_region(const struct context *context, weft_buffer buffer, bool quick)
{
    const struct region *region = handle_object(buffer.region, HANDLE_REGION, context->lock);
    if (UNLIKELY(!region))
        return quick ? GIVE_UP : handle_error(buffer.region, HANDLE_REGION);
    if (UNLIKELY(!extent_holds(&region->extent, (uintptr_t)buffer.data, buffer.length)) &&
        (quick || buffer.length))
        return REFUSE(quick, WEFT_E_RANGE,
                      "the buffer of %zu bytes at %p lies outside its region of %zu bytes at %p",
                      buffer.length, buffer.data, (size_t)region->extent.length,
                      (void *)region->data);
    return 0;
}

static ALWAYS_INLINE int add_buffer(const struct context *context, struct work_request *request,
                                    weft_buffer buffer, bool quick)
{
    if (UNLIKELY(!buffer.data) && buffer.length && !request->may_drop)
        return REFUSE(quick, WEFT_E_NULL, "a buffer of %zu bytes is null", buffer.length);
    if (buffer.region) {
        int status = check_region(context, buffer, quick);
        if (UNLIKELY(status < 0))
            return status;
        request->names_regions = true;
    }
    size_t limit = quick && request->type != WEFT_RECV ? request->limit : MAX_OP_LENGTH;
    if (UNLIKELY(buffer.length > limit - request->length))
        return REFUSE(quick, WEFT_E_INVALID,
                      "a buffer's length of %zu bytes is larger than any memory", buffer.length);
    request->length += buffer.length;
    return 0;
}

/* Checks a request, and sets its `length` and `names_regions`. */
static ALWAYS_INLINE int check_request(const struct context *context, struct work_request *request,
                                       bool quick)
{
    const struct rule *rule = &rules[request->type];
    if (UNLIKELY(request->flags & ~rule->flags))
        return REFUSE(quick, WEFT_E_INVALID, "the flags 0x%x do not apply to a %s",
                      request->flags & ~rule->flags, rule->name);
    if (UNLIKELY((request->flags & rule->flags & EXCLUSIVE_FLAGS) == EXCLUSIVE_FLAGS))
        return REFUSE(quick, WEFT_E_INVALID,
                      "a write with an immediate cannot have WEFT_MAY_FAIL; send a message once "
                      "the write has succeeded");
    int status = add_buffer(context, request, request->first, quick);
    for (uint32_t i = 1; UNLIKELY(i < request->count) && status == 0; i++)
        status = add_buffer(context, request, request->rest[i - 1], quick);
    if (UNLIKELY(status < 0))
        return status;
    if (UNLIKELY(rule->length != ANY_LENGTH && request->length != (size_t)rule->length))
        return REFUSE(quick, WEFT_E_INVALID, "a %s takes %d bytes of buffers, not %zu", rule->name,
                      rule->length, request->length);
    if (UNLIKELY(rule->atomic && request->remote.address % sizeof(uint64_t)))
        return REFUSE(quick, WEFT_E_ALIGNMENT,
                      "a %s needs an 8-byte aligned address, not 0x%" PRIx64, rule->name,
                      request->remote.address);
    return 0;
}

/* Begins the request for `op`, whose type is `type`. */
static ALWAYS_INLINE int read_op(struct work_request *request, const weft_op *op, uint32_t type,
                                 bool quick)
{
    /* Field by field: to clear the whole struct first, GCC uses a slow string instruction. */
    request->type = type;
    request->flags = op->flags;
    request->id = op->id;
    request->first = (weft_buffer){ 0 };
    request->count = op->count;
    request->rest = NULL;
    request->length = request->limit = 0;
    request->immediate = type == WEFT_RECV ? 0 : op->immediate;
    request->remote = op->remote;
    request->operand = op->operand;
    request->compare = op->compare;
    request->names_regions = request->may_drop = false;
    if (UNLIKELY(type < WEFT_SEND || type >= COUNT_OF(rules)))
        return REFUSE(quick, WEFT_E_INVALID, "%u is not a type of operation", type);
    if (LIKELY(op->count >= 1 && op->count <= WEFT_MAX_BUFFERS && op->buffers)) {
        request->first = op->buffers[0];
        request->rest = op->buffers + 1;
        return 0;
    }
    if (op->count > WEFT_MAX_BUFFERS)
        return REFUSE(quick, WEFT_E_INVALID, "%u buffers are too many; an operation takes up to %d",
                      op->count, WEFT_MAX_BUFFERS);
    if (op->count)
        return quick ? GIVE_UP : FAIL_NULL("buffers");
    return 0;
}

int post_check_batch(const weft_op *ops, int count)
{
    if (count < 0)
        return FAIL(WEFT_E_INVALID, "'count' is negative");
    return count && !ops ? FAIL_NULL("ops") : 0;
}

int post_create_receive(struct context *context, const weft_op *op, bool may_drop,
                        struct op **receive)
{
    struct work_request request;
    if (op->type != WEFT_RECV)
        return FAIL(WEFT_E_INVALID, "a pool takes receives only");
    int status = read_op(&request, op, WEFT_RECV, false);
    request.may_drop = may_drop;
    if (status == 0)
        status = check_request(context, &request, false);
    if (status == 0)
        status = op_cache_reserve(&context->ops);
    if (status < 0)
        return status;
    *receive = op_take_with_buffers(&context->ops, &request);
    return *receive ? 0 : WEFT_E_NO_MEMORY;
}

/* ---- The one route ---- */

/* What is left to do when the call's last operation has been posted. */
struct batch {
    struct op *first_queued; /* the transport has not seen this operation, nor those after it */
    enum {
        BATCH_DOORBELL = 1 << 0,
        BATCH_RECEIVES = 1 << 1, /* the transport may want them */
        BATCH_EVENTS = 1 << 2,   /* there may be handlers to run */
    } needs;
};

static COLD int closed_error(const struct conn *conn)
{
    if (conn->phase != PHASE_CLOSED)
        return FAIL(WEFT_E_CLOSED, "the connection is closing");
    return FAIL(WEFT_E_CLOSED, "the connection is closed: %s", conn->reason);
}

static ALWAYS_INLINE int post_receive(struct conn *conn, const struct work_request *request,
                                      struct batch *batch, bool quick)
{
    if (UNLIKELY(conn->waiting || conn->takes_receives || conn->checks_receives)) {
        if (quick)
            return GIVE_UP;
        /* The peer's close can come at any moment, so it is no reason to refuse a receive. */
        if (conn->phase == PHASE_CLOSED && (conn->disconnected || conn->failed))
            return closed_error(conn);
        if (conn->pool)
            return FAIL(WEFT_E_STATE, "the connection takes its receives from a pool; post there");
        batch->needs |= BATCH_RECEIVES;
    }
    if (quick && UNLIKELY(!work_request_is_simple(request)))
        return GIVE_UP;
    struct op *receive = op_take_with_buffers(&conn->context->ops, request);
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

static int queue_for_transport(struct conn *conn, const struct work_request *request,
                               struct batch *batch)
{
    if (conn->phase > PHASE_OPEN || conn->disconnected)
        return closed_error(conn);
    if (conn->posted >= conn->depth)
        return conn->throttle ? throttle_refuse(conn) : fail_with(WEFT_E_AGAIN);
    struct op *op = op_take_with_buffers(&conn->context->ops, request);
    if (!op)
        return WEFT_E_NO_MEMORY;
    op->remote = request->remote;
    op->operand = request->operand;
    op->compare = request->compare;
    add_unfinished(conn, op);
    if (conn->throttle)
        throttle_check(conn);
    if (!batch->first_queued)
        batch->first_queued = op;
    batch->needs |= BATCH_DOORBELL;
    return 0;
}

/* The bytes go first, and the record is made while they travel. */
static ALWAYS_INLINE int post_send(struct conn *conn, const struct work_request *request,
                                   struct batch *batch, bool quick)
{
    struct op *spare = op_of(conn->context->ops.spare);
    unsigned started = 0;
    if (LIKELY(quick ? conn->starts_quickly : conn->starts_in_post) &&
        (!conn->sends.head || (!batch->first_queued && conn->posted < conn->depth)))
        started = quick ? link_start_quickly(conn, request, spare)
                        : conn->transport->start(conn, request, spare);
    if (UNLIKELY(!started))
        return quick ? GIVE_UP : queue_for_transport(conn, request, batch);
    if (UNLIKELY(started & START_NEEDS_DOORBELL))
        batch->needs |= BATCH_DOORBELL;
    if (!(started & START_ENDED)) {
        add_unfinished(conn, op_take(&conn->context->ops, request));
        return 0;
    }
    conn_count_success(conn, request->length);
    if (!(request->flags & WEFT_SILENT)) {
        conn_report(conn, conn->send_queue, &op_take(&conn->context->ops, request)->completion);
        batch->needs |= conn->send_queue->has_handler ? BATCH_EVENTS : 0;
    }
    return 0;
}

static ALWAYS_INLINE int post(struct conn *conn, struct work_request *request, struct batch *batch,
                              bool quick)
{
    struct op_cache *cache = &conn->context->ops;
    int status = check_request(conn->context, request, quick);
    if (UNLIKELY(status < 0))
        return status;
    if (UNLIKELY(!cache->spare) && (quick || op_cache_refill(cache) < 0))
        return quick ? GIVE_UP : WEFT_E_NO_MEMORY;
    return request->type == WEFT_RECV ? post_receive(conn, request, batch, quick)
                                      : post_send(conn, request, batch, quick);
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

/* A post that needs nothing more has given neither handlers nor the loop any work. */
static ALWAYS_INLINE int leave_quickly(struct conn *conn, struct thread_slot *slot,
                                       struct batch batch, int result)
{
    if (UNLIKELY(batch.needs))
        return end_batch_and_leave(conn, batch, result);
    lock_release_slot(slot);
    return result;
}

/*
 * ---- Entry points ----
 *
 * Each tries the copies of post() from the narrowest to the widest. With the type, the number of
 * buffers and most flags known to the compiler, most checks fold away.
 */

/* With a `limit` it is quick, and takes no operation of more bytes than that. */
static ALWAYS_INLINE int post_op(struct conn *conn, const weft_op *op, uint32_t type,
                                 struct batch *batch, size_t limit)
{
    struct work_request request;
    int status = read_op(&request, op, type, limit);
    request.limit = limit;
    return UNLIKELY(status < 0) ? status : post(conn, &request, batch, limit);
}

/* Each of these three goes on with `op`. `needs` is what those before it have left to do. */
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

static NOINLINE FLATTEN int post_rest_quickly(struct conn *conn, const weft_op *ops, int count,
                                              const weft_op *op, unsigned needs)
{
    struct batch batch = { .needs = needs };
    for (; op != ops + count; op++)
        if (op->type != WEFT_SEND ||
            UNLIKELY(post_op(conn, op, WEFT_SEND, &batch, START_QUICK_LIMIT) < 0))
            return post_rest(conn, ops, count, op, batch.needs);
    return batch.needs ? end_batch_and_leave(conn, batch, count)
                       : context_leave(conn->context, count);
}

static ALWAYS_INLINE int post_wider(struct conn *conn, const weft_op *ops, int count,
                                    const weft_op *op, unsigned needs)
{
    return conn->starts_quickly && op->type == WEFT_SEND
               ? post_rest_quickly(conn, ops, count, op, needs)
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

/* The narrowest copy: one short buffer, and no flags but those in `known_flags`. */
static ALWAYS_INLINE int post_short(struct conn *conn, struct work_request request,
                                    uint32_t known_flags, struct batch *batch)
{
    if (UNLIKELY(request.flags & ~known_flags))
        return GIVE_UP;
    request.flags &= known_flags;
    request.count = 1;
    request.limit = COPY_INLINE;
    return post(conn, &request, batch, true);
}

static ALWAYS_INLINE int post_short_op(struct conn *conn, const weft_op *op, struct batch *batch,
                                       bool is_alone)
{
    if (UNLIKELY(op->count != 1 || !op->buffers))
        return GIVE_UP;
    struct work_request request = { WEFT_RECV, op->flags, op->id, op->buffers[0] };
    if (op->type == WEFT_RECV)
        return post_short(conn, request, 0, batch);
    if (op->type != WEFT_SEND)
        return GIVE_UP;
    if (is_alone && conn->starts_quickly)
        link_prepare_start(conn);
    request.type = WEFT_SEND;
    request.immediate = op->immediate;
    uint32_t flags = WEFT_SILENT | WEFT_COPY | (is_alone ? WEFT_IMMEDIATE : 0);
    /* A copy for each, since one ends at once and the other never does. */
    return request.flags & WEFT_DELIVERED ? post_short(conn, request, flags | WEFT_DELIVERED, batch)
                                          : post_short(conn, request, flags, batch);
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
    return leave_quickly(conn, slot, batch, 1);
}

int weft_post(weft_conn *conn, const weft_op *ops, int count)
{
    struct thread_slot *slot = NULL;
    struct conn *self =
        LIKELY(ops && count > 0) ? handle_lock_quickly(conn, HANDLE_CONN, &slot) : NULL;
    if (UNLIKELY(!self))
        return lock_and_post(conn, ops, count);
    if (count > 1)
        return post_batch(self, ops, count);
    return ops->count == 1 ? post_single(self, ops, slot) : post_wider(self, ops, 1, ops, 0);
}

/* `conn` is null if the lock has not been taken. */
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
    struct work_request request = { type, flags, id, { (void *)data, length }, .remote = remote };
    uint32_t known_flags = type == WEFT_SEND ? WEFT_SILENT | WEFT_COPY : WEFT_SILENT;
    struct conn *conn = handle_lock_quickly(handle, HANDLE_CONN, &slot);
    if (UNLIKELY(!conn))
        return post_one_as_op(handle, NULL, type, data, length, id, flags, remote);
    if (UNLIKELY(post_short(conn, request, known_flags, &batch) < 0))
        return post_one_as_op(NULL, conn, type, data, length, id, flags, remote);
    return leave_quickly(conn, slot, batch, 0);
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
