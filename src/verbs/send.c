/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The send queue. A slot is free only when its own or a later completion has been polled, so that
 * is what is counted: a soft device would take more, and hardware would not. The last slot is kept
 * for a marker.
 */
#include <arpa/inet.h>

#include "base/error.h"
#include "verbs/qp.h"

enum { BATCH = 16 };

struct request_batch {
    struct ibv_send_wr requests[BATCH];
    struct ibv_sge sges[BATCH][MAX_SGES];
    unsigned count;
};

static bool brings_bytes_back(unsigned type)
{
    return type == WEFT_READ || type == WEFT_FETCH_ADD || type == WEFT_COMPARE_SWAP;
}

static bool holds_up_a_fence(const struct op *op)
{
    return brings_bytes_back(op->completion.event.type) || op->completion.event.type == WEFT_FLUSH;
}

/* ---- Describing an operation ---- */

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
    case WEFT_FLUSH: /* a read cannot pass the writes before it */
        return IBV_WR_RDMA_READ;
    default:
        return immediate ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE;
    }
}

static bool is_atomic(const struct ibv_send_wr *request)
{
    return request->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD ||
           request->opcode == IBV_WR_ATOMIC_CMP_AND_SWP;
}

static void describe_target(const struct op *op, struct ibv_send_wr *request)
{
    bool swaps = request->opcode == IBV_WR_ATOMIC_CMP_AND_SWP;
    if (is_atomic(request)) {
        request->wr.atomic.remote_addr = op->remote.address;
        request->wr.atomic.rkey = op->remote.key;
        request->wr.atomic.compare_add = swaps ? op->compare : op->operand;
        request->wr.atomic.swap = op->operand;
    } else {
        request->wr.rdma.remote_addr = op->remote.address;
        request->wr.rdma.rkey = op->remote.key;
    }
}

static int describe_inline(const struct op *op, struct ibv_sge *sges)
{
    int count = 0;
    if (op->completion.event.type == WEFT_ATOMIC_WRITE)
        sges[count++] = (struct ibv_sge){ (uintptr_t)&op->operand, sizeof op->operand, 0 };
    for (const weft_buffer *buffer = op->buffers; buffer < op->buffers + op->count; buffer++)
        if (buffer->length)
            sges[count++] =
                (struct ibv_sge){ (uintptr_t)buffer->data, (uint32_t)buffer->length, 0 };
    return count;
}

/* Returns the number of entries. */
static int describe_buffers(struct qp *qp, struct work *work, struct ibv_send_wr *request)
{
    const struct op *op = work->op;
    const weft_event *event = &op->completion.event;
    bool inbound = brings_bytes_back(event->type);
    if (event->type == WEFT_FLUSH)
        return stage_scratch(qp->domain, &work->staging, request->sg_list);
    if (inbound || event->length > qp->max_inline || op->count > qp->adapter->max_sges)
        return stage(qp->adapter, qp->domain, op, inbound, &work->staging, request->sg_list);
    request->send_flags |= IBV_SEND_INLINE;
    return describe_inline(op, request->sg_list);
}

static int check_possible(const struct qp *qp, const struct op *op,
                          const struct ibv_send_wr *request)
{
    unsigned flags = op->completion.event.flags;
    if (!op_usable(op))
        return fail_with(WEFT_E_STALE);
    if (flags & WEFT_DURABLE && !(flags & WEFT_TARGET_PERSISTENT))
        return FAIL(
            WEFT_E_NOT_DURABLE,
            "an RDMA adapter cannot make the target sync; pass WEFT_TARGET_PERSISTENT if its "
            "memory needs none, or take verbs out of WEFT_TRANSPORT");
    if (is_atomic(request) && qp->adapter->limits.atomic_cap == IBV_ATOMIC_NONE)
        return FAIL(WEFT_E_UNSUPPORTED,
                    "the RDMA adapter has no atomics; take verbs out of WEFT_TRANSPORT");
    return 0;
}

/* Silent operations are signalled often enough to keep the queue and the depth from running out. */
static bool must_signal(const struct qp *qp, const struct work *work)
{
    const weft_event *event = &work->op->completion.event;
    return !(event->flags & WEFT_SILENT) || work->staging.mr ||
           qp->unsignalled >= min_size(qp->adapter->queue_depth, qp->conn->depth) / 2;
}

static int add_request(struct qp *qp, struct request_batch *batch)
{
    struct op *op = qp->next;
    const weft_event *event = &op->completion.event;
    struct work *work = work_at(&qp->sends, qp->sends.posted);
    struct ibv_send_wr *request = &batch->requests[batch->count];
    *work = (struct work){ .op = op };
    *request = (struct ibv_send_wr){ .wr_id = work_id(qp->id, qp->sends.posted, WORK_SEND),
                                     .sg_list = batch->sges[batch->count],
                                     .opcode = opcode_of(event),
                                     .imm_data = htonl(event->immediate) };
    int result = check_possible(qp, op, request);
    if (result == 0)
        result = describe_buffers(qp, work, request);
    if (result < 0)
        return result;
    request->num_sge = result;
    describe_target(op, request);
    bool signalled = must_signal(qp, work);
    request->send_flags |= signalled ? IBV_SEND_SIGNALED : 0;
    qp->unsignalled = signalled ? 0 : qp->unsignalled + 1;
    if (batch->count++)
        request[-1].next = request;
    qp->sends.posted++;
    qp->fetches += holds_up_a_fence(op);
    qp->next = op_next(op);
    return 0;
}

/* ---- Posting ---- */

/* Every request passes here, so that an overrun fails on every device as it would on hardware. */
static int hand_over(struct qp *qp, struct ibv_send_wr *requests, uint32_t count)
{
    struct ibv_send_wr *refused = NULL;
    if (qp->slots_taken + count > qp->adapter->queue_depth)
        return FAIL(WEFT_E_SYSTEM, "verbs would overrun a send queue; this is a bug in Weft");
    int error = ibv_post_send(qp->qp, requests, &refused);
    qp->slots_taken += error ? 0 : count;
    return error ? device_error(error, "post an operation") : 0;
}

bool send_marker(struct qp *qp)
{
    struct ibv_send_wr marker = { .wr_id = work_id(qp->id, qp->sends.posted, WORK_SEND),
                                  .opcode = IBV_WR_RDMA_WRITE,
                                  .send_flags = IBV_SEND_SIGNALED };
    if (work_count(&qp->sends) == qp->adapter->queue_depth || hand_over(qp, &marker, 1) < 0)
        return false;
    *work_at(&qp->sends, qp->sends.posted++) = (struct work){ 0 };
    qp->unsignalled = 0;
    return true;
}

/* The adapter's own fence would not do: inline and staged bytes are copied as they are posted. */
static bool waits_at_fence(const struct qp *qp)
{
    return qp->fetches && qp->next && qp->next->completion.event.flags & WEFT_FENCE;
}

static bool can_post(const struct qp *qp)
{
    return qp->next && qp->status == WEFT_OK && !waits_at_fence(qp) &&
           work_count(&qp->sends) + 1 < qp->adapter->queue_depth;
}

/* False if the adapter refused the batch. An operation that cannot be done stops those after it. */
static bool post_batch(struct qp *qp)
{
    struct request_batch batch;
    for (batch.count = 0; batch.count < BATCH && can_post(qp);) {
        int status = add_request(qp, &batch);
        if (status < 0) {
            conn_blame(qp->conn, qp->next, status);
            qp_note_failure(qp, status);
        }
    }
    int status = batch.count ? hand_over(qp, batch.requests, batch.count) : 0;
    if (status < 0)
        qp_note_failure(qp, status);
    return status == 0;
}

/*
 * An adapter acknowledges a message a little after it reports it. The round trip of a last marker
 * lets those acknowledgements leave, or the peer would take its delivered sends for undone.
 */
static void wind_down(struct qp *qp)
{
    conn_begin_closing(qp->conn);
    if (!qp->last_marker_sent)
        qp->last_marker_sent = send_marker(qp);
    if (!work_count(&qp->sends))
        qp_flush(qp, WEFT_OK, "this side disconnected");
}

/* Whether more can start only after a completion: here, or in a program that waits for room. */
static bool is_held_up(const struct qp *qp)
{
    return qp->next || qp->conn->posted >= qp->conn->depth;
}

void send_advance(struct qp *qp)
{
    if (qp->state != QP_READY)
        return;
    while (can_post(qp)) {
        if (!post_batch(qp)) {
            qp_finish(qp);
            return;
        }
    }
    if (qp->status < 0 || (qp->closing && !qp->next))
        wind_down(qp);
    else if (qp->unsignalled && work_count(&qp->sends) == qp->unsignalled && is_held_up(qp))
        send_marker(qp);
}

void send_post(struct conn *conn, struct op *first)
{
    struct qp *qp = conn->channel;
    if (!qp->next)
        qp->next = first;
    send_advance(qp);
}

/* ---- Completion ---- */

static int status_of(const struct ibv_wc *completion, const struct op *op)
{
    if (completion->status == IBV_WC_LOC_QP_OP_ERR && op && !op_usable(op))
        return fail_with(WEFT_E_STALE); /* Soft-RoCE's word for a protection error */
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

/* False if its buffers were closed before what it fetched could be put there. */
static bool retire_oldest(struct qp *qp)
{
    struct work *work = work_at(&qp->sends, qp->sends.retired);
    struct op *op = work->op;
    if (op && brings_bytes_back(op->completion.event.type) &&
        !stage_copy_back(&work->staging, op, op->completion.event.length))
        return false;
    stage_release(qp->domain, &work->staging);
    qp->sends.retired++;
    qp->advanced |= op != NULL;
    qp->fetches -= op && holds_up_a_fence(op);
    if (op)
        conn_finish_oldest(qp->conn);
    return true;
}

static void fail_oldest(struct qp *qp, int status)
{
    conn_blame(qp->conn, work_at(&qp->sends, qp->sends.retired)->op, status);
    qp_note_failure(qp, status);
    qp_finish(qp);
}

/* Any completion, a failed one too, says that all requests before its own have succeeded. */
void send_complete(struct qp *qp, const struct ibv_wc *completion)
{
    bool succeeded = completion->status == IBV_WC_SUCCESS;
    uint32_t earlier = (work_number(completion->wr_id) - qp->sends.retired) % MAX_QUEUE_DEPTH;
    qp->slots_taken -= earlier + 1;
    for (uint32_t count = earlier + succeeded; count; count--) {
        if (!retire_oldest(qp)) {
            fail_oldest(qp, fail_with(WEFT_E_STALE));
            return;
        }
    }
    if (succeeded) {
        send_advance(qp);
    } else if (completion->status != IBV_WC_WR_FLUSH_ERR) {
        fail_oldest(qp, status_of(completion, work_at(&qp->sends, qp->sends.retired)->op));
    } else {
        if (qp->state != QP_FLUSHING && qp->status == WEFT_OK) { /* the peer's request stopped it */
            conn_note_failure(qp->conn);
            qp->status = WEFT_E_ACCESS;
        }
        qp_finish(qp);
    }
}
