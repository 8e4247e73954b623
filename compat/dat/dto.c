/* SPDX-License-Identifier: BSD-3-Clause */
/* Posts sends, receives, reads, writes and atomics. */
#include "dto.h"

#include "counters.h"
#include "late_post.h"

#define LENGTH_ERROR FAILURE(DAT_LENGTH_ERROR, DAT_NO_SUBTYPE)
#define QUEUE_IS_FULL FAILURE(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_TEP)

/* Checks a segment, and converts it. Local reads need no privilege, as on an RDMA adapter. */
static DAT_RETURN resolve_segment(const struct pz *pz, const DAT_LMR_TRIPLET *segment,
                                  bool is_written, weft_buffer *buffer)
{
    const struct lmr *lmr = lmr_of_segment(pz->base.ia, segment);

    if (!lmr || (is_written && !(lmr->param.mem_priv & DAT_MEM_PRIV_LOCAL_WRITE_FLAG)))
        return FAILURE(DAT_PRIVILEGES_VIOLATION,
                       is_written ? DAT_PRIVILEGES_WRITE : DAT_PRIVILEGES_READ);
    if (lmr->pz != pz)
        return FAILURE(DAT_PROTECTION_VIOLATION,
                       is_written ? DAT_PROTECTION_WRITE : DAT_PROTECTION_READ);
    if (!lmr_covers(lmr, segment))
        return BAD_ARGUMENT(3);
    *buffer =
        (weft_buffer){ pointer_to(segment->virtual_address), segment->segment_length, lmr->region };
    return DAT_SUCCESS;
}

DAT_RETURN dto_prepare(weft_op *op, weft_buffer *buffers, const struct dto *dto,
                       const struct pz *pz, DAT_COUNT max_segments, size_t *length)
{
    bool is_written = op->type != WEFT_SEND && op->type != WEFT_WRITE;
    uint32_t count = 0;
    size_t total = 0;

    if (dto->count < 0 || dto->count > max_segments)
        return BAD_ARGUMENT(2);
    if (dto->count > 0 && !dto->segments)
        return BAD_ARGUMENT(3);
    if (dto->flags & ~KNOWN_COMPLETION_FLAGS)
        return BAD_ARGUMENT(dto->remote ? 6 : 5);
    for (DAT_COUNT i = 0; i < dto->count; i++) {
        if (dto->segments[i].segment_length == 0)
            continue;
        DAT_RETURN status = resolve_segment(pz, &dto->segments[i], is_written, &buffers[count]);
        if (status)
            return status;
        total += buffers[count++].length;
    }
    if (total > UINT32_MAX)
        return LENGTH_ERROR;

    op->id = dto->cookie.as_64;
    op->buffers = buffers;
    op->count = count;
    if (op->type != WEFT_RECV) {
        op->flags |= dto->flags & DAT_COMPLETION_SUPPRESS_FLAG ? WEFT_SILENT : 0;
        op->flags |= dto->flags & DAT_COMPLETION_BARRIER_FENCE_FLAG ? WEFT_FENCE : 0;
    }
    *length = total;
    return DAT_SUCCESS;
}

/*
 * Completes a post on a closed connection as flushed. While the connection is still closing, the
 * completion is delayed, so that those of earlier operations come first.
 */
static DAT_RETURN flush_late_post(struct ep *ep, const weft_op *op)
{
    if (ep->state == DAT_EP_STATE_DISCONNECTED) {
        const weft_event event = late_post_event(op);
        dto_complete(ep, &event);
        return DAT_SUCCESS;
    }
    if (ep->late_posts.count >= (size_t)ep->attr.max_request_dtos + (size_t)ep->attr.max_recv_dtos)
        return QUEUE_IS_FULL;
    return late_post_keep(&ep->late_posts, op) ? DAT_SUCCESS : NO_MEMORY;
}

DAT_RETURN dto_submit(struct ep *ep, const weft_op *op)
{
    if (ep->state == DAT_EP_STATE_DISCONNECTED || ep->final_event)
        return flush_late_post(ep, op);

    int result = ep->pool ? weft_pool_post(ep->pool, op, 1) : weft_post(ep->conn, op, 1);
    if (result < 0)
        return result == WEFT_E_CLOSED ? flush_late_post(ep, op) : status_of(result);
    if (op->type == WEFT_RECV)
        ep->receives++;
    else
        ep->requests++;
    return DAT_SUCCESS;
}

/* ---- Requests ---- */

/* The largest of the three limits, because programs often set only `max_request_iov`. */
DAT_COUNT dto_max_segments(const struct ep *ep)
{
    const DAT_EP_ATTR *attr = &ep->attr;
    DAT_COUNT most = attr->max_request_iov > 1 ? attr->max_request_iov : 1;

    most = attr->max_rdma_read_iov > most ? attr->max_rdma_read_iov : most;
    most = attr->max_rdma_write_iov > most ? attr->max_rdma_write_iov : most;
    return most < MAX_SEGMENTS ? most : MAX_SEGMENTS;
}

DAT_RETURN dto_check_ready(const struct ep *ep)
{
    if (ep_is_datagram(ep))
        return UNSUPPORTED;
    if (ep->state != DAT_EP_STATE_CONNECTED && ep->state != DAT_EP_STATE_DISCONNECTED)
        return ep_wrong_state(ep);
    return ep->request_evd ? DAT_SUCCESS : BAD_STATE(EP_EVD_REQUEST);
}

/* Truncates an operation's buffers to a total of `length` bytes, which is less than they hold. */
static void truncate_buffers(weft_op *op, weft_buffer *buffers, size_t length)
{
    for (op->count = 0; length > 0; op->count++) {
        weft_buffer *buffer = &buffers[op->count];
        buffer->length = buffer->length < length ? buffer->length : length;
        length -= buffer->length;
    }
}

/* Sets the target of a one-sided operation, and checks or truncates the length against it. */
static DAT_RETURN set_remote_target(weft_op *op, weft_buffer *buffers,
                                    const DAT_RMR_TRIPLET *remote, size_t *length)
{
    if (!remote)
        return BAD_ARGUMENT(5);
    op->remote = (weft_remote){ .address = remote->virtual_address, .key = remote->rmr_context };
    if (op->type == WEFT_WRITE)
        return *length > remote->segment_length ? LENGTH_ERROR : DAT_SUCCESS;

    size_t most = op->type == WEFT_READ ? remote->segment_length : sizeof(uint64_t);
    if (op->type != WEFT_READ && *length < most)
        return LENGTH_ERROR;
    if (*length > most) {
        truncate_buffers(op, buffers, most);
        *length = most;
    }
    return DAT_SUCCESS;
}

DAT_RETURN dto_post(DAT_EP_HANDLE ep_handle, weft_op *op, const struct dto *dto)
{
    SCOPED_LOCK locked = lock_adapter_of(ep_handle);
    struct ep *ep = object_find(locked, ep_handle, KIND_EP);
    weft_buffer buffers[MAX_SEGMENTS];
    size_t length;
    DAT_RETURN status;

    if (!ep)
        return BAD_HANDLE(EP);
    if ((status = dto_check_ready(ep)) ||
        (status = dto_prepare(op, buffers, dto, ep->pz, dto_max_segments(ep), &length)))
        return status;
    if (op->type != WEFT_SEND && (status = set_remote_target(op, buffers, dto->remote, &length)))
        return status;
    status = dto_submit(ep, op);
    if (status == DAT_SUCCESS)
        count_post(ep, op, length);
    return status;
}

__attribute__((flatten)) DAT_RETURN dat_ep_post_send(DAT_EP_HANDLE ep_handle, DAT_COUNT count,
                                                     DAT_LMR_TRIPLET *segments,
                                                     DAT_DTO_COOKIE cookie,
                                                     DAT_COMPLETION_FLAGS flags)
{
    weft_op op = { .type = WEFT_SEND, .flags = WEFT_DELIVERED };

    return dto_post(ep_handle, &op, &(struct dto){ count, segments, cookie, NULL, flags });
}

DAT_RETURN dat_ep_post_rdma_read(DAT_EP_HANDLE ep_handle, DAT_COUNT count,
                                 DAT_LMR_TRIPLET *segments, DAT_DTO_COOKIE cookie,
                                 const DAT_RMR_TRIPLET *remote, DAT_COMPLETION_FLAGS flags)
{
    weft_op op = { .type = WEFT_READ };

    return dto_post(ep_handle, &op, &(struct dto){ count, segments, cookie, remote, flags });
}

DAT_RETURN dat_ep_post_rdma_write(DAT_EP_HANDLE ep_handle, DAT_COUNT count,
                                  DAT_LMR_TRIPLET *segments, DAT_DTO_COOKIE cookie,
                                  const DAT_RMR_TRIPLET *remote, DAT_COMPLETION_FLAGS flags)
{
    weft_op op = { .type = WEFT_WRITE };

    return dto_post(ep_handle, &op, &(struct dto){ count, segments, cookie, remote, flags });
}

/* ---- Receives ---- */

static DAT_RETURN check_can_receive(const struct ep *ep)
{
    if (ep->srq)
        return BAD_STATE(SRQ_IN_USE);
    if (!ep->pz)
        return BAD_STATE(EP_PZ);
    if (!ep->recv_evd)
        return BAD_STATE(EP_EVD_RECV);
    return ep->receives < ep->attr.max_recv_dtos ? DAT_SUCCESS : QUEUE_IS_FULL;
}

__attribute__((flatten)) DAT_RETURN dat_ep_post_recv(DAT_EP_HANDLE ep_handle, DAT_COUNT count,
                                                     DAT_LMR_TRIPLET *segments,
                                                     DAT_DTO_COOKIE cookie,
                                                     DAT_COMPLETION_FLAGS flags)
{
    SCOPED_LOCK locked = lock_adapter_of(ep_handle);
    struct ep *ep = object_find(locked, ep_handle, KIND_EP);
    struct dto dto = { count, segments, cookie, NULL, flags };
    weft_op op = { .type = WEFT_RECV };
    weft_buffer buffers[MAX_SEGMENTS];
    size_t length;
    DAT_RETURN status;

    if (!ep)
        return BAD_HANDLE(EP);
    if ((status = check_can_receive(ep)) ||
        (status = dto_prepare(&op, buffers, &dto, ep->pz, ep->attr.max_recv_iov, &length)))
        return status;
    status = dto_submit(ep, &op);
    if (status == DAT_SUCCESS)
        count_post(ep, &op, length);
    return status;
}
