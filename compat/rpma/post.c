/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Posts operations. The fast path is a single weft_post(): it changes no state of the drop-in, and
 * does not call peer_lock().
 */
#include "background.h"
#include "conn.h"
#include "mr.h"
#include "srq.h"

#include <string.h>

enum {
    SIGNALLED = RPMA_F_COMPLETION_ALWAYS & ~RPMA_F_COMPLETION_ON_ERROR,
    FULL_QUEUE_RETRY_US = 20,
    FULL_QUEUE_TIMEOUT_US = 1000 * 1000,
};

/*
 * Retries a post on a full send queue. Only a program that exceeds its own sq_size gets here, which
 * Soft-RoCE tolerates for unsignalled operations. The post fails if no slot frees up before the
 * timeout. After such a failure, further posts do not wait until one retry has succeeded.
 */
static int retry_on_full_queue(struct rpma_conn *conn, const weft_op *op)
{
    int64_t deadline = monotonic_us() + (conn->stalled ? 0 : FULL_QUEUE_TIMEOUT_US);

    peer_progress(conn->peer);
    int status = weft_post(conn->native, op, 1);
    while (status == WEFT_E_AGAIN && monotonic_us() < deadline) {
        weft_wait(conn->peer->queue, NULL, 0, FULL_QUEUE_RETRY_US);
        status = weft_post(conn->native, op, 1);
    }
    conn->stalled = status == WEFT_E_AGAIN;
    return status;
}

__attribute__((noinline)) static int handle_post_error(struct rpma_conn *conn, const weft_op *op,
                                                       int status)
{
    if (status == WEFT_E_AGAIN)
        status = retry_on_full_queue(conn, op);
    if (status == WEFT_E_CLOSED)
        return conn_fail_late_post(conn, op);
    return status < 0 ? FAIL_NATIVE(status) : 0;
}

static inline int post_op(struct rpma_conn *conn, const weft_op *op)
{
    int status = weft_post(conn->native, op, 1);
    return status < 0 ? handle_post_error(conn, op, status) : 0;
}

static inline weft_op new_op(enum weft_type type, int flags, const void *op_context)
{
    return (weft_op){
        .type = type,
        .flags = flags & SIGNALLED ? 0 : WEFT_SILENT,
        .id = (uintptr_t)op_context,
    };
}

/* Posts a send, write or read of part of a local region. */
static inline int post_with_buffer(struct rpma_conn *conn, weft_op *op,
                                   const struct rpma_mr_local *mr, size_t offset, size_t len)
{
    int usage = op->type == WEFT_READ ? MR_LOCALLY_WRITABLE : MR_ANY_USAGE;
    weft_buffer buffer = mr_buffer(mr, offset, len, conn->peer, usage);

    if (buffer.data == &mr_bad_buffer) {
        /*
         * Substitute a write to address 0. No region covers it, so it fails in order, harmlessly.
         */
        buffer.length = sizeof mr_bad_buffer;
        *op = (weft_op){ .type = WEFT_WRITE, .id = op->id };
    }
    op->buffers = &buffer;
    op->count = buffer.data != NULL;
    int error = post_op(conn, op);
    op->buffers = NULL; /* the caller's struct outlives `buffer` */
    return error;
}

/* A region may be null only if offset and length are both 0. */
static bool is_valid_buffer_argument(const void *mr, size_t offset, size_t len)
{
    return mr || (offset == 0 && len == 0);
}

static inline int post_remote_access(struct rpma_conn *conn, weft_op *op, int flags,
                                     const struct rpma_mr_local *local, size_t local_offset,
                                     const struct rpma_mr_remote *remote, size_t remote_offset,
                                     size_t len)
{
    if (!conn || !flags || !local != !remote ||
        !is_valid_buffer_argument(local, local_offset, len) ||
        !is_valid_buffer_argument(remote, remote_offset, len))
        return RPMA_E_INVAL;
    op->remote = mr_remote_at(remote, remote_offset);
    return post_with_buffer(conn, op, local, local_offset, len);
}

static inline int post_send(struct rpma_conn *conn, weft_op *op, int flags,
                            const struct rpma_mr_local *src, size_t offset, size_t len)
{
    if (!conn || !flags || !is_valid_buffer_argument(src, offset, len))
        return RPMA_E_INVAL;
    op->flags |= WEFT_DELIVERED;
    return post_with_buffer(conn, op, src, offset, len);
}

static inline void add_immediate(weft_op *op, uint32_t imm)
{
    op->flags |= WEFT_IMMEDIATE;
    op->immediate = imm;
}

int rpma_read(struct rpma_conn *conn, struct rpma_mr_local *dst, size_t dst_offset,
              const struct rpma_mr_remote *src, size_t src_offset, size_t len, int flags,
              const void *op_context)
{
    weft_op op = new_op(WEFT_READ, flags, op_context);
    return post_remote_access(conn, &op, flags, dst, dst_offset, src, src_offset, len);
}

int rpma_write(struct rpma_conn *conn, struct rpma_mr_remote *dst, size_t dst_offset,
               const struct rpma_mr_local *src, size_t src_offset, size_t len, int flags,
               const void *op_context)
{
    weft_op op = new_op(WEFT_WRITE, flags, op_context);
    return post_remote_access(conn, &op, flags, src, src_offset, dst, dst_offset, len);
}

int rpma_write_with_imm(struct rpma_conn *conn, struct rpma_mr_remote *dst, size_t dst_offset,
                        const struct rpma_mr_local *src, size_t src_offset, size_t len, int flags,
                        uint32_t imm, const void *op_context)
{
    weft_op op = new_op(WEFT_WRITE, flags, op_context);
    add_immediate(&op, imm);
    return post_remote_access(conn, &op, flags, src, src_offset, dst, dst_offset, len);
}

int rpma_send(struct rpma_conn *conn, const struct rpma_mr_local *src, size_t offset, size_t len,
              int flags, const void *op_context)
{
    weft_op op = new_op(WEFT_SEND, flags, op_context);
    return post_send(conn, &op, flags, src, offset, len);
}

int rpma_send_with_imm(struct rpma_conn *conn, const struct rpma_mr_local *src, size_t offset,
                       size_t len, int flags, uint32_t imm, const void *op_context)
{
    weft_op op = new_op(WEFT_SEND, flags, op_context);
    add_immediate(&op, imm);
    return post_send(conn, &op, flags, src, offset, len);
}

int rpma_atomic_write(struct rpma_conn *conn, struct rpma_mr_remote *dst, size_t dst_offset,
                      const char src[8], int flags, const void *op_context)
{
    if (!conn || !dst || !src || !flags || dst_offset % RPMA_ATOMIC_WRITE_ALIGNMENT)
        return RPMA_E_INVAL;

    weft_op op = new_op(WEFT_ATOMIC_WRITE, flags, op_context);
    const weft_buffer unaligned = { .data = (void *)src, .length = sizeof op.operand };
    op.flags |= WEFT_FENCE;
    op.remote = mr_remote_at(dst, dst_offset);
    if (op.remote.address % RPMA_ATOMIC_WRITE_ALIGNMENT == 0) {
        memcpy(&op.operand, src, sizeof op.operand);
    } else {
        /* librpma checks only the offset's alignment. In an unaligned region, do a plain write. */
        op.type = WEFT_WRITE;
        op.flags |= WEFT_COPY;
        op.buffers = &unaligned;
        op.count = 1;
    }
    return post_op(conn, &op);
}

int rpma_flush(struct rpma_conn *conn, struct rpma_mr_remote *dst, size_t dst_offset, size_t len,
               enum rpma_flush_type type, int flags, const void *op_context)
{
    if (!conn || !dst || !flags)
        return RPMA_E_INVAL;

    weft_op op = new_op(WEFT_FLUSH, flags, op_context);
    op.remote = mr_remote_at(dst, dst_offset);
    if (type == RPMA_FLUSH_TYPE_PERSISTENT) {
        if (!conn->direct_write_to_pmem)
            return FAIL(RPMA_E_NOSUPP, "a persistent flush needs direct write to pmem; apply it "
                                       "with rpma_conn_apply_remote_peer_cfg()");
        if (!(dst->usage & RPMA_MR_USAGE_FLUSH_TYPE_PERSISTENT))
            return FAIL(RPMA_E_NOSUPP, "the target must register this region with "
                                       "RPMA_MR_USAGE_FLUSH_TYPE_PERSISTENT");
        op.flags |= WEFT_DURABLE | WEFT_TARGET_PERSISTENT;
        op.operand = len;
    } else if (type == RPMA_FLUSH_TYPE_VISIBILITY &&
               !(dst->usage & RPMA_MR_USAGE_FLUSH_TYPE_VISIBILITY)) {
        return FAIL(RPMA_E_NOSUPP, "the target must register this region with "
                                   "RPMA_MR_USAGE_FLUSH_TYPE_VISIBILITY");
    }
    return post_op(conn, &op);
}

/* mr_bad_buffer has length 0, so a message that meets such a receive fails as too long. */
static inline weft_op new_receive(const weft_buffer *buffer, const void *op_context)
{
    return (weft_op){
        .type = WEFT_RECV,
        .id = (uintptr_t)op_context,
        .buffers = buffer,
        .count = buffer->data != NULL,
    };
}

int rpma_recv(struct rpma_conn *conn, struct rpma_mr_local *dst, size_t offset, size_t len,
              const void *op_context)
{
    if (!conn || !is_valid_buffer_argument(dst, offset, len))
        return RPMA_E_INVAL;

    weft_buffer buffer = mr_buffer(dst, offset, len, conn->peer, MR_LOCALLY_WRITABLE);
    weft_op op = new_receive(&buffer, op_context);
    return post_op(conn, &op);
}

int rpma_srq_recv(struct rpma_srq *srq, struct rpma_mr_local *dst, size_t offset, size_t len,
                  const void *op_context)
{
    if (!srq || !is_valid_buffer_argument(dst, offset, len))
        return RPMA_E_INVAL;

    weft_buffer buffer = mr_buffer(dst, offset, len, srq->peer, MR_LOCALLY_WRITABLE);
    weft_op op = new_receive(&buffer, op_context);
    int status = weft_pool_post(srq->pool, &op, 1);
    return status < 0 ? FAIL_NATIVE(status) : 0;
}
