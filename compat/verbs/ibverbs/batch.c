/* SPDX-License-Identifier: BSD-3-Clause */
/* The ibv_wr_*() calls. They build ordinary work requests, which ibv_wr_complete() then posts. */
#include "qp.h"

#include <stdlib.h>

struct staged_wr {
    struct ibv_send_wr wr;
    struct ibv_sge sges[MAX_SGE];
    unsigned char inline_data[]; /* of the queue pair's max_inline_data */
};

/* The mutex is held from ibv_wr_start() until the batch is completed or aborted. */
struct batch {
    pthread_mutex_t mutex;
    struct ring staged; /* of struct staged_wr */
    int error;          /* the first; the calls that build cannot report one */
};

static struct batch *batch_of(struct ibv_qp_ex *ex)
{
    return ((struct qp *)ex)->batch;
}

static void start_batch(struct ibv_qp_ex *ex)
{
    pthread_mutex_lock(&batch_of(ex)->mutex);
}

static void end_batch(struct ibv_qp_ex *ex)
{
    struct batch *batch = batch_of(ex);

    batch->staged.count = 0;
    batch->error = 0;
    pthread_mutex_unlock(&batch->mutex);
}

/* The ring moves as it grows, so pointers into it are set only now. */
static struct ibv_send_wr *link_requests(const struct ring *staged)
{
    struct ibv_send_wr *next = NULL;

    for (size_t i = staged->count; i--;) {
        struct staged_wr *entry = ring_at(staged, i);

        entry->wr.sg_list = entry->sges;
        if (entry->wr.send_flags & IBV_SEND_INLINE)
            entry->sges[0].addr = (uintptr_t)entry->inline_data;
        entry->wr.next = next;
        next = &entry->wr;
    }
    return next;
}

static int complete_batch(struct ibv_qp_ex *ex)
{
    struct qp *qp = (struct qp *)ex;
    int error = qp->batch->error;

    if (!error)
        error =
            LOCKED(&qp->adapter->engine, send_post_whole(qp, link_requests(&qp->batch->staged)));
    end_batch(ex);
    return error;
}

/* ---- Operations ---- */

static void stage(struct ibv_qp_ex *ex, struct ibv_send_wr wr)
{
    struct batch *batch = batch_of(ex);
    struct staged_wr *entry = batch->error ? NULL : ring_push(&batch->staged);

    wr.wr_id = ex->wr_id;
    wr.send_flags = ex->wr_flags & ~(unsigned)IBV_SEND_INLINE;
    if (entry)
        entry->wr = wr;
    else if (!batch->error)
        batch->error = ENOMEM;
}

static void stage_send(struct ibv_qp_ex *ex)
{
    stage(ex, (struct ibv_send_wr){ .opcode = IBV_WR_SEND });
}

static void stage_send_imm(struct ibv_qp_ex *ex, __be32 imm_data)
{
    stage(ex, (struct ibv_send_wr){ .opcode = IBV_WR_SEND_WITH_IMM, .imm_data = imm_data });
}

static void stage_read(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t address)
{
    stage(ex, (struct ibv_send_wr){ .opcode = IBV_WR_RDMA_READ, .wr.rdma = { address, rkey } });
}

static void stage_write(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t address)
{
    stage(ex, (struct ibv_send_wr){ .opcode = IBV_WR_RDMA_WRITE, .wr.rdma = { address, rkey } });
}

static void stage_write_imm(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t address, __be32 imm_data)
{
    stage(ex, (struct ibv_send_wr){ .opcode = IBV_WR_RDMA_WRITE_WITH_IMM,
                                    .imm_data = imm_data,
                                    .wr.rdma = { address, rkey } });
}

static void stage_swap(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t address, uint64_t compare,
                       uint64_t swap)
{
    stage(ex, (struct ibv_send_wr){ .opcode = IBV_WR_ATOMIC_CMP_AND_SWP,
                                    .wr.atomic = { address, compare, swap, rkey } });
}

static void stage_add(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t address, uint64_t add)
{
    stage(ex, (struct ibv_send_wr){ .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
                                    .wr.atomic = { address, add, 0, rkey } });
}

/* ---- Setters ---- */

/* The request that a setter applies to. Null if the batch has failed. */
static struct staged_wr *latest(struct ibv_qp_ex *ex)
{
    struct batch *batch = batch_of(ex);

    if (!batch->error && !batch->staged.count)
        batch->error = REFUSE(EINVAL, "an ibv_wr_set_*() call must follow that of an operation");
    return batch->error ? NULL : ring_at(&batch->staged, batch->staged.count - 1);
}

static void set_sge_list(struct ibv_qp_ex *ex, size_t count, const struct ibv_sge *list)
{
    struct staged_wr *entry = latest(ex);

    if (!entry)
        return;
    entry->wr.num_sge = count > INT32_MAX ? INT32_MAX : (int)count; /* the post refuses too many */
    entry->wr.send_flags &= ~(unsigned)IBV_SEND_INLINE;
    for (size_t i = 0; i < count && i < MAX_SGE; i++)
        entry->sges[i] = list[i];
}

static void set_sge(struct ibv_qp_ex *ex, uint32_t lkey, uint64_t address, uint32_t length)
{
    set_sge_list(ex, 1, &(struct ibv_sge){ address, length, lkey });
}

static void set_inline_list(struct ibv_qp_ex *ex, size_t count, const struct ibv_data_buf *list)
{
    const struct qp *qp = (struct qp *)ex;
    struct staged_wr *entry = latest(ex);
    uint32_t length = 0, limit = qp->attr.cap.max_inline_data;

    if (!entry)
        return;
    for (size_t i = 0; i < count; i++) {
        if (list[i].length > limit - length) {
            qp->batch->error =
                REFUSE(ENOMEM, "QP 0x%x: the inline data exceeds max_inline_data, %u",
                       qp->ibv.qp_num, limit);
            return;
        }
        if (list[i].length)
            memcpy(entry->inline_data + length, list[i].addr, list[i].length);
        length += (uint32_t)list[i].length;
    }
    entry->sges[0] = (struct ibv_sge){ .length = length };
    entry->wr.num_sge = 1;
    entry->wr.send_flags |= IBV_SEND_INLINE;
}

static void set_inline(struct ibv_qp_ex *ex, void *address, size_t length)
{
    set_inline_list(ex, 1, &(struct ibv_data_buf){ address, length });
}

static void set_ud_address(struct ibv_qp_ex *ex, struct ibv_ah *ah, uint32_t qpn, uint32_t qkey)
{
    struct staged_wr *entry = latest(ex);

    if (!entry)
        return;
    entry->wr.wr.ud.ah = ah;
    entry->wr.wr.ud.remote_qpn = qpn;
    entry->wr.wr.ud.remote_qkey = qkey;
}

static void stage_atomic_write(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t address,
                               const void *value)
{
    stage(ex, (struct ibv_send_wr){ .opcode = IBV_WR_ATOMIC_WRITE, .wr.rdma = { address, rkey } });
    set_inline(ex, (void *)value, sizeof(uint64_t));
}

/* ---- Life cycle ---- */

static uint64_t operations_of(enum ibv_qp_type type)
{
    const uint64_t ud = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;
    const uint64_t uc = ud | IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
    const uint64_t rc = uc | IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP |
                        IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD | IBV_QP_EX_WITH_ATOMIC_WRITE;

    return type == IBV_QPT_RC ? rc : type == IBV_QPT_UC ? uc : ud;
}

int batch_create(struct qp *qp, uint64_t send_ops)
{
    struct ibv_qp_ex *ex = &qp->ex;
    uint64_t unknown = send_ops & ~operations_of(qp->ibv.qp_type);

    if (unknown)
        return REFUSE(EOPNOTSUPP, "weft0 has no send_ops_flags 0x%llx on this type of QP",
                      (unsigned long long)unknown);
    if (!(qp->batch = malloc(sizeof *qp->batch)))
        return ENOMEM;
    *qp->batch =
        (struct batch){ PTHREAD_MUTEX_INITIALIZER,
                        { .entry_size = sizeof(struct staged_wr) + qp->attr.cap.max_inline_data } };
    ex->wr_start = start_batch;
    ex->wr_complete = complete_batch;
    ex->wr_abort = end_batch;
    ex->wr_send = stage_send;
    ex->wr_send_imm = stage_send_imm;
    ex->wr_rdma_read = stage_read;
    ex->wr_rdma_write = stage_write;
    ex->wr_rdma_write_imm = stage_write_imm;
    ex->wr_atomic_cmp_swp = stage_swap;
    ex->wr_atomic_fetch_add = stage_add;
    ex->wr_atomic_write = stage_atomic_write;
    ex->wr_set_sge = set_sge;
    ex->wr_set_sge_list = set_sge_list;
    ex->wr_set_inline_data = set_inline;
    ex->wr_set_inline_data_list = set_inline_list;
    ex->wr_set_ud_addr = set_ud_address;
    return 0;
}

void batch_destroy(struct batch *batch)
{
    if (batch)
        ring_free(&batch->staged);
    free(batch);
}

struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp)
{
    return qp_of(qp)->batch ? &qp_of(qp)->ex : NULL;
}
