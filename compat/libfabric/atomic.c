/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Atomics. Each is a message that the target's handler computes under the fabric's lock, and
 * answers with a result. Weft's own atomics have only one datatype and two operations.
 *
 * ATOMICS_IN_FLIGHT bounds the results that wait at the target. The initiator keeps to the limit,
 * so that the target need not stall the lane, which on a connected endpoint carries results too.
 */
#include "endpoint.h"

#include <stdlib.h>

/* Which of libfabric's three families of calls: 0, FI_FETCH_ATOMIC or FI_COMPARE_ATOMIC. */
#define FAMILY (FI_FETCH_ATOMIC | FI_COMPARE_ATOMIC)

static bool op_compares(unsigned op)
{
    return op >= FI_CSWAP;
}

/* The bytes that follow the control of an atomic that covers `length` bytes. */
static size_t argument_length(unsigned op, size_t length)
{
    return op == FI_ATOMIC_READ ? 0 : op_compares(op) ? 2 * length : length;
}

/* 0 unless the family of calls offers this operation on this type. */
static size_t element_size(enum fi_datatype datatype, enum fi_op op, uint64_t family)
{
    if (op_compares(op) != (family == FI_COMPARE_ATOMIC) || (op == FI_ATOMIC_READ && !family))
        return 0;
    return arithmetic_size(datatype, op);
}

/* ---- The target ---- */

struct incoming_atomic {
    struct pending pending;
    struct control control;
    char arguments[];
};

/* The result has left this process, or will never be sent. */
static void end_incoming_atomic(UNUSED struct pending *pending, struct peer *peer, UNUSED int error)
{
    peer->atomics_to_answer--;
    match_resume(peer->endpoint);
}

static void send_result(struct peer *peer, void *result, size_t length)
{
    static struct pending result_sent = { end_incoming_atomic };

    lane_force(reply_lane(peer), &(weft_op){ .type = WEFT_SEND,
                                             .flags = WEFT_COPY,
                                             .id = (uintptr_t)&result_sent,
                                             .buffers = &(weft_buffer){ result, length },
                                             .count = 1 });
}

static void execute_atomic(struct peer *peer, const struct control *atomic, const char *arguments)
{
    const struct header *header = &atomic->header;
    size_t length = atomic->length, fetched = header->flags & HEADER_FETCHES ? length : 0;
    uint64_t access =
        (fetched ? FI_REMOTE_READ : 0) | (header->op == FI_ATOMIC_READ ? 0 : FI_REMOTE_WRITE);
    char *target = (char *)(uintptr_t)atomic->address; /* NOLINT(performance-no-int-to-ptr) */
    struct {
        struct control control;
        char old_values[ATOMIC_SIZE];
    } result;

    result.control = (struct control){ .header.kind = KIND_RESULT, .id = atomic->id };
    if (!length ||
        mr_allows(peer->endpoint->domain, atomic->key, atomic->address, length, access)) {
        copy_bytes(result.old_values, target, fetched);
        arithmetic_apply(header->datatype, header->op, target, arguments,
                         op_compares(header->op) ? arguments + length : arguments,
                         length / arithmetic_size(header->datatype, header->op));
    } else {
        result.control.header.data = FI_EACCES;
        fetched = 0;
    }
    send_result(peer, &result, sizeof result.control + fetched);
}

static void finish_incoming_atomic(struct pending *pending, struct peer *peer, int error)
{
    struct incoming_atomic *atomic = OWNER_OF(pending, struct incoming_atomic, pending);

    if (error)
        end_incoming_atomic(pending, peer, error);
    else
        execute_atomic(peer, &atomic->control, atomic->arguments);
    free(atomic);
}

int place_atomic(struct peer *peer, weft_placement *placement)
{
    const struct control *control = placement->head;
    size_t size = arithmetic_size(control->header.datatype, control->header.op);
    size_t arguments = placement->length - sizeof *control;

    if (!size || control->length > ATOMIC_SIZE || control->length % size ||
        arguments != argument_length(control->header.op, control->length))
        return WEFT_E_PROTOCOL;
    if (peer->atomics_to_answer == ATOMICS_IN_FLIGHT)
        return place_later(peer->endpoint);
    struct incoming_atomic *atomic = malloc(sizeof *atomic + arguments);
    if (!atomic)
        return WEFT_E_NO_MEMORY;
    peer->atomics_to_answer++;
    atomic->pending.finish = finish_incoming_atomic;
    placement->buffers[0] = (weft_buffer){ .data = &atomic->control, .length = sizeof *control };
    placement->buffers[1] = (weft_buffer){ .data = atomic->arguments, .length = arguments };
    placement->id = (uintptr_t)&atomic->pending;
    return 2;
}

/* ---- The initiator ---- */

static void finish_refused_atomic(struct pending *pending, struct peer *peer, int error)
{
    op_finish(pending, peer, error ? error : -FI_EACCES);
}

int place_result(struct peer *peer, weft_placement *placement)
{
    const struct control *result = placement->head;
    struct op *op = op_find_awaiting(peer, result->id, FI_ATOMIC);

    if (!op || placement->length - sizeof *result != (result->header.data ? 0 : op->capacity))
        return WEFT_E_PROTOCOL;
    TAILQ_REMOVE(&peer->awaiting, op, member);
    peer->atomics_in_flight--;
    if (result->header.data)
        op->pending.finish = finish_refused_atomic;
    return place_in_op(op, sizeof *result, placement);
}

/* One of a call's three arrays of elements. */
struct elements {
    const struct fi_ioc *ioc;
    size_t count;
};

struct atomic_call {
    struct elements operands, compares, results;
    fi_addr_t peer;
    uint64_t address, key;
    enum fi_datatype datatype;
    enum fi_op op;
    void *context;
};

/* SIZE_MAX if the array has too many buffers or bytes. */
static size_t elements_length(struct elements elements, size_t size)
{
    size_t length = 0;

    if (elements.count > IOV_LIMIT)
        return SIZE_MAX;
    for (size_t i = 0; i < elements.count; i++)
        length += min_size(elements.ioc[i].count, ATOMIC_SIZE + 1) * size;
    return length <= ATOMIC_SIZE ? length : SIZE_MAX;
}

static char *gather_elements(char *to, struct elements elements, size_t size)
{
    for (size_t i = 0; i < elements.count; i++) {
        copy_bytes(to, elements.ioc[i].addr, elements.ioc[i].count * size);
        to += elements.ioc[i].count * size;
    }
    return to;
}

static int start_atomic(struct peer *peer, const struct atomic_call *call, size_t size,
                        size_t length, uint64_t flags)
{
    struct iovec results[IOV_LIMIT];
    struct {
        struct control control;
        char arguments[2 * ATOMIC_SIZE];
    } packet;

    if (peer->atomics_in_flight == ATOMICS_IN_FLIGHT)
        return -FI_EAGAIN;
    packet.control = (struct control){ .header = { .kind = KIND_ATOMIC,
                                                   .flags = flags & FAMILY ? HEADER_FETCHES : 0,
                                                   .datatype = (uint8_t)call->datatype,
                                                   .op = (uint8_t)call->op },
                                       .length = length,
                                       .address = call->address,
                                       .key = call->key };
    if (call->op != FI_ATOMIC_READ)
        gather_elements(gather_elements(packet.arguments, call->operands, size), call->compares,
                        size);
    for (size_t i = 0; i < call->results.count; i++)
        results[i] = (struct iovec){ call->results.ioc[i].addr, call->results.ioc[i].count * size };

    struct op *op =
        op_new(peer->endpoint, results, call->results.count, call->context,
               (flags & FI_COMPLETION) | FI_ATOMIC | (flags & FAMILY ? FI_READ : FI_WRITE));
    if (!op)
        return -FI_ENOMEM;
    int error = lane_post_question(peer, op, &packet.control,
                                   sizeof packet.control + argument_length(call->op, length));
    if (error)
        op_free(op);
    else
        peer->atomics_in_flight++;
    return error;
}

/* `flags` has the family too. */
static ssize_t post_atomic(struct fid_ep *api, const struct atomic_call *call, uint64_t flags)
{
    struct endpoint *endpoint = endpoint_of(api);
    struct peer *peer;
    size_t size = element_size(call->datatype, call->op, flags & FAMILY);
    size_t length =
        elements_length(call->op == FI_ATOMIC_READ ? call->results : call->operands, size);

    if (flags & REFUSED_TX_FLAGS)
        return refuse_tx_flags();
    if (!size)
        return fail(-FI_EOPNOTSUPP, "no such atomic for this type and call; ask fi_query_atomic()");
    if (flags & FI_REMOTE_CQ_DATA)
        return fail(-FI_EBADFLAGS, "an atomic cannot carry remote data");
    if (length == SIZE_MAX)
        return fail(-FI_EMSGSIZE, "an atomic takes up to %d bytes in up to %d buffers", ATOMIC_SIZE,
                    IOV_LIMIT);
    if ((flags & FAMILY && elements_length(call->results, size) != length) ||
        (flags & FI_COMPARE_ATOMIC && elements_length(call->compares, size) != length))
        return fail(-FI_EINVAL, "the arrays of an atomic must have equally many elements");
    fabric_lock(endpoint->fabric);
    int error = peer_resolve(endpoint, call->peer, &peer);
    return endpoint_leave(endpoint, error ? error : start_atomic(peer, call, size, length, flags));
}

static ssize_t post_atomic_msg(struct fid_ep *api, const struct fi_msg_atomic *msg,
                               struct elements compares, struct elements results, uint64_t flags)
{
    if (msg->rma_iov_count != 1)
        return fail(-FI_EINVAL, "an atomic names one remote range; see rma_iov_limit");
    const struct atomic_call call = {
        { msg->msg_iov, msg->iov_count },
        compares,
        results,
        msg->addr,
        msg->rma_iov->addr,
        msg->rma_iov->key,
        msg->datatype,
        msg->op,
        msg->context,
    };
    return post_atomic(api, &call, flags);
}

/* ---- libfabric's calls ---- */

#define ONE_IOC(data, count) (&(struct fi_ioc){ (void *)(data), (count) })
#define NO_ELEMENTS ((struct elements){ 0 })

static ssize_t atomic_writev(struct fid_ep *api, const struct fi_ioc *ioc, UNUSED void **desc,
                             size_t count, fi_addr_t peer, uint64_t address, uint64_t key,
                             enum fi_datatype datatype, enum fi_op op, void *context)
{
    const struct atomic_call call = { { ioc, count }, { 0 }, { 0 },  peer, address, key,
                                      datatype,       op,    context };

    return post_atomic(api, &call, tx_defaults(api));
}

static ssize_t atomic_write(struct fid_ep *api, const void *operands, size_t count, void *desc,
                            fi_addr_t peer, uint64_t address, uint64_t key,
                            enum fi_datatype datatype, enum fi_op op, void *context)
{
    return atomic_writev(api, ONE_IOC(operands, count), &desc, 1, peer, address, key, datatype, op,
                         context);
}

static ssize_t atomic_writemsg(struct fid_ep *api, const struct fi_msg_atomic *msg, uint64_t flags)
{
    return post_atomic_msg(api, msg, NO_ELEMENTS, NO_ELEMENTS, tx_flags(api, flags));
}

static ssize_t atomic_inject(struct fid_ep *api, const void *operands, size_t count, fi_addr_t peer,
                             uint64_t address, uint64_t key, enum fi_datatype datatype,
                             enum fi_op op)
{
    const struct atomic_call call = {
        { ONE_IOC(operands, count), 1 }, { 0 }, { 0 }, peer, address, key, datatype, op,
    };

    return post_atomic(api, &call, 0);
}

static ssize_t atomic_readwritev(struct fid_ep *api, const struct fi_ioc *ioc, UNUSED void **desc,
                                 size_t count, struct fi_ioc *results, UNUSED void **result_desc,
                                 size_t result_count, fi_addr_t peer, uint64_t address,
                                 uint64_t key, enum fi_datatype datatype, enum fi_op op,
                                 void *context)
{
    const struct atomic_call call = {
        { ioc, count }, { 0 }, { results, result_count }, peer, address, key, datatype, op, context,
    };

    return post_atomic(api, &call, FI_FETCH_ATOMIC | tx_defaults(api));
}

static ssize_t atomic_readwrite(struct fid_ep *api, const void *operands, size_t count, void *desc,
                                void *results, void *result_desc, fi_addr_t peer, uint64_t address,
                                uint64_t key, enum fi_datatype datatype, enum fi_op op,
                                void *context)
{
    return atomic_readwritev(api, ONE_IOC(operands, count), &desc, 1, ONE_IOC(results, count),
                             &result_desc, 1, peer, address, key, datatype, op, context);
}

static ssize_t atomic_readwritemsg(struct fid_ep *api, const struct fi_msg_atomic *msg,
                                   struct fi_ioc *results, UNUSED void **result_desc,
                                   size_t result_count, uint64_t flags)
{
    return post_atomic_msg(api, msg, NO_ELEMENTS, (struct elements){ results, result_count },
                           FI_FETCH_ATOMIC | tx_flags(api, flags));
}

static ssize_t atomic_compwritev(struct fid_ep *api, const struct fi_ioc *ioc, UNUSED void **desc,
                                 size_t count, const struct fi_ioc *compares,
                                 UNUSED void **compare_desc, size_t compare_count,
                                 struct fi_ioc *results, UNUSED void **result_desc,
                                 size_t result_count, fi_addr_t peer, uint64_t address,
                                 uint64_t key, enum fi_datatype datatype, enum fi_op op,
                                 void *context)
{
    const struct atomic_call call = {
        { ioc, count },
        { compares, compare_count },
        { results, result_count },
        peer,
        address,
        key,
        datatype,
        op,
        context,
    };

    return post_atomic(api, &call, FI_COMPARE_ATOMIC | tx_defaults(api));
}

static ssize_t atomic_compwrite(struct fid_ep *api, const void *operands, size_t count, void *desc,
                                const void *compares, void *compare_desc, void *results,
                                void *result_desc, fi_addr_t peer, uint64_t address, uint64_t key,
                                enum fi_datatype datatype, enum fi_op op, void *context)
{
    return atomic_compwritev(api, ONE_IOC(operands, count), &desc, 1, ONE_IOC(compares, count),
                             &compare_desc, 1, ONE_IOC(results, count), &result_desc, 1, peer,
                             address, key, datatype, op, context);
}

static ssize_t atomic_compwritemsg(struct fid_ep *api, const struct fi_msg_atomic *msg,
                                   const struct fi_ioc *compares, UNUSED void **compare_desc,
                                   size_t compare_count, struct fi_ioc *results,
                                   UNUSED void **result_desc, size_t result_count, uint64_t flags)
{
    return post_atomic_msg(api, msg, (struct elements){ compares, compare_count },
                           (struct elements){ results, result_count },
                           FI_COMPARE_ATOMIC | tx_flags(api, flags));
}

static int report_valid(enum fi_datatype datatype, enum fi_op op, uint64_t family, size_t *count)
{
    size_t size = element_size(datatype, op, family);

    if (!size)
        return -FI_EOPNOTSUPP;
    *count = ATOMIC_SIZE / size;
    return 0;
}

static int atomic_writevalid(UNUSED struct fid_ep *api, enum fi_datatype datatype, enum fi_op op,
                             size_t *count)
{
    return report_valid(datatype, op, 0, count);
}

static int atomic_readwritevalid(UNUSED struct fid_ep *api, enum fi_datatype datatype,
                                 enum fi_op op, size_t *count)
{
    return report_valid(datatype, op, FI_FETCH_ATOMIC, count);
}

static int atomic_compwritevalid(UNUSED struct fid_ep *api, enum fi_datatype datatype,
                                 enum fi_op op, size_t *count)
{
    return report_valid(datatype, op, FI_COMPARE_ATOMIC, count);
}

int atomic_query(UNUSED struct fid_domain *api, enum fi_datatype datatype, enum fi_op op,
                 struct fi_atomic_attr *attr, uint64_t flags)
{
    if (flags & FI_TAGGED)
        return -FI_EOPNOTSUPP;
    if (flags & ~FAMILY || flags == FAMILY)
        return -FI_EBADFLAGS;
    attr->size = element_size(datatype, op, flags);
    return report_valid(datatype, op, flags, &attr->count);
}

struct fi_ops_atomic atomic_ops = {
    .size = sizeof atomic_ops,
    .write = atomic_write,
    .writev = atomic_writev,
    .writemsg = atomic_writemsg,
    .inject = atomic_inject,
    .readwrite = atomic_readwrite,
    .readwritev = atomic_readwritev,
    .readwritemsg = atomic_readwritemsg,
    .compwrite = atomic_compwrite,
    .compwritev = atomic_compwritev,
    .compwritemsg = atomic_compwritemsg,
    .writevalid = atomic_writevalid,
    .readwritevalid = atomic_readwritevalid,
    .compwritevalid = atomic_compwritevalid,
};
