/* SPDX-License-Identifier: BSD-3-Clause */
/* The records of operations, and how they become completions. */
#include "endpoint.h"

#include <stdlib.h>

/* The flags of an operation that its completion shows. */
#define COMPLETION_FLAGS                                                                           \
    (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_SEND | FI_RECV | FI_READ | FI_WRITE |            \
     FI_REMOTE_WRITE | FI_MULTI_RECV | FI_REMOTE_CQ_DATA)

int check_buffers(const struct iovec *iov, size_t count, uint64_t flags)
{
    if (count > IOV_LIMIT)
        return fail(-FI_EINVAL, "%zu buffers are too many; iov_limit is %d", count, IOV_LIMIT);
    if (flags & FI_INJECT && iov_length(iov, count) > INJECT_SIZE)
        return fail(-FI_EMSGSIZE, "the data are too long to inject; inject_size is %d",
                    INJECT_SIZE);
    return 0;
}

struct op *op_new(struct endpoint *endpoint, const struct iovec *iov, size_t count, void *context,
                  uint64_t flags)
{
    struct op *op = endpoint->spare_ops;

    if (op)
        endpoint->spare_ops = op->parent;
    else if (!(op = malloc(sizeof *op)))
        return NULL;
    op->pending.finish = op_finish;
    op->endpoint = endpoint;
    op->context = context;
    op->flags = flags;
    op->iov[0] = (struct iovec){ 0 };
    op->iov_count = count;
    op->capacity = 0;
    for (size_t i = 0; i < count; i++) {
        op->iov[i] = iov[i];
        op->capacity += iov[i].iov_len;
    }
    op->length = 0;
    op->header = (struct header){ 0 };
    op->parent = NULL;
    return op;
}

void op_free(struct op *op)
{
    op->parent = op->endpoint->spare_ops;
    op->endpoint->spare_ops = op;
}

static struct counter *counter_for(const struct endpoint *endpoint, uint64_t flags)
{
    if (flags & (FI_SEND | FI_RECV))
        return endpoint->counters[flags & FI_SEND ? COUNTER_SEND : COUNTER_RECV];
    if (flags & (FI_READ | FI_WRITE))
        return endpoint->counters[flags & FI_READ ? COUNTER_READ : COUNTER_WRITE];
    return NULL;
}

void report_completion(struct endpoint *endpoint, struct completion *completion)
{
    uint64_t flags = completion->entry.flags;
    bool is_inbound = flags & (FI_RECV | FI_REMOTE_WRITE);
    struct cq *cq = is_inbound ? endpoint->rx.cq : endpoint->tx.cq;
    struct counter *counter = counter_for(endpoint, flags);

    if (counter && !(flags & FI_PEEK))
        counter_count(counter, completion->error);
    if (!cq || !(completion->error || flags & (FI_COMPLETION | FI_MULTI_RECV)))
        return;
    completion->entry.flags &= COMPLETION_FLAGS & (is_inbound ? ~UINT64_C(0) : ~FI_REMOTE_CQ_DATA);
    cq_push(cq, completion);
}

/* The last completion in a multi-receive buffer gives the buffer back to the program. */
static uint64_t release_parent(struct op *parent)
{
    if (!parent || --parent->references)
        return 0;
    op_free(parent);
    return FI_MULTI_RECV;
}

void op_complete(struct op *op, int error)
{
    struct completion completion = {
        .entry = { .op_context = op->context,
                   .flags = op->flags | release_parent(op->parent),
                   .len = op->length,
                   .buf = op->flags & FI_RECV ? op->iov[0].iov_base : NULL,
                   .data = op->header.data,
                   .tag = op->header.tag },
        .error = error,
    };

    if (op->header.flags & HEADER_HAS_DATA)
        completion.entry.flags |= FI_REMOTE_CQ_DATA;
    if (!error && op->length > op->capacity && !(op->flags & (FI_PEEK | FI_DISCARD))) {
        completion.entry.len = op->capacity;
        completion.overflow = op->length - op->capacity;
        completion.error = -FI_ETRUNC;
    }
    report_completion(op->endpoint, &completion);
    op_free(op);
}

/* Flattened, since every receive and send with an event ends here. */
FLATTEN void op_finish(struct pending *pending, UNUSED struct peer *peer, int error)
{
    op_complete(OWNER_OF(pending, struct op, pending), error);
}

void op_complete_all(struct op_list *list, int error)
{
    for (struct op *op; (op = TAILQ_FIRST(list));) {
        TAILQ_REMOVE(list, op, member);
        op_complete(op, error);
    }
}

uint32_t op_buffers(const struct op *op, size_t length, weft_buffer *buffers)
{
    uint32_t count = 0;

    for (size_t i = 0; i < op->iov_count && length; i++) {
        size_t part = min_size(length, op->iov[i].iov_len);
        buffers[count++] = (weft_buffer){ .data = op->iov[i].iov_base, .length = part };
        length -= part;
    }
    return count;
}

struct op *op_find_awaiting(const struct peer *peer, uint64_t id, uint64_t flags)
{
    struct op *op = TAILQ_FIRST(&peer->awaiting);

    while (op && !(op->id == id && op->flags & flags))
        op = TAILQ_NEXT(op, member);
    return op;
}
