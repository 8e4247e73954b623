/* SPDX-License-Identifier: BSD-3-Clause */
/* Posts operations. A post that Weft accepts touches no state here, and takes no lock of ours. */
#include "background.h"
#include "conn.h"
#include "mr.h"
#include "srq.h"

#include <string.h>

enum {
    SIGNALLED = RPMA_F_COMPLETION_ALWAYS & ~RPMA_F_COMPLETION_ON_ERROR,
    ROOM_PAUSE_US = 20,
    ROOM_PATIENCE_US = 1000 * 1000,
};

/*
 * Only a program that overruns its own sq_size gets here, as Soft-RoCE lets it with unsignalled
 * operations. It is slowed to the connection's pace, and refused only while nothing moves.
 */
static int post_when_room(struct rpma_conn *conn, const weft_op *op)
{
    int64_t deadline = monotonic_us() + (conn->stalled ? 0 : ROOM_PATIENCE_US);

    peer_progress(conn->peer);
    int status = weft_post(conn->native, op, 1);
    while (status == WEFT_E_AGAIN && monotonic_us() < deadline) {
        weft_wait(conn->peer->queue, NULL, 0, ROOM_PAUSE_US);
        status = weft_post(conn->native, op, 1);
    }
    conn->stalled = status == WEFT_E_AGAIN;
    return status;
}

__attribute__((noinline)) static int recover(struct rpma_conn *conn, const weft_op *op, int status)
{
    if (status == WEFT_E_AGAIN)
        status = post_when_room(conn, op);
    if (status == WEFT_E_CLOSED)
        return conn_fail_late_post(conn, op);
    return status < 0 ? FAIL_NATIVE(status) : 0;
}

static inline int post(struct rpma_conn *conn, const weft_op *op)
{
    int status = weft_post(conn->native, op, 1);
    return status < 0 ? recover(conn, op, status) : 0;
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
static inline int transfer(struct rpma_conn *conn, weft_op *op, const struct rpma_mr_local *mr,
                           size_t offset, size_t len)
{
    int usage = op->type == WEFT_READ ? MR_LOCALLY_WRITABLE : MR_ANY_USAGE;
    weft_buffer buffer = mr_buffer(mr, offset, len, conn->peer, usage);

    if (buffer.data == &mr_bad_buffer) {
        /* No region holds address 0, so this write fails in its turn and changes nothing. */
        buffer.length = sizeof mr_bad_buffer;
        *op = (weft_op){ .type = WEFT_WRITE, .id = op->id };
    }
    op->buffers = &buffer;
    op->count = buffer.data != NULL;
    int error = post(conn, op);
    op->buffers = NULL; /* the caller's struct outlives `buffer` */
    return error;
}

/* A region may be missing only from an operation that is wholly empty. */
static bool names_buffer(const void *mr, size_t offset, size_t len)
{
    return mr || (offset == 0 && len == 0);
}

static inline int access_remote(struct rpma_conn *conn, weft_op *op, int flags,
                                const struct rpma_mr_local *local, size_t local_offset,
                                const struct rpma_mr_remote *remote, size_t remote_offset,
                                size_t len)
{
    if (!conn || !flags || !local != !remote || !names_buffer(local, local_offset, len) ||
        !names_buffer(remote, remote_offset, len))
        return RPMA_E_INVAL;
    op->remote = mr_remote_at(remote, remote_offset);
    return transfer(conn, op, local, local_offset, len);
}

static inline int send_message(struct rpma_conn *conn, weft_op *op, int flags,
                               const struct rpma_mr_local *src, size_t offset, size_t len)
{
    if (!conn || !flags || !names_buffer(src, offset, len))
        return RPMA_E_INVAL;
    op->flags |= WEFT_DELIVERED;
    return transfer(conn, op, src, offset, len);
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
    return access_remote(conn, &op, flags, dst, dst_offset, src, src_offset, len);
}

int rpma_write(struct rpma_conn *conn, struct rpma_mr_remote *dst, size_t dst_offset,
               const struct rpma_mr_local *src, size_t src_offset, size_t len, int flags,
               const void *op_context)
{
    weft_op op = new_op(WEFT_WRITE, flags, op_context);
    return access_remote(conn, &op, flags, src, src_offset, dst, dst_offset, len);
}

int rpma_write_with_imm(struct rpma_conn *conn, struct rpma_mr_remote *dst, size_t dst_offset,
                        const struct rpma_mr_local *src, size_t src_offset, size_t len, int flags,
                        uint32_t imm, const void *op_context)
{
    weft_op op = new_op(WEFT_WRITE, flags, op_context);
    add_immediate(&op, imm);
    return access_remote(conn, &op, flags, src, src_offset, dst, dst_offset, len);
}

int rpma_send(struct rpma_conn *conn, const struct rpma_mr_local *src, size_t offset, size_t len,
              int flags, const void *op_context)
{
    weft_op op = new_op(WEFT_SEND, flags, op_context);
    return send_message(conn, &op, flags, src, offset, len);
}

int rpma_send_with_imm(struct rpma_conn *conn, const struct rpma_mr_local *src, size_t offset,
                       size_t len, int flags, uint32_t imm, const void *op_context)
{
    weft_op op = new_op(WEFT_SEND, flags, op_context);
    add_immediate(&op, imm);
    return send_message(conn, &op, flags, src, offset, len);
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
        /* librpma checks only the offset; in a region that is not aligned, it is a plain write. */
        op.type = WEFT_WRITE;
        op.flags |= WEFT_COPY;
        op.buffers = &unaligned;
        op.count = 1;
    }
    return post(conn, &op);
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
    return post(conn, &op);
}

/* A bad buffer has no length, so the message that comes to it fails as too long. */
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
    if (!conn || !names_buffer(dst, offset, len))
        return RPMA_E_INVAL;

    weft_buffer buffer = mr_buffer(dst, offset, len, conn->peer, MR_LOCALLY_WRITABLE);
    weft_op op = new_receive(&buffer, op_context);
    return post(conn, &op);
}

int rpma_srq_recv(struct rpma_srq *srq, struct rpma_mr_local *dst, size_t offset, size_t len,
                  const void *op_context)
{
    if (!srq || !names_buffer(dst, offset, len))
        return RPMA_E_INVAL;

    weft_buffer buffer = mr_buffer(dst, offset, len, srq->peer, MR_LOCALLY_WRITABLE);
    weft_op op = new_receive(&buffer, op_context);
    int status = weft_pool_post(srq->pool, &op, 1);
    return status < 0 ? FAIL_NATIVE(status) : 0;
}
