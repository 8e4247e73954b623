/* SPDX-License-Identifier: BSD-3-Clause */
/* Turning operations into send work requests, and completing them. */
#include <arpa/inet.h>

#include "base/error.h"
#include "verbs/qp.h"

enum {
    BATCH = 16,
    MAX_UNSIGNALLED_STAGING = 8 * KIB,
};

struct wr_batch {
    struct ibv_send_wr wrs[BATCH];
    struct ibv_sge sges[BATCH][MAX_SGES];
    uint8_t gathered[BATCH][MAX_INLINE];
    unsigned count;
};

static bool blocks_fence(const struct op *op)
{
    return op_brings_bytes_back(op) || op->completion.event.type == WEFT_FLUSH;
}

/* ---- Building a work request ---- */

static enum ibv_wr_opcode opcode_of(const weft_event *event)
{
    bool immediate = event->flags & WEFT_IMMEDIATE;
    switch (event->type) {
    case WEFT_SEND:
        return immediate ? IBV_WR_SEND_WITH_IMM : IBV_WR_SEND;
    case WEFT_FETCH_ADD:
        return IBV_WR_ATOMIC_FETCH_AND_ADD;
    case WEFT_COMPARE_SWAP:
        return IBV_WR_ATOMIC_CMP_AND_SWP;
    case WEFT_READ:
    case WEFT_FLUSH: /* a 1-byte read, which cannot overtake earlier writes */
        return IBV_WR_RDMA_READ;
    default:
        return immediate ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE;
    }
}

static bool is_atomic(const struct ibv_send_wr *wr)
{
    return wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP;
}

static void describe_target(const struct op *op, struct ibv_send_wr *wr)
{
    bool swaps = wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP;
    if (is_atomic(wr)) {
        wr->wr.atomic.remote_addr = op->remote.address;
        wr->wr.atomic.rkey = op->remote.key;
        wr->wr.atomic.compare_add = swaps ? op->compare : op->operand;
        wr->wr.atomic.swap = op->operand;
    } else {
        wr->wr.rdma.remote_addr = op->remote.address;
        wr->wr.rdma.rkey = op->remote.key;
    }
}

/* Inline data always goes in one SGE: Intel's driver in rdma-core 43 and older drops the rest. */
static struct ibv_sge describe_inline(const struct op *op, uint8_t *gathered)
{
    size_t length = op->completion.event.length;
    if (op->completion.event.type == WEFT_ATOMIC_WRITE)
        return (struct ibv_sge){ (uintptr_t)&op->operand, sizeof op->operand, 0 };
    if (op->count == 1)
        return (struct ibv_sge){ (uintptr_t)op->buffers->data, (uint32_t)length, 0 };
    struct cursor from = cursor_at_start(op->buffers);
    cursor_gather(&from, gathered, length);
    return (struct ibv_sge){ (uintptr_t)gathered, (uint32_t)length, 0 };
}

static bool goes_inline(const struct qp *qp, const struct op *op)
{
    const weft_event *event = &op->completion.event;
    return event->type == WEFT_ATOMIC_WRITE ||
           ((event->type == WEFT_SEND || event->type == WEFT_WRITE) && event->length &&
            event->length <= qp->max_inline);
}

/* Returns the number of SGEs, or a negative status. */
static int describe_buffers(struct qp *qp, struct work *work, struct wr_batch *batch)
{
    struct ibv_send_wr *wr = &batch->wrs[batch->count];
    if (!goes_inline(qp, work->op))
        return stage_op(qp->domain, work->op, work_count(&qp->sends) ? NULL : &qp->send_waiter,
                        &work->staging, wr->sg_list);
    wr->send_flags |= IBV_SEND_INLINE;
    *wr->sg_list = describe_inline(work->op, batch->gathered[batch->count]);
    return 1;
}

static int check_op_possible(const struct qp *qp, const struct op *op, const struct ibv_send_wr *wr)
{
    unsigned flags = op->completion.event.flags;
    if (!op_usable(op))
        return fail_with(WEFT_E_STALE);
    if (flags & WEFT_DURABLE && !(flags & WEFT_TARGET_PERSISTENT))
        return FAIL(
            WEFT_E_NOT_DURABLE,
            "an RDMA adapter cannot make the target sync; pass WEFT_TARGET_PERSISTENT if its "
            "memory needs none, or take verbs out of WEFT_TRANSPORT");
    if (is_atomic(wr) && qp->adapter->limits.atomic_cap == IBV_ATOMIC_NONE)
        return FAIL(WEFT_E_UNSUPPORTED,
                    "the RDMA adapter has no atomics; take verbs out of WEFT_TRANSPORT");
    return 0;
}

/*
 * Only a completion frees send slots, the connection's depth and staging memory. So a silent
 * operation is signalled anyway if it holds a large staging buffer, or if half of the send queue or
 * of the depth is unsignalled.
 */
static bool must_signal(const struct qp *qp, const struct work *work)
{
    const weft_event *event = &work->op->completion.event;
    const struct staging *staging = work->staging;
    bool holds_much = staging && staging->size > MAX_UNSIGNALLED_STAGING &&
                      staging->budget == &qp->adapter->budgets[FOR_SENDS];
    return !(event->flags & WEFT_SILENT) || holds_much ||
           qp->unsignalled >= min_size(qp->adapter->send_depth, qp->conn->depth) / 2;
}

static int batch_add_wr(struct qp *qp, struct op *op, struct wr_batch *batch)
{
    const weft_event *event = &op->completion.event;
    struct work *work = work_at(&qp->sends, qp->sends.posted);
    struct ibv_send_wr *wr = &batch->wrs[batch->count];
    *work = (struct work){ .op = op, .is_last = true };
    *wr = (struct ibv_send_wr){ .wr_id = work_id(qp->id, qp->sends.posted, WORK_SEND),
                                .sg_list = batch->sges[batch->count],
                                .opcode = opcode_of(event),
                                .imm_data = htonl(event->immediate) };
    int result = check_op_possible(qp, op, wr);
    if (result == 0)
        result = describe_buffers(qp, work, batch);
    if (result < 0)
        return result;
    wr->num_sge = result;
    describe_target(op, wr);
    bool signalled = must_signal(qp, work);
    wr->send_flags |= signalled ? IBV_SEND_SIGNALED : 0;
    qp->unsignalled = signalled ? 0 : qp->unsignalled + 1;
    if (batch->count++)
        wr[-1].next = wr;
    qp->sends.posted++;
    qp->fetches += blocks_fence(op);
    return 0;
}

/* ---- Splitting a read or write that is too long for the device, or to lock at once ---- */

/*
 * A send cannot be split, and neither can a write with an immediate: the peer takes the length of
 * either from a single work request.
 */
static bool can_be_split(const struct qp *qp, const struct op *op, int failure)
{
    const weft_event *event = &op->completion.event;
    return (event->type == WEFT_READ || event->type == WEFT_WRITE) &&
           !(event->flags & WEFT_IMMEDIATE) &&
           (failure == WEFT_E_LIMIT || event->length > qp->adapter->max_message);
}

/* Fills in `part` as a silent operation on `buffer`, with the type and target of `whole`. */
static void describe_part(struct op *part, const struct op *whole, weft_buffer buffer)
{
    *part = (struct op){ .completion.event = { .type = whole->completion.event.type,
                                               .flags = WEFT_SILENT,
                                               .length = buffer.length },
                         .names_regions = buffer.region != NULL,
                         .count = 1,
                         .inline_buffers = { buffer },
                         .buffers = part->inline_buffers,
                         .remote = whole->remote };
}

static int batch_add_part(struct qp *qp, struct op *op, struct wr_batch *batch)
{
    struct work *work = work_at(&qp->sends, qp->sends.posted);
    weft_buffer buffer = stage_next_part(qp->domain, op, qp->split_offset);
    bool is_last = qp->split_offset + buffer.length == op->completion.event.length;
    struct op part;
    describe_part(&part, op, buffer);
    part.remote.address += qp->split_offset;
    if (is_last)
        part.completion.event.flags &= op->completion.event.flags;
    int status = batch_add_wr(qp, &part, batch);
    if (status < 0)
        return status;
    *work = (struct work){ op, work->staging, buffer, is_last };
    qp->splitting = !is_last;
    qp->split_offset = is_last ? 0 : qp->split_offset + buffer.length;
    return 0;
}

static int batch_add_next(struct qp *qp, struct wr_batch *batch)
{
    int status = qp->splitting ? 0 : batch_add_wr(qp, qp->next, batch);
    if (status < 0 && can_be_split(qp, qp->next, status))
        qp->splitting = true;
    if (qp->splitting)
        status = batch_add_part(qp, qp->next, batch);
    if (status == 0 && !qp->splitting)
        qp->next = op_next(qp->next);
    return status;
}

/* ---- Posting ---- */

/*
 * A fenced operation is held back in software. IBV_SEND_FENCE would not do, because inline and
 * staged bytes are copied at posting time, before an earlier read has filled the buffer.
 */
static bool waits_at_fence(const struct qp *qp)
{
    return qp->fetches && !qp->splitting && qp->next &&
           qp->next->completion.event.flags & WEFT_FENCE;
}

static bool has_free_slot(const struct qp *qp)
{
    return work_count(&qp->sends) + 1 < qp->adapter->send_depth;
}

static bool can_post(const struct qp *qp)
{
    return qp->next && qp->status == WEFT_OK && !qp->lacks_memory && !waits_at_fence(qp) &&
           has_free_slot(qp);
}

/*
 * Returns false if ibv_post_send() failed. An operation that cannot be posted sets `qp->status`,
 * which stops all later operations.
 */
static bool post_wr_batch(struct qp *qp)
{
    struct wr_batch batch;
    for (batch.count = 0; batch.count < BATCH && can_post(qp);) {
        int status = batch_add_next(qp, &batch);
        if (status == WEFT_E_AGAIN) {
            qp->lacks_memory = true;
        } else if (status < 0) {
            conn_set_op_error(qp->conn, qp->next, status);
            qp_note_failure(qp, status);
        }
    }
    int status = batch.count ? sq_post(qp, batch.wrs, batch.count) : 0;
    if (status < 0)
        qp_note_failure(qp, status);
    return status == 0;
}

/*
 * Closes once the send queue is empty. An adapter acknowledges a received message slightly after it
 * reports the completion. The round trip of a last marker gives those acknowledgements time to
 * leave; otherwise the peer would report delivered sends as failed.
 */
static void close_when_drained(struct qp *qp)
{
    conn_begin_closing(qp->conn);
    if (!qp->last_marker_sent)
        qp->last_marker_sent = sq_post_marker(qp);
    if (!work_count(&qp->sends))
        qp_flush(qp, WEFT_OK, "this side disconnected");
}

/*
 * Whether progress depends on a completion: an operation waits, or the connection's depth is full.
 */
static bool needs_completion(const struct qp *qp)
{
    return qp->next || qp->conn->posted >= qp->conn->depth;
}

void send_advance(struct qp *qp)
{
    if (qp->state != QP_READY)
        return;
    while (can_post(qp)) {
        if (!post_wr_batch(qp)) {
            qp_finish(qp);
            return;
        }
    }
    if (qp->status < 0 || (qp->closing && !qp->next))
        close_when_drained(qp);
    else if (qp->unsignalled && work_count(&qp->sends) == qp->unsignalled && needs_completion(qp))
        sq_post_marker(qp);
}

void send_post(struct conn *conn, struct op *first)
{
    struct qp *qp = conn->channel;
    if (!qp->next)
        qp->next = first;
    send_advance(qp);
}

void send_retry(struct memory_waiter *waiter)
{
    struct qp *qp = CONTAINER_OF(waiter, struct qp, send_waiter);
    qp->lacks_memory = false;
    send_advance(qp);
}

/*
 * True for a WEFT_COPY operation that can be posted now, and whose bytes the core would otherwise
 * have to allocate a copy for.
 */
static bool should_start_in_post(const struct qp *qp, const struct work_request *wr)
{
    return wr->flags & WEFT_COPY && wr->count <= OP_INLINE_BUFFERS &&
           wr->length > (OP_INLINE_BUFFERS - 1) * sizeof(weft_buffer) && wr->length <= MAX_BOUNCE &&
           !(wr->flags & WEFT_FENCE) && !qp->conn->throttle && qp->state == QP_READY &&
           qp->status == WEFT_OK && !qp->next && has_free_slot(qp);
}

static void fill_record(struct op *record, const struct work_request *wr)
{
    weft_event *event = &record->completion.event;
    event->type = (uint16_t)wr->type;
    event->flags = (uint16_t)wr->flags;
    event->length = wr->length;
    event->immediate = wr->immediate;
    record->remote = wr->remote;
    record->names_regions = record->from_pool = false;
    record->count = wr->count;
    for (uint32_t i = 0; i < wr->count; i++)
        record->buffers[i] = i ? wr->rest[i - 1] : wr->first;
}

/* Copies the bytes straight from the caller into the work request or a bounce buffer. */
unsigned send_start(struct conn *conn, const struct work_request *wr, struct op *record)
{
    struct qp *qp = conn->channel;
    struct wr_batch batch;
    uint32_t unsignalled = qp->unsignalled;
    if (!should_start_in_post(qp, wr))
        return 0;
    fill_record(record, wr);
    batch.count = 0;
    if (batch_add_wr(qp, record, &batch) < 0)
        return 0;
    if (sq_post(qp, batch.wrs, 1) == 0)
        return START_SENT | START_NEEDS_DOORBELL;
    /* Undo. The core queues the operation, and send_advance() retries and reports any error. */
    stage_release(qp->adapter, work_at(&qp->sends, --qp->sends.posted)->staging);
    qp->unsignalled = unsignalled;
    return 0;
}

/* ---- Completion ---- */

static int failed_send_status(const struct ibv_wc *completion, const struct op *op)
{
    if (completion->status == IBV_WC_LOC_QP_OP_ERR && op && !op_usable(op))
        return fail_with(WEFT_E_STALE); /* how Soft-RoCE reports a protection error */
    switch (completion->status) {
    case IBV_WC_RETRY_EXC_ERR:
        return FAIL(WEFT_E_PEER_SILENT, SILENT_REASON);
    case IBV_WC_LOC_PROT_ERR:
        return fail_with(WEFT_E_STALE);
    case IBV_WC_REM_INV_REQ_ERR:
    case IBV_WC_REM_OP_ERR:
        return fail_with(op && op->completion.event.type == WEFT_SEND ? WEFT_E_TOO_LONG
                                                                      : WEFT_E_ACCESS);
    case IBV_WC_REM_ACCESS_ERR:
        return fail_with(WEFT_E_ACCESS);
    default:
        return FAIL(WEFT_E_SYSTEM, "the RDMA adapter reports: %s",
                    ibv_wc_status_str(completion->status));
    }
}

static bool copy_back_work(const struct work *work)
{
    struct op part;
    if (!work->part.length)
        return stage_copy_back(work->staging, work->op, work->op->completion.event.length);
    describe_part(&part, work->op, work->part);
    return stage_copy_back(work->staging, &part, work->part.length);
}

/* Returns false if fetched data could not be copied back, because its region has been closed. */
static bool retire_oldest_wr(struct qp *qp)
{
    struct work *work = work_at(&qp->sends, qp->sends.retired);
    struct op *op = work->op;
    if (op && op_brings_bytes_back(op) && !copy_back_work(work))
        return false;
    stage_release(qp->adapter, work->staging);
    qp->sends.retired++;
    qp->advanced |= op != NULL;
    qp->fetches -= op && blocks_fence(op);
    if (work->is_last)
        conn_complete_send(qp->conn, WEFT_OK);
    return true;
}

static void fail_oldest_wr(struct qp *qp, int status)
{
    conn_set_op_error(qp->conn, work_at(&qp->sends, qp->sends.retired)->op, status);
    qp_note_failure(qp, status);
    qp_finish(qp);
}

/* Any completion, even a failed one, implies that all earlier work requests have succeeded. */
void send_complete(struct qp *qp, const struct ibv_wc *completion)
{
    bool succeeded = completion->status == IBV_WC_SUCCESS;
    uint32_t earlier = (work_number(completion->wr_id) - qp->sends.retired) % MAX_SEND_DEPTH;
    qp->slots_taken -= earlier + 1;
    for (uint32_t count = earlier + succeeded; count; count--) {
        if (!retire_oldest_wr(qp)) {
            fail_oldest_wr(qp, fail_with(WEFT_E_STALE));
            return;
        }
    }
    if (succeeded) {
        qp->lacks_memory = false;
        send_advance(qp);
    } else if (completion->status != IBV_WC_WR_FLUSH_ERR) {
        fail_oldest_wr(qp,
                       failed_send_status(completion, work_at(&qp->sends, qp->sends.retired)->op));
    } else {
        /* If this side did not stop the queue pair, its adapter refused a peer's operation. */
        if (qp->state != QP_FLUSHING && qp->status == WEFT_OK) {
            conn_note_failure(qp->conn);
            qp->status = WEFT_E_ACCESS;
        }
        qp_finish(qp);
    }
}
