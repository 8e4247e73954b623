/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Reads and writes, which are Weft's own. Remote data follow their write as a message, because a
 * write with an immediate cannot fail without ending the connection.
 */
#include "endpoint.h"

static void announce_write(struct peer *peer, const struct fi_msg_rma *msg, size_t length)
{
    const struct control written = {
        .header = { .kind = KIND_WRITTEN, .flags = HEADER_HAS_DATA, .data = (uint32_t)msg->data },
        .length = length,
        .address = msg->rma_iov->addr,
        .key = msg->rma_iov->key,
    };

    lane_force_copy(&peer->ordered, &written, sizeof written);
}

int place_written(struct peer *peer, weft_placement *placement)
{
    const struct control *written = placement->head;
    struct endpoint *endpoint = peer->endpoint;

    /* Weft has refused the write for the same reason, and the initiator gets the error. */
    if (written->length && !mr_allows(endpoint->domain, written->key, written->address,
                                      written->length, FI_REMOTE_WRITE))
        return place_nowhere(placement, NULL);
    if (endpoint->rx.cq && cq_holds_back(endpoint->rx.cq, &endpoint->cq_waiter))
        return WEFT_E_AGAIN;
    struct op *op = op_new(endpoint, NULL, 0, NULL, FI_RMA | FI_REMOTE_WRITE | FI_COMPLETION);
    if (!op)
        return WEFT_E_NO_MEMORY;
    op->header = written->header;
    op->length = op->capacity = written->length;
    return place_nowhere(placement, &op->pending);
}

static int start_rma(struct peer *peer, const struct fi_msg_rma *msg, uint64_t flags)
{
    struct op *op = op_new(peer->endpoint, msg->msg_iov, msg->iov_count, msg->context, flags);
    weft_buffer buffers[IOV_LIMIT];

    if (!op)
        return -FI_ENOMEM;
    size_t length = op->length = op->capacity;
    if (length && msg->rma_iov->key > UINT32_MAX) {
        op_complete(op, -FI_EACCES);
        return 0;
    }
    const weft_op access = {
        .type = flags & FI_READ ? WEFT_READ : WEFT_WRITE,
        .flags = WEFT_MAY_FAIL | (flags & FI_INJECT ? WEFT_COPY : 0),
        .id = (uintptr_t)&op->pending,
        .buffers = buffers,
        .count = op_buffers(op, length, buffers),
        .remote = { .address = msg->rma_iov->addr, .key = (uint32_t)msg->rma_iov->key },
    };
    int error = lane_post(peer, &access);
    if (error)
        op_free(op);
    else if (flags & FI_REMOTE_CQ_DATA)
        announce_write(peer, msg, length);
    return error;
}

/* `flags` has FI_READ or FI_WRITE. */
static ssize_t post_rma(struct fid_ep *api, const struct fi_msg_rma *msg, uint64_t flags)
{
    struct endpoint *endpoint = endpoint_of(api);
    struct peer *peer;

    if (flags & REFUSED_TX_FLAGS)
        return refuse_tx_flags();
    if (flags & FI_READ)
        flags &= ~(FI_INJECT | FI_REMOTE_CQ_DATA);
    int error = check_buffers(msg->msg_iov, msg->iov_count, flags);
    if (error)
        return error;
    if (msg->rma_iov_count != 1 || msg->rma_iov->len < iov_length(msg->msg_iov, msg->iov_count))
        return fail(-FI_EINVAL, "name one remote range that is as long as the local buffers");
    fabric_lock(endpoint->fabric);
    error = peer_resolve(endpoint, msg->addr, &peer);
    return endpoint_leave(endpoint, error ? error : start_rma(peer, msg, flags | FI_RMA));
}

static ssize_t post_rma_vector(struct fid_ep *api, const struct iovec *iov, size_t count,
                               fi_addr_t peer, uint64_t address, uint64_t key, uint64_t data,
                               void *context, uint64_t flags)
{
    const struct fi_rma_iov remote = { address, SIZE_MAX, key };
    const struct fi_msg_rma msg = { iov, NULL, count, peer, &remote, 1, context, data };

    return post_rma(api, &msg, flags);
}

static ssize_t rma_readv(struct fid_ep *api, const struct iovec *iov, UNUSED void **desc,
                         size_t count, fi_addr_t peer, uint64_t address, uint64_t key,
                         void *context)
{
    return post_rma_vector(api, iov, count, peer, address, key, 0, context,
                           FI_READ | tx_defaults(api));
}

static ssize_t rma_read(struct fid_ep *api, void *buffer, size_t length, void *desc, fi_addr_t peer,
                        uint64_t address, uint64_t key, void *context)
{
    return rma_readv(api, ONE_IOV(buffer, length), &desc, 1, peer, address, key, context);
}

static ssize_t rma_readmsg(struct fid_ep *api, const struct fi_msg_rma *msg, uint64_t flags)
{
    return post_rma(api, msg, FI_READ | tx_flags(api, flags));
}

static ssize_t rma_writev(struct fid_ep *api, const struct iovec *iov, UNUSED void **desc,
                          size_t count, fi_addr_t peer, uint64_t address, uint64_t key,
                          void *context)
{
    return post_rma_vector(api, iov, count, peer, address, key, 0, context,
                           FI_WRITE | tx_defaults(api));
}

static ssize_t rma_write(struct fid_ep *api, const void *buffer, size_t length, void *desc,
                         fi_addr_t peer, uint64_t address, uint64_t key, void *context)
{
    return rma_writev(api, ONE_IOV(buffer, length), &desc, 1, peer, address, key, context);
}

static ssize_t rma_writemsg(struct fid_ep *api, const struct fi_msg_rma *msg, uint64_t flags)
{
    return post_rma(api, msg, FI_WRITE | tx_flags(api, flags));
}

static ssize_t rma_writedata(struct fid_ep *api, const void *buffer, size_t length,
                             UNUSED void *desc, uint64_t data, fi_addr_t peer, uint64_t address,
                             uint64_t key, void *context)
{
    return post_rma_vector(api, ONE_IOV(buffer, length), 1, peer, address, key, data, context,
                           FI_WRITE | FI_REMOTE_CQ_DATA | tx_defaults(api));
}

static ssize_t rma_inject(struct fid_ep *api, const void *buffer, size_t length, fi_addr_t peer,
                          uint64_t address, uint64_t key)
{
    return post_rma_vector(api, ONE_IOV(buffer, length), 1, peer, address, key, 0, NULL,
                           FI_WRITE | FI_INJECT);
}

static ssize_t rma_injectdata(struct fid_ep *api, const void *buffer, size_t length, uint64_t data,
                              fi_addr_t peer, uint64_t address, uint64_t key)
{
    return post_rma_vector(api, ONE_IOV(buffer, length), 1, peer, address, key, data, NULL,
                           FI_WRITE | FI_REMOTE_CQ_DATA | FI_INJECT);
}

struct fi_ops_rma rma_ops = {
    .size = sizeof rma_ops,
    .read = rma_read,
    .readv = rma_readv,
    .readmsg = rma_readmsg,
    .write = rma_write,
    .writev = rma_writev,
    .writemsg = rma_writemsg,
    .inject = rma_inject,
    .writedata = rma_writedata,
    .injectdata = rma_injectdata,
};
