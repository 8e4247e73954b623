/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Posting. Every operation goes through post(): it is checked, offered to the transport, and given
 * a record only if it must wait or has an event. The calls for one buffer inline post() with
 * constants, so the compiler drops the checks that cannot fail there.
 */
#include "core/post.h"

#include <inttypes.h>

#include "base/error.h"
#include "core/conn.h"
#include "core/region.h"

enum {
    ORDER_FLAGS = WEFT_SILENT | WEFT_FENCE,
    PAYLOAD_FLAGS = ORDER_FLAGS | WEFT_COPY | WEFT_IMMEDIATE,
    ANY_LENGTH = -1,
};

static const struct rule {
    const char *name;
    uint32_t flags;
    int length; /* of the buffers */
    bool atomic;
} rules[] = {
    [WEFT_SEND] = { "send", PAYLOAD_FLAGS | WEFT_DELIVERED, ANY_LENGTH, false },
    [WEFT_RECV] = { "receive", 0, ANY_LENGTH, false },
    [WEFT_WRITE] = { "write", PAYLOAD_FLAGS, ANY_LENGTH, false },
    [WEFT_READ] = { "read", ORDER_FLAGS, ANY_LENGTH, false },
    [WEFT_ATOMIC_WRITE] = { "atomic write", ORDER_FLAGS, 0, true },
    [WEFT_FETCH_ADD] = { "fetch-add", ORDER_FLAGS, sizeof(uint64_t), true },
    [WEFT_COMPARE_SWAP] = { "compare-swap", ORDER_FLAGS, sizeof(uint64_t), true },
    [WEFT_FLUSH] = { "flush", ORDER_FLAGS | WEFT_DURABLE | WEFT_TARGET_PERSISTENT, 0, false },
};

/* ---- Checks ---- */

static ALWAYS_INLINE int check_region(const struct context *context, weft_buffer buffer)
{
    const struct region *region = handle_object(buffer.region, HANDLE_REGION, context->lock);
    if (UNLIKELY(!region))
        return handle_error(buffer.region, HANDLE_REGION);
    if (UNLIKELY(!extent_holds(&region->extent, (uintptr_t)buffer.data, buffer.length)) &&
        buffer.length)
        return FAIL(WEFT_E_RANGE,
                    "the buffer of %zu bytes at %p lies outside its region of %zu bytes at %p",
                    buffer.length, buffer.data, (size_t)region->extent.length,
                    (void *)region->data);
    return 0;
}

static ALWAYS_INLINE int add_buffer(const struct context *context, struct work_request *request,
                                    weft_buffer buffer, bool may_drop)
{
    if (UNLIKELY(!buffer.data) && buffer.length && !may_drop)
        return FAIL(WEFT_E_NULL, "a buffer of %zu bytes is null", buffer.length);
    if (buffer.region) {
        int status = check_region(context, buffer);
        if (UNLIKELY(status < 0))
            return status;
        request->names_regions = true;
    }
    if (UNLIKELY(buffer.length > MAX_OP_LENGTH - request->length))
        return FAIL(WEFT_E_INVALID, "a buffer's length of %zu bytes is larger than any memory",
                    buffer.length);
    request->length += buffer.length;
    return 0;
}

/* Completes a request that has only its `op`, of a known type, and its `first` buffer. */
static ALWAYS_INLINE int check_request(const struct context *context, struct work_request *request,
                                       bool may_drop)
{
    const weft_op *op = request->op;
    const struct rule *rule = &rules[op->type];
    if (UNLIKELY(op->flags & ~rule->flags))
        return FAIL(WEFT_E_INVALID, "the flags 0x%x do not apply to a %s", op->flags & ~rule->flags,
                    rule->name);
    int status = add_buffer(context, request, request->first, may_drop);
    for (uint32_t i = 1; i < op->count && status == 0; i++)
        status = add_buffer(context, request, op->buffers[i], may_drop);
    if (UNLIKELY(status < 0))
        return status;
    if (UNLIKELY(rule->length != ANY_LENGTH && request->length != (size_t)rule->length))
        return FAIL(WEFT_E_INVALID, "a %s takes %d bytes of buffers, not %zu", rule->name,
                    rule->length, request->length);
    if (UNLIKELY(rule->atomic && op->remote.address % sizeof(uint64_t)))
        return FAIL(WEFT_E_ALIGNMENT, "a %s needs an 8-byte aligned address, not 0x%" PRIx64,
                    rule->name, op->remote.address);
    return 0;
}

static ALWAYS_INLINE int read_first_buffer(const weft_op *op, weft_buffer *first)
{
    if (LIKELY(op->count >= 1 && op->count <= WEFT_MAX_BUFFERS && op->buffers)) {
        *first = op->buffers[0];
        return 0;
    }
    *first = (weft_buffer){ 0 };
    if (op->count > WEFT_MAX_BUFFERS)
        return FAIL(WEFT_E_INVALID, "%u buffers are too many; an operation takes up to %d",
                    op->count, WEFT_MAX_BUFFERS);
    return op->count ? FAIL_NULL("buffers") : 0;
}

int post_check_batch(const weft_op *ops, int count)
{
    if (UNLIKELY(count < 0))
        return FAIL(WEFT_E_INVALID, "'count' is negative");
    return UNLIKELY(count && !ops) ? FAIL_NULL("ops") : 0;
}

int post_create_receive(struct context *context, const weft_op *op, bool may_drop,
                        struct op **receive)
{
    struct work_request request = { .op = op };
    if (op->type != WEFT_RECV)
        return FAIL(WEFT_E_INVALID, "a pool takes receives only");
    int status = read_first_buffer(op, &request.first);
    if (status == 0)
        status = check_request(context, &request, may_drop);
    if (status == 0)
        status = op_cache_reserve(&context->ops);
    if (status < 0)
        return status;
    *receive = op_take_with_buffers(&context->ops, &request);
    return *receive ? 0 : WEFT_E_NO_MEMORY;
}

/* ---- The one route ---- */

/* What the transport must hear of when the call's last operation has been posted. */
struct batch {
    struct op *first_queued; /* it has not seen this operation, nor those after it */
    bool needs_doorbell;
    bool has_receives;
};

static COLD int closed_error(const struct conn *conn)
{
    if (conn->phase != PHASE_CLOSED)
        return FAIL(WEFT_E_CLOSED, "the connection is closing");
    return FAIL(WEFT_E_CLOSED, "the connection is closed: %s", conn->reason);
}

static ALWAYS_INLINE int post_receive(struct conn *conn, const struct work_request *request,
                                      struct batch *batch)
{
    /* The peer's close can come at any moment, so it is no reason to refuse a receive. */
    if (UNLIKELY(conn->phase == PHASE_CLOSED) && (conn->disconnected || conn->failed))
        return closed_error(conn);
    if (UNLIKELY(conn->pool))
        return FAIL(WEFT_E_STATE, "the connection takes its receives from a pool; post there");
    struct op *receive = op_take_with_buffers(&conn->context->ops, request);
    if (UNLIKELY(!receive))
        return WEFT_E_NO_MEMORY;
    receive->pool = NULL;
    fifo_push(&conn->receives, &receive->completion.node);
    conn->receives_posted++;
    batch->has_receives = true;
    return 0;
}

static ALWAYS_INLINE void add_unfinished(struct conn *conn, struct op *op)
{
    fifo_push(&conn->sends, &op->completion.node);
    conn->posted++;
}

static ALWAYS_INLINE int queue_for_transport(struct conn *conn, const struct work_request *request,
                                             struct batch *batch)
{
    if (UNLIKELY(conn->phase > PHASE_OPEN || conn->disconnected))
        return closed_error(conn);
    if (UNLIKELY(conn->posted >= conn->depth))
        return fail_with(WEFT_E_AGAIN);
    struct op *op = op_take_with_buffers(&conn->context->ops, request);
    if (UNLIKELY(!op))
        return WEFT_E_NO_MEMORY;
    op->remote.address = request->op->remote.address;
    op->remote.key = request->op->remote.key;
    op->operand = request->op->operand;
    op->compare = request->op->compare;
    add_unfinished(conn, op);
    if (!batch->first_queued)
        batch->first_queued = op;
    batch->needs_doorbell = true;
    return 0;
}

/* The bytes go first, and the record is made while they travel. */
static ALWAYS_INLINE int post_send(struct conn *conn, const struct work_request *request,
                                   struct batch *batch)
{
    struct op_cache *cache = &conn->context->ops;
    bool may_start = conn->starts_in_post && !batch->first_queued && conn->posted < conn->depth;
    unsigned started = LIKELY(may_start) ? transport_start(conn, request, op_of(cache->spare)) : 0;
    if (UNLIKELY(!started))
        return queue_for_transport(conn, request, batch);
    batch->needs_doorbell |= (started & START_NEEDS_DOORBELL) != 0;
    if (!(started & START_ENDED)) {
        add_unfinished(conn, op_take(cache, request));
        return 0;
    }
    conn_count_success(conn, request->length);
    if (!(request->op->flags & WEFT_SILENT))
        conn_report(conn, conn->send_queue, &op_take(cache, request)->completion);
    return 0;
}

/* `op` has a known type. */
static ALWAYS_INLINE int post(struct conn *conn, const weft_op *op, weft_buffer first,
                              struct batch *batch)
{
    struct work_request request = { .op = op, .first = first };
    int status = check_request(conn->context, &request, false);
    if (UNLIKELY(status < 0))
        return status;
    if (UNLIKELY(op_cache_reserve(&conn->context->ops) < 0))
        return WEFT_E_NO_MEMORY;
    return op->type == WEFT_RECV ? post_receive(conn, &request, batch)
                                 : post_send(conn, &request, batch);
}

static ALWAYS_INLINE void end_batch(struct conn *conn, const struct batch *batch)
{
    if (batch->needs_doorbell && conn->phase == PHASE_OPEN)
        conn->transport->doorbell(conn, batch->first_queued);
    if (batch->has_receives && UNLIKELY(conn->waiting || conn->takes_receives))
        conn->transport->receive_ready(conn);
}

/* ---- The API ---- */

static ALWAYS_INLINE int post_from_array(struct conn *conn, const weft_op *op, struct batch *batch)
{
    weft_buffer first;
    if (UNLIKELY(op->type < WEFT_SEND || op->type >= COUNT_OF(rules)))
        return FAIL(WEFT_E_INVALID, "%u is not a type of operation", op->type);
    int status = read_first_buffer(op, &first);
    return UNLIKELY(status < 0) ? status : post(conn, op, first, batch);
}

FLATTEN int weft_post(weft_conn *conn, const weft_op *ops, int count)
{
    struct conn *self = handle_lock(conn, HANDLE_CONN);
    if (UNLIKELY(!self))
        return handle_error(conn, HANDLE_CONN);
    struct batch batch = { 0 };
    int status = post_check_batch(ops, count);
    int posted = 0;
    while (status == 0 && posted < count && (status = post_from_array(self, ops++, &batch)) == 0)
        posted++;
    end_batch(self, &batch);
    return context_leave(self->context, posted ? posted : status);
}

static ALWAYS_INLINE int post_one_buffer(weft_conn *handle, uint32_t type, const void *data,
                                         size_t length, weft_remote remote, uint64_t id,
                                         uint32_t flags)
{
    struct conn *conn = handle_lock(handle, HANDLE_CONN);
    if (UNLIKELY(!conn))
        return handle_error(handle, HANDLE_CONN);
    const weft_op op = { .type = type, .flags = flags, .id = id, .count = 1, .remote = remote };
    struct batch batch = { 0 };
    int status = post(conn, &op, (weft_buffer){ .data = (void *)data, .length = length }, &batch);
    end_batch(conn, &batch);
    return context_leave(conn->context, status);
}

FLATTEN int weft_send(weft_conn *conn, const void *data, size_t length, uint64_t id, uint32_t flags)
{
    return post_one_buffer(conn, WEFT_SEND, data, length, (weft_remote){ 0 }, id, flags);
}

FLATTEN int weft_recv(weft_conn *conn, void *data, size_t length, uint64_t id)
{
    return post_one_buffer(conn, WEFT_RECV, data, length, (weft_remote){ 0 }, id, 0);
}

FLATTEN int weft_write(weft_conn *conn, const void *data, size_t length, weft_remote to,
                       uint64_t id, uint32_t flags)
{
    return post_one_buffer(conn, WEFT_WRITE, data, length, to, id, flags);
}

FLATTEN int weft_read(weft_conn *conn, void *data, size_t length, weft_remote from, uint64_t id,
                      uint32_t flags)
{
    return post_one_buffer(conn, WEFT_READ, data, length, from, id, flags);
}
