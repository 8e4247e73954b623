/* SPDX-License-Identifier: BSD-3-Clause */
/* Sends, tagged or not. The length and the flags choose between three ways to send. */
#include "endpoint.h"

/* Above this length, a round trip costs less than the copy that an unexpected message needs. */
enum { EAGER_LIMIT = 64 << 10 };

#define ACKNOWLEDGED (FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)

static ALWAYS_INLINE struct header header_for(uint64_t tag, uint64_t data, uint64_t flags)
{
    bool has_data = flags & FI_REMOTE_CQ_DATA;

    return (struct header){
        .tag = tag,
        .data = has_data ? (uint32_t)data : 0,
        .kind = KIND_EAGER,
        .flags = (flags & FI_TAGGED ? HEADER_TAGGED : 0) | (has_data ? HEADER_HAS_DATA : 0),
    };
}

/* ---- Sends with a record ---- */

/* Describes the send of a record's header and of `length` bytes of its buffers. */
static weft_op describe_send(struct op *op, size_t length, weft_buffer buffers[1 + IOV_LIMIT])
{
    buffers[0] = (weft_buffer){ .data = &op->header, .length = sizeof op->header };
    return (weft_op){ .type = WEFT_SEND,
                      .flags = (op->flags & ACKNOWLEDGED ? WEFT_DELIVERED : 0) |
                               (op->flags & FI_INJECT ? WEFT_COPY : 0),
                      .id = (uintptr_t)&op->pending,
                      .buffers = buffers,
                      .count = 1 + op_buffers(op, length, buffers + 1) };
}

static int send_eagerly(struct peer *peer, struct op *op)
{
    weft_buffer buffers[1 + IOV_LIMIT];
    const weft_op send = describe_send(op, op->capacity, buffers);

    return lane_post(peer, &send);
}

static int send_offer(struct peer *peer, struct op *op)
{
    struct control offer = { .header = op->header, .length = op->capacity };

    offer.header.kind = KIND_OFFER;
    return lane_post_question(peer, op, &offer, sizeof offer);
}

static void send_payload(struct pending *pending, struct peer *peer, int error)
{
    struct op *op = OWNER_OF(pending, struct op, pending);
    weft_buffer buffers[1 + IOV_LIMIT];

    if (error) {
        op_complete(op, error);
        return;
    }
    op->pending.finish = op_finish;
    op->header.kind = KIND_PAYLOAD;
    const weft_op send = describe_send(op, op->length, buffers);
    lane_force(reply_lane(peer), &send);
}

int place_pull(struct peer *peer, weft_placement *placement)
{
    const struct control *pull = placement->head;
    struct op *op = op_find_awaiting(peer, pull->id, FI_SEND);

    if (!op)
        return WEFT_E_PROTOCOL;
    TAILQ_REMOVE(&peer->awaiting, op, member);
    op->length = min_size(pull->length, op->capacity);
    op->pending.finish = send_payload;
    return place_nowhere(placement, &op->pending);
}

enum { EAGER_WHILE_DEFERRED = 32 };

static bool needs_rendezvous(const struct peer *peer, const struct op *op)
{
    /* Deferred sends would all leave before the peer could throttle them. */
    bool must_keep = peer->throttles_us || peer->ordered.deferred_count >= EAGER_WHILE_DEFERRED;
    return !(op->flags & FI_INJECT) && (op->flags & FI_MATCH_COMPLETE ||
                                        op->capacity > (must_keep ? INJECT_SIZE : EAGER_LIMIT));
}

static int start_send(struct peer *peer, const struct iovec *iov, size_t count,
                      struct header header, void *context, uint64_t flags)
{
    struct op *op = op_new(peer->endpoint, iov, count, context, flags);
    if (!op)
        return -FI_ENOMEM;

    op->header = header;
    int error = needs_rendezvous(peer, op) ? send_offer(peer, op) : send_eagerly(peer, op);
    if (error)
        op_free(op);
    return error;
}

/* Here and below, `flags` has FI_MSG or FI_TAGGED. */
static NOINLINE FLATTEN ssize_t send_with_record(struct fid_ep *api, const struct iovec *iov,
                                                 size_t count, fi_addr_t address,
                                                 struct header header, void *context,
                                                 uint64_t flags)
{
    struct endpoint *endpoint = endpoint_of(api);
    struct peer *peer;

    if (flags & REFUSED_TX_FLAGS)
        return refuse_tx_flags();
    if (flags & FI_INJECT && flags & FI_MATCH_COMPLETE)
        return fail(-FI_EBADFLAGS, "FI_INJECT cannot be combined with FI_MATCH_COMPLETE");
    int error = check_buffers(iov, count, flags);
    if (error)
        return error;
    fabric_lock(endpoint->fabric);
    error = peer_resolve(endpoint, address, &peer);
    return endpoint_leave(
        endpoint, error ? error : start_send(peer, iov, count, header, context, flags | FI_SEND));
}

/* ---- The fast path: one short buffer is copied, with no record and no event ---- */

void send_report_lost(UNUSED struct pending *pending, struct peer *peer, int error)
{
    struct cq *cq = peer->endpoint->tx.cq;

    if (cq)
        cq_push(cq, &(struct completion){ .entry.flags = FI_SEND, .error = error });
}

/*
 * False, with nothing done, unless the peer is known and its lane takes the message now. A serial
 * domain needs no lock here: if the connection has just ended, Weft refuses its handle.
 */
static ALWAYS_INLINE bool send_copied(struct endpoint *endpoint, const void *buffer, size_t length,
                                      fi_addr_t address, struct header header)
{
    const struct peer *peer =
        endpoint->only_peer ? endpoint->only_peer : peer_from_cache(endpoint, address);
    weft_conn *conn = peer ? lane_clear_conn(&peer->ordered) : NULL;
    struct {
        struct header header;
        char bytes[INJECT_SIZE];
    } packet;

    if (UNLIKELY(!conn))
        return false;
    packet.header = header;
    copy_bytes(packet.bytes, buffer, length);
    return weft_send(conn, &packet, sizeof header + length, (uintptr_t)&endpoint->lost_send,
                     WEFT_SILENT | WEFT_COPY) == WEFT_OK;
}

static NOINLINE FLATTEN ssize_t send_buffer(struct fid_ep *api, const void *buffer, size_t length,
                                            fi_addr_t address, uint64_t tag, uint64_t data,
                                            void *context, uint64_t flags)
{
    struct endpoint *endpoint = endpoint_of(api);
    const struct header header = header_for(tag, data, flags);
    uint64_t kind = FI_SEND | (flags & (FI_MSG | FI_TAGGED | FI_COMPLETION));

    if (length <= INJECT_SIZE && !(flags & (ACKNOWLEDGED | REFUSED_TX_FLAGS))) {
        fabric_lock(endpoint->fabric);
        bool is_sent = send_copied(endpoint, buffer, length, address, header);
        if (LIKELY(is_sent))
            report_completion(endpoint, &(struct completion){ .entry = { context, kind } });
        fabric_unlock(endpoint->fabric);
        if (LIKELY(is_sent))
            return 0;
    }
    return send_with_record(api, ONE_IOV(buffer, length), 1, address, header, context, flags);
}

static ssize_t send_vector(struct fid_ep *api, const struct iovec *iov, size_t count,
                           fi_addr_t address, uint64_t tag, uint64_t data, void *context,
                           uint64_t flags)
{
    if (count == 1)
        return send_buffer(api, iov->iov_base, iov->iov_len, address, tag, data, context, flags);
    return send_with_record(api, iov, count, address, header_for(tag, data, flags), context, flags);
}

static ALWAYS_INLINE ssize_t inject_buffer(struct fid_ep *api, const void *buffer, size_t length,
                                           fi_addr_t address, uint64_t tag, uint64_t data,
                                           uint64_t flags)
{
    struct endpoint *endpoint = endpoint_of(api);

    if (LIKELY(endpoint->injects_unlocked && length <= INJECT_SIZE &&
               send_copied(endpoint, buffer, length, address, header_for(tag, data, flags))))
        return 0;
    return send_buffer(api, buffer, length, address, tag, data, NULL, flags | FI_INJECT);
}

/* ---- libfabric's calls. Local memory needs no registration, so none uses `desc`. ---- */

static ssize_t msg_send(struct fid_ep *api, const void *buffer, size_t length, UNUSED void *desc,
                        fi_addr_t address, void *context)
{
    return send_buffer(api, buffer, length, address, 0, 0, context, FI_MSG | tx_defaults(api));
}

static ssize_t msg_sendv(struct fid_ep *api, const struct iovec *iov, UNUSED void **desc,
                         size_t count, fi_addr_t address, void *context)
{
    return send_vector(api, iov, count, address, 0, 0, context, FI_MSG | tx_defaults(api));
}

static ssize_t msg_sendmsg(struct fid_ep *api, const struct fi_msg *msg, uint64_t flags)
{
    return send_vector(api, msg->msg_iov, msg->iov_count, msg->addr, 0, msg->data, msg->context,
                       FI_MSG | tx_flags(api, flags));
}

static ssize_t msg_senddata(struct fid_ep *api, const void *buffer, size_t length,
                            UNUSED void *desc, uint64_t data, fi_addr_t address, void *context)
{
    return send_buffer(api, buffer, length, address, 0, data, context,
                       FI_MSG | FI_REMOTE_CQ_DATA | tx_defaults(api));
}

static ssize_t msg_inject(struct fid_ep *api, const void *buffer, size_t length, fi_addr_t address)
{
    return inject_buffer(api, buffer, length, address, 0, 0, FI_MSG);
}

static ssize_t msg_injectdata(struct fid_ep *api, const void *buffer, size_t length, uint64_t data,
                              fi_addr_t address)
{
    return inject_buffer(api, buffer, length, address, 0, data, FI_MSG | FI_REMOTE_CQ_DATA);
}

static ssize_t tagged_send(struct fid_ep *api, const void *buffer, size_t length, UNUSED void *desc,
                           fi_addr_t address, uint64_t tag, void *context)
{
    return send_buffer(api, buffer, length, address, tag, 0, context, FI_TAGGED | tx_defaults(api));
}

static ssize_t tagged_sendv(struct fid_ep *api, const struct iovec *iov, UNUSED void **desc,
                            size_t count, fi_addr_t address, uint64_t tag, void *context)
{
    return send_vector(api, iov, count, address, tag, 0, context, FI_TAGGED | tx_defaults(api));
}

static ssize_t tagged_sendmsg(struct fid_ep *api, const struct fi_msg_tagged *msg, uint64_t flags)
{
    return send_vector(api, msg->msg_iov, msg->iov_count, msg->addr, msg->tag, msg->data,
                       msg->context, FI_TAGGED | tx_flags(api, flags));
}

static ssize_t tagged_senddata(struct fid_ep *api, const void *buffer, size_t length,
                               UNUSED void *desc, uint64_t data, fi_addr_t address, uint64_t tag,
                               void *context)
{
    return send_buffer(api, buffer, length, address, tag, data, context,
                       FI_TAGGED | FI_REMOTE_CQ_DATA | tx_defaults(api));
}

static ssize_t tagged_inject(struct fid_ep *api, const void *buffer, size_t length,
                             fi_addr_t address, uint64_t tag)
{
    return inject_buffer(api, buffer, length, address, tag, 0, FI_TAGGED);
}

static ssize_t tagged_injectdata(struct fid_ep *api, const void *buffer, size_t length,
                                 uint64_t data, fi_addr_t address, uint64_t tag)
{
    return inject_buffer(api, buffer, length, address, tag, data, FI_TAGGED | FI_REMOTE_CQ_DATA);
}

void send_fill_tables(struct fi_ops_msg *msg, struct fi_ops_tagged *tagged)
{
    msg->send = msg_send;
    msg->sendv = msg_sendv;
    msg->sendmsg = msg_sendmsg;
    msg->senddata = msg_senddata;
    msg->inject = msg_inject;
    msg->injectdata = msg_injectdata;
    tagged->send = tagged_send;
    tagged->sendv = tagged_sendv;
    tagged->sendmsg = tagged_sendmsg;
    tagged->senddata = tagged_senddata;
    tagged->inject = tagged_inject;
    tagged->injectdata = tagged_injectdata;
}
