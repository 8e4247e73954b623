/* SPDX-License-Identifier: BSD-3-Clause */
/* Posting. */
#include <inttypes.h>

#include "base/error.h"
#include "core/conn.h"
#include "core/post.h"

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

static ALWAYS_INLINE int check_op(const struct context *context, const weft_op *op, size_t *length)
{
    if (UNLIKELY(op->type < WEFT_SEND || op->type >= COUNT_OF(rules)))
        return FAIL(WEFT_E_INVALID, "%u is not a type of operation", op->type);
    const struct rule *rule = &rules[op->type];
    if (UNLIKELY(op->flags & ~rule->flags))
        return FAIL(WEFT_E_INVALID, "the flags 0x%x do not apply to a %s", op->flags & ~rule->flags,
                    rule->name);
    int status = op_measure(context, op, length);
    if (UNLIKELY(status < 0))
        return status;
    if (UNLIKELY(rule->length != ANY_LENGTH && *length != (size_t)rule->length))
        return FAIL(WEFT_E_INVALID, "a %s takes %d bytes of buffers, not %zu", rule->name,
                    rule->length, *length);
    if (UNLIKELY(rule->atomic && op->remote.address % sizeof(uint64_t)))
        return FAIL(WEFT_E_ALIGNMENT, "a %s needs an 8-byte aligned address, not 0x%" PRIx64,
                    rule->name, op->remote.address);
    return 0;
}

int post_create_receive(struct context *context, const weft_op *wanted, struct op **receive)
{
    size_t length = 0;
    if (wanted->type != WEFT_RECV)
        return FAIL(WEFT_E_INVALID, "a pool takes receives only");
    int status = check_op(context, wanted, &length);
    return status < 0 ? status : op_create(&context->ops, wanted, length, receive);
}

static COLD int closed_error(const struct conn *conn)
{
    if (conn->state != WEFT_STATE_CLOSED)
        return FAIL(WEFT_E_CLOSED, "the connection is closing");
    return FAIL(WEFT_E_CLOSED, "the connection is closed: %s", conn->reason);
}

static ALWAYS_INLINE int add_receive(struct conn *conn, const weft_op *wanted, size_t length)
{
    struct op *receive = NULL;
    /* The peer's close can come at any moment, so it is no reason to refuse a receive. */
    if (UNLIKELY(conn->state == WEFT_STATE_CLOSED) && (conn->disconnected || conn->failed))
        return closed_error(conn);
    if (UNLIKELY(conn->pool))
        return FAIL(WEFT_E_STATE, "the connection takes its receives from a pool; post there");
    if (UNLIKELY(op_create(&conn->context->ops, wanted, length, &receive) < 0))
        return WEFT_E_NO_MEMORY;
    fifo_push(&conn->receives, &receive->notice.node);
    return 0;
}

static ALWAYS_INLINE void offer_receives(struct conn *conn)
{
    if (UNLIKELY(conn->waiting || conn->takes_receives) && conn->receives.head)
        conn->transport->receive_ready(conn);
}

/* Keeps in `*first` the first operation that the transport has not seen. */
static ALWAYS_INLINE int add_send(struct conn *conn, const weft_op *wanted, size_t length,
                                  struct op **first)
{
    struct op *op = NULL;
    if (UNLIKELY(conn->state > WEFT_STATE_CONNECTED || conn->disconnected))
        return closed_error(conn);
    if (UNLIKELY(conn->posted >= conn->depth))
        return fail_with(WEFT_E_AGAIN);
    if (UNLIKELY(op_create(&conn->context->ops, wanted, length, &op) < 0))
        return WEFT_E_NO_MEMORY;
    op->remote.address = wanted->remote.address;
    op->remote.key = wanted->remote.key;
    op->operand = wanted->operand;
    op->compare = wanted->compare;
    fifo_push(&conn->sends, &op->notice.node);
    conn->posted++;
    if (!*first)
        *first = op;
    return 0;
}

static ALWAYS_INLINE void start_sends(struct conn *conn, struct op *first)
{
    if (first && conn->state == WEFT_STATE_CONNECTED)
        conn->transport->post(conn, first);
}

static ALWAYS_INLINE bool take_shortcut(struct conn *conn, const weft_op *op, size_t length)
{
    if (op->type == WEFT_SEND)
        return op->count <= 1 && conn->shortcuts->send(conn, op->count ? op->buffers->data : NULL,
                                                       length, op->flags, op->immediate);
    if (op->type == WEFT_WRITE && op->count == 1)
        return conn->shortcuts->write(conn, op->buffers->data, length, op->flags,
                                      op->remote.address, op->remote.key);
    return conn->shortcuts->access(conn, op, length);
}

/* The bytes go first, and the bookkeeping is done while they travel. */
static ALWAYS_INLINE bool finish_now(struct conn *conn, const weft_op *wanted, size_t length)
{
    bool silent = wanted->flags & WEFT_SILENT;
    if (conn->sends.head || !conn->shortcuts ||
        (!silent && UNLIKELY(op_cache_reserve(&conn->context->ops) < 0)) ||
        !take_shortcut(conn, wanted, length))
        return false;
    conn->tally.operations++;
    conn->tally.bytes += length;
    if (!silent) {
        struct op *op = op_cache_take(&conn->context->ops);
        op_set_event(op, wanted, length);
        conn_report(conn, conn->send_queue, &op->notice);
    }
    return true;
}

static ALWAYS_INLINE int enqueue(struct conn *conn, const weft_op *wanted, size_t length)
{
    int status = 0;
    if (wanted->type == WEFT_RECV) {
        status = add_receive(conn, wanted, length);
        offer_receives(conn);
    } else {
        struct op *op = NULL;
        status = add_send(conn, wanted, length, &op);
        start_sends(conn, op);
    }
    return status;
}

static ALWAYS_INLINE int post_one(struct conn *conn, const weft_op *wanted)
{
    size_t length = 0;
    int status = check_op(conn->context, wanted, &length);
    if (UNLIKELY(status < 0))
        return status;
    if (wanted->type != WEFT_RECV && finish_now(conn, wanted, length))
        return 0;
    return enqueue(conn, wanted, length);
}

static ALWAYS_INLINE weft_op op_on(const weft_buffer *buffer, uint32_t type, weft_remote remote,
                                   uint64_t id, uint32_t flags)
{
    return (weft_op){ .type = type,
                      .flags = flags,
                      .id = id,
                      .buffers = buffer,
                      .count = 1,
                      .remote = { .address = remote.address, .key = remote.key } };
}

/* Whether a plain receive needs no more than add_receive(), which then cannot fail. */
static ALWAYS_INLINE bool takes_plain_receive(const struct conn *conn)
{
    return conn->shortcuts && !conn->waiting && !conn->pool && conn->context->ops.spare;
}

/* Posts the plain receives that a batch begins with, and returns how many. */
static int post_plain_receives(struct conn *conn, const weft_op *ops, int count)
{
    const weft_op *op = ops;
    for (; op < ops + count && takes_plain_receive(conn); op++) {
        if (op->type != WEFT_RECV || op->flags || op->count != 1 || !op->buffers)
            break;
        const weft_buffer buffer = *op->buffers;
        const weft_op wanted = op_on(&buffer, WEFT_RECV, (weft_remote){ 0 }, op->id, 0);
        if (!op_buffer_is_plain(&buffer))
            break;
        add_receive(conn, &wanted, buffer.length);
    }
    return (int)(op - ops);
}

static int post_batch(struct conn *conn, const weft_op *ops, int count)
{
    struct op *first = NULL;
    int status = 0;
    int posted = post_plain_receives(conn, ops, count);
    for (; posted < count; posted++) {
        const weft_op *wanted = &ops[posted];
        size_t length = 0;
        status = check_op(conn->context, wanted, &length);
        if (status == 0)
            status = wanted->type == WEFT_RECV ? add_receive(conn, wanted, length)
                                               : add_send(conn, wanted, length, &first);
        if (status < 0)
            break;
    }
    start_sends(conn, first);
    offer_receives(conn);
    return posted ? posted : status;
}

int post_check_batch(const weft_op *ops, int count)
{
    if (UNLIKELY(count < 0))
        return FAIL(WEFT_E_INVALID, "'count' is negative");
    return UNLIKELY(count && !ops) ? FAIL_NULL("ops") : 0;
}

int weft_post(weft_conn *conn, const weft_op *ops, int count)
{
    struct conn *self = handle_lock(conn, HANDLE_CONN);
    if (UNLIKELY(!self))
        return handle_error(conn, HANDLE_CONN);
    int result = post_check_batch(ops, count);
    if (LIKELY(result == 0 && count == 1)) {
        result = post_one(self, ops);
        result = result < 0 ? result : 1;
    } else if (result == 0) {
        result = post_batch(self, ops, count);
    }
    return context_leave(self->context, result);
}

/* ---- One buffer: the code above, inlined for each type, so that most checks fold away ---- */

static NOINLINE int post_and_leave(struct conn *conn, const weft_op *wanted)
{
    return context_leave(conn->context, post_one(conn, wanted));
}

static NOINLINE int enqueue_and_leave(struct conn *conn, const weft_op *plain)
{
    return context_leave(conn->context, enqueue(conn, plain, plain->buffers->length));
}

/* False if it did nothing. It has no errors to explain, so `plain` can stay in registers. */
static ALWAYS_INLINE bool post_plainly(struct conn *conn, const weft_op *plain)
{
    size_t length = plain->buffers->length;
    if (plain->type != WEFT_RECV)
        return finish_now(conn, plain, length);
    return LIKELY(takes_plain_receive(conn)) && add_receive(conn, plain, length) == 0;
}

static ALWAYS_INLINE int post_shortcut(weft_conn *handle, uint32_t type, const void *data,
                                       size_t length, weft_remote remote, uint64_t id,
                                       uint32_t flags)
{
    struct conn *conn = handle_lock(handle, HANDLE_CONN);
    if (UNLIKELY(!conn))
        return handle_error(handle, HANDLE_CONN);
    const weft_buffer buffer = { .data = (void *)data, .length = length };
    const weft_op op = op_on(&buffer, type, remote, id, flags);
    bool plain = !(flags & ~rules[type].flags) && op_buffer_is_plain(&buffer);
    if (LIKELY(plain && post_plainly(conn, &op)))
        return context_leave(conn->context, 0);
    /* A second copy, since passing on the address of the first would force it into memory. */
    const weft_buffer buffer_in_memory = { .data = (void *)data, .length = length };
    const weft_op op_in_memory = op_on(&buffer_in_memory, type, remote, id, flags);
    return plain ? enqueue_and_leave(conn, &op_in_memory) : post_and_leave(conn, &op_in_memory);
}

int weft_send(weft_conn *conn, const void *data, size_t length, uint64_t id, uint32_t flags)
{
    return post_shortcut(conn, WEFT_SEND, data, length, (weft_remote){ 0 }, id, flags);
}

int weft_recv(weft_conn *conn, void *data, size_t length, uint64_t id)
{
    return post_shortcut(conn, WEFT_RECV, data, length, (weft_remote){ 0 }, id, 0);
}

int weft_write(weft_conn *conn, const void *data, size_t length, weft_remote to, uint64_t id,
               uint32_t flags)
{
    return post_shortcut(conn, WEFT_WRITE, data, length, to, id, flags);
}

int weft_read(weft_conn *conn, void *data, size_t length, weft_remote from, uint64_t id,
              uint32_t flags)
{
    return post_shortcut(conn, WEFT_READ, data, length, from, id, flags);
}
