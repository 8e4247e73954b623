/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The send queue. A slot is free only when its own or a later completion has been polled, so that
 * is what is counted: a soft device would take more, and hardware would not. The last slot is kept
 * for a marker.
 */
#include <arpa/inet.h>

#include "base/error.h"
#include "verbs/qp.h"

enum {
    BATCH = 16,
    MAX_UNSIGNALLED_STAGING = 8 * KIB,
};

struct request_batch {
    struct ibv_send_wr requests[BATCH];
    struct ibv_sge sges[BATCH][MAX_SGES];
    uint8_t gathered[BATCH][MAX_INLINE];
    unsigned count;
};

static bool holds_up_a_fence(const struct op *op)
{
    return op_brings_bytes_back(op) || op->completion.event.type == WEFT_FLUSH;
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

/* Always in one entry: Intel's driver of rdma-core 43 and before drops all others. */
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

/* Returns the number of entries. */
static int describe_buffers(struct qp *qp, struct work *work, struct request_batch *batch)
{
    struct ibv_send_wr *request = &batch->requests[batch->count];
    if (!goes_inline(qp, work->op))
        return stage(qp->domain, work->op, work_count(&qp->sends) ? NULL : &qp->send_waiter,
                     &work->staging, request->sg_list);
    request->send_flags |= IBV_SEND_INLINE;
    *request->sg_list = describe_inline(work->op, batch->gathered[batch->count]);
    return 1;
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
    const struct staging *staging = work->staging;
    bool holds_much = staging && staging->size > MAX_UNSIGNALLED_STAGING &&
                      staging->budget == &qp->adapter->budgets[FOR_SENDS];
    return !(event->flags & WEFT_SILENT) || holds_much ||
           qp->unsignalled >= min_size(qp->adapter->send_depth, qp->conn->depth) / 2;
}

static int add_request(struct qp *qp, struct op *op, struct request_batch *batch)
{
    const weft_event *event = &op->completion.event;
    struct work *work = work_at(&qp->sends, qp->sends.posted);
    struct ibv_send_wr *request = &batch->requests[batch->count];
    *work = (struct work){ .op = op, .is_last = true };
    *request = (struct ibv_send_wr){ .wr_id = work_id(qp->id, qp->sends.posted, WORK_SEND),
                                     .sg_list = batch->sges[batch->count],
                                     .opcode = opcode_of(event),
                                     .imm_data = htonl(event->immediate) };
    int result = check_possible(qp, op, request);
    if (result == 0)
        result = describe_buffers(qp, work, batch);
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
    return 0;
}

/* ---- Operations that are too long for the device, or to be locked at once ---- */

/* A message is one request, and the peer learns the length of a write with an immediate from it. */
static bool can_be_split(const struct qp *qp, const struct op *op, int failure)
{
    const weft_event *event = &op->completion.event;
    return (event->type == WEFT_READ || event->type == WEFT_WRITE) &&
           !(event->flags & WEFT_IMMEDIATE) &&
           (failure == WEFT_E_LIMIT || event->length > qp->adapter->max_message);
}

/* Makes `part` a silent operation of the type of `whole`, on one buffer. */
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

static int add_part(struct qp *qp, struct op *op, struct request_batch *batch)
{
    struct work *work = work_at(&qp->sends, qp->sends.posted);
    weft_buffer buffer = stage_next_part(qp->domain, op, qp->split_at);
    bool is_last = qp->split_at + buffer.length == op->completion.event.length;
    struct op part;
    describe_part(&part, op, buffer);
    part.remote.address += qp->split_at;
    if (is_last)
        part.completion.event.flags &= op->completion.event.flags;
    int status = add_request(qp, &part, batch);
    if (status < 0)
        return status;
    *work = (struct work){ op, work->staging, buffer, is_last };
    qp->splits = !is_last;
    qp->split_at = is_last ? 0 : qp->split_at + buffer.length;
    return 0;
}

static int add_next(struct qp *qp, struct request_batch *batch)
{
    int status = qp->splits ? 0 : add_request(qp, qp->next, batch);
    if (status < 0 && can_be_split(qp, qp->next, status))
        qp->splits = true;
    if (qp->splits)
        status = add_part(qp, qp->next, batch);
    if (status == 0 && !qp->splits)
        qp->next = op_next(qp->next);
    return status;
}

/* ---- Posting ---- */

/* Every request passes here, so that an overrun fails on every device as it would on hardware. */
static int submit(struct qp *qp, struct ibv_send_wr *requests, uint32_t count)
{
    struct ibv_send_wr *refused = NULL;
    if (qp->slots_taken + count > qp->adapter->send_depth)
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
    if (work_count(&qp->sends) == qp->adapter->send_depth || submit(qp, &marker, 1) < 0)
        return false;
    *work_at(&qp->sends, qp->sends.posted++) = (struct work){ 0 };
    qp->unsignalled = 0;
    return true;
}

/* The adapter's own fence would not do: inline and staged bytes are copied as they are posted. */
static bool waits_at_fence(const struct qp *qp)
{
    return qp->fetches && !qp->splits && qp->next && qp->next->completion.event.flags & WEFT_FENCE;
}

static bool has_room(const struct qp *qp)
{
    return work_count(&qp->sends) + 1 < qp->adapter->send_depth;
}

static bool can_post(const struct qp *qp)
{
    return qp->next && qp->status == WEFT_OK && !qp->lacks_memory && !waits_at_fence(qp) &&
           has_room(qp);
}

/* False if the adapter refused the batch. An operation that cannot be done stops those after it. */
static bool post_batch(struct qp *qp)
{
    struct request_batch batch;
    for (batch.count = 0; batch.count < BATCH && can_post(qp);) {
        int status = add_next(qp, &batch);
        if (status == WEFT_E_AGAIN) {
            qp->lacks_memory = true;
        } else if (status < 0) {
            conn_set_op_error(qp->conn, qp->next, status);
            qp_note_failure(qp, status);
        }
    }
    int status = batch.count ? submit(qp, batch.requests, batch.count) : 0;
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

void send_retry(struct memory_waiter *waiter)
{
    struct qp *qp = CONTAINER_OF(waiter, struct qp, send_waiter);
    qp->lacks_memory = false;
    send_advance(qp);
}

/* Whether it is a copy that the core would have to allocate for, and that can be posted now. */
static bool is_worth_starting(const struct qp *qp, const struct work_request *request)
{
    return request->flags & WEFT_COPY && request->count <= OP_INLINE_BUFFERS &&
           request->length > (OP_INLINE_BUFFERS - 1) * sizeof(weft_buffer) &&
           request->length <= MAX_BOUNCE && !(request->flags & WEFT_FENCE) && !qp->conn->throttle &&
           qp->state == QP_READY && qp->status == WEFT_OK && !qp->next && has_room(qp);
}

static void fill_record(struct op *record, const struct work_request *request)
{
    weft_event *event = &record->completion.event;
    event->type = (uint16_t)request->type;
    event->flags = (uint16_t)request->flags;
    event->length = request->length;
    event->immediate = request->immediate;
    record->remote = request->remote;
    record->names_regions = record->from_pool = false;
    record->count = request->count;
    for (uint32_t i = 0; i < request->count; i++)
        record->buffers[i] = i ? request->rest[i - 1] : request->first;
}

/* The bytes go straight from the caller into the request, or into a bounce buffer. */
unsigned send_start(struct conn *conn, const struct work_request *request, struct op *record)
{
    struct qp *qp = conn->channel;
    struct request_batch batch;
    uint32_t unsignalled = qp->unsignalled;
    if (!is_worth_starting(qp, request))
        return 0;
    fill_record(record, request);
    batch.count = 0;
    if (add_request(qp, record, &batch) < 0)
        return 0;
    if (submit(qp, batch.requests, 1) == 0)
        return START_SENT | START_NEEDS_DOORBELL;
    /* It fails again in its turn, where the failure can be reported. */
    stage_release(qp->adapter, work_at(&qp->sends, --qp->sends.posted)->staging);
    qp->unsignalled = unsignalled;
    return 0;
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

static bool copy_back(const struct work *work)
{
    struct op part;
    if (!work->part.length)
        return stage_copy_back(work->staging, work->op, work->op->completion.event.length);
    describe_part(&part, work->op, work->part);
    return stage_copy_back(work->staging, &part, work->part.length);
}

/* False if its buffers were closed before what it fetched could be put there. */
static bool retire_oldest(struct qp *qp)
{
    struct work *work = work_at(&qp->sends, qp->sends.retired);
    struct op *op = work->op;
    if (op && op_brings_bytes_back(op) && !copy_back(work))
        return false;
    stage_release(qp->adapter, work->staging);
    qp->sends.retired++;
    qp->advanced |= op != NULL;
    qp->fetches -= op && holds_up_a_fence(op);
    if (work->is_last)
        conn_complete_send(qp->conn, WEFT_OK);
    return true;
}

static void fail_oldest(struct qp *qp, int status)
{
    conn_set_op_error(qp->conn, work_at(&qp->sends, qp->sends.retired)->op, status);
    qp_note_failure(qp, status);
    qp_finish(qp);
}

/* Any completion, a failed one too, says that all requests before its own have succeeded. */
void send_complete(struct qp *qp, const struct ibv_wc *completion)
{
    bool succeeded = completion->status == IBV_WC_SUCCESS;
    uint32_t earlier = (work_number(completion->wr_id) - qp->sends.retired) % MAX_SEND_DEPTH;
    qp->slots_taken -= earlier + 1;
    for (uint32_t count = earlier + succeeded; count; count--) {
        if (!retire_oldest(qp)) {
            fail_oldest(qp, fail_with(WEFT_E_STALE));
            return;
        }
    }
    if (succeeded) {
        qp->lacks_memory = false;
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
