/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Matches messages with receives, in the order of arrival and of posting.
 *
 * Unexpected messages are bounded in two steps. Past half of UNEXPECTED_LIMIT, their senders are
 * throttled: they offer their messages, and keep the bytes. At the limit, an ordered lane stalls
 * until its next message has a receive or memory.
 */
#include "endpoint.h"

#include <stdlib.h>

#define THROTTLE_ABOVE (UNEXPECTED_LIMIT / 2)
#define RESUME_BELOW (UNEXPECTED_LIMIT / 4)

static bool receive_matches(const struct op *receive, const struct peer *peer, uint64_t tag)
{
    return !((receive->header.tag ^ tag) & ~receive->ignore) &&
           (receive->source == NO_NAME || receive->source == (peer->name & ~NAME_OF_SELF));
}

static struct match_queue *queue_of_receive(const struct op *receive)
{
    return match_queue_for(receive->endpoint, receive->flags & FI_TAGGED);
}

/* ---- Posted receives ---- */

/* Cuts a receive for one message from the front of a multi-receive buffer. */
static NOINLINE struct op *carve_receive(struct op *buffer, size_t length)
{
    struct iovec *rest = &buffer->iov[0];
    size_t used = min_size(length, rest->iov_len);
    struct op *part = op_new(buffer->endpoint, ONE_IOV(rest->iov_base, used), 1, buffer->context,
                             buffer->flags & ~FI_MULTI_RECV);

    if (!part)
        return NULL;
    part->parent = buffer;
    rest->iov_base = (char *)rest->iov_base + used;
    rest->iov_len -= used;
    if (rest->iov_len && rest->iov_len >= buffer->endpoint->min_multi_recv)
        buffer->references++;
    else /* the part inherits the reference of the posted list */
        TAILQ_REMOVE(&queue_of_receive(buffer)->posted, buffer, member);
    return part;
}

/* The record that will take a message that matches a posted receive. Null if memory is short. */
static struct op *take_receive(struct op *posted, size_t length)
{
    if (posted->flags & FI_MULTI_RECV)
        return carve_receive(posted, length);
    TAILQ_REMOVE(&queue_of_receive(posted)->posted, posted, member);
    return posted;
}

NOINLINE void match_withdraw(struct op *receive, int error)
{
    TAILQ_REMOVE(&queue_of_receive(receive)->posted, receive, member);
    if (!(receive->flags & FI_MULTI_RECV) || --receive->references == 0) {
        op_complete(receive, error);
        return;
    }
    /* Messages are still landing in the buffer. The last of them will release it. */
    struct completion completion = {
        .entry = { receive->context, receive->flags & ~FI_MULTI_RECV },
        .error = error,
    };
    report_completion(receive->endpoint, &completion);
}

static void scatter(const struct op *receive, const char *bytes, size_t length)
{
    for (size_t i = 0; i < receive->iov_count && length; i++) {
        size_t part = min_size(length, receive->iov[i].iov_len);
        copy_bytes(receive->iov[i].iov_base, bytes, part);
        bytes += part;
        length -= part;
    }
}

int place_in_op(struct op *op, size_t skip, weft_placement *placement)
{
    size_t length = placement->length - skip;
    weft_buffer *buffers = placement->buffers;

    placement->id = (uintptr_t)&op->pending;
    /* Fast path: the head holds the whole message, and Weft is quickest with one real buffer. */
    if (placement->length == placement->head_length) {
        scatter(op, (const char *)placement->head + skip, length);
        buffers[0] = (weft_buffer){ .data = op->endpoint->scratch, .length = placement->length };
        return 1;
    }
    buffers[0] = (weft_buffer){ .length = skip };
    uint32_t count = 1 + op_buffers(op, length, buffers + 1);
    if (length > op->capacity)
        buffers[count++] = (weft_buffer){ .length = length - op->capacity };
    return (int)count;
}

/* ---- Rendezvous ---- */

static void pull_payload(struct pending *pending, struct peer *peer, int error)
{
    struct op *receive = OWNER_OF(pending, struct op, pending);
    const struct control pull = { .header.kind = KIND_PULL,
                                  .id = receive->id,
                                  .length = min_size(receive->length, receive->capacity) };

    if (error) {
        op_complete(receive, error);
        return;
    }
    receive->pending.finish = op_finish;
    TAILQ_INSERT_TAIL(&peer->expecting, receive, member);
    lane_force_copy(reply_lane(peer), &pull, sizeof pull);
}

int place_payload(struct peer *peer, weft_placement *placement)
{
    struct op *receive = TAILQ_FIRST(&peer->expecting);

    if (!receive ||
        placement->length - sizeof(struct header) != min_size(receive->length, receive->capacity))
        return WEFT_E_PROTOCOL;
    TAILQ_REMOVE(&peer->expecting, receive, member);
    return place_in_op(receive, sizeof(struct header), placement);
}

/* ---- Unexpected messages ---- */

static size_t message_size(const struct header *header, size_t length)
{
    return sizeof(struct message) + (header->kind == KIND_EAGER ? length : 0);
}

static void set_throttle(struct peer *peer, bool is_throttled)
{
    const struct header header = { .kind = KIND_THROTTLE, .data = is_throttled };

    if (peer->is_throttled == is_throttled)
        return;
    peer->is_throttled = is_throttled;
    lane_force_copy(reply_lane(peer), &header, sizeof header);
}

void match_resume(struct endpoint *endpoint)
{
    if (endpoint->is_throttling && endpoint->unexpected_bytes < RESUME_BELOW) {
        endpoint->is_throttling = false;
        for (struct peer *peer = SLIST_FIRST(&endpoint->peers); peer;
             peer = SLIST_NEXT(peer, member))
            set_throttle(peer, false);
    }
    if (endpoint->is_stalled) {
        endpoint->is_stalled = false;
        weft_pool_post(endpoint->pool, NULL, 0);
    }
}

NOINLINE void match_deliver(struct message *message, struct op *receive)
{
    if (!message->has_arrived) {
        message->receive = receive;
        return;
    }
    receive->header = message->header;
    receive->length = message->length;
    size_t size = message_size(&message->header, message->length);
    receive->endpoint->unexpected_bytes -= size;
    message->peer->unexpected_bytes -= size;
    if (message->header.kind == KIND_OFFER) {
        receive->id = message->offer_id;
        pull_payload(&receive->pending, message->peer, message->error);
    } else {
        scatter(receive, message->bytes, message->error ? 0 : message->length);
        op_complete(receive, message->error);
    }
    free(message);
}

static void finish_unexpected(struct pending *pending, struct peer *peer, int error)
{
    struct message *message = OWNER_OF(pending, struct message, pending);
    struct endpoint *endpoint = peer->endpoint;

    message->has_arrived = true;
    message->error = error;
    if (message->receive) {
        match_deliver(message, message->receive);
        match_resume(endpoint);
    } else if (endpoint->unexpected_bytes > THROTTLE_ABOVE) {
        endpoint->is_throttling = true;
        set_throttle(peer, true);
    }
}

static NOINLINE int place_unexpected(struct peer *peer, size_t length, weft_placement *placement)
{
    struct endpoint *endpoint = peer->endpoint;
    const struct header *header = placement->head;
    size_t size = message_size(header, length);

    /* Each peer has room for one message beyond the limit, or a probe could never find it. */
    if (endpoint->unexpected_bytes + size > UNEXPECTED_LIMIT && peer->unexpected_bytes)
        return place_later(endpoint);
    struct message *message = malloc(size);
    if (!message)
        return WEFT_E_NO_MEMORY;
    *message = (struct message){
        .pending.finish = finish_unexpected, .peer = peer, .header = *header, .length = length
    };
    endpoint->unexpected_bytes += size;
    peer->unexpected_bytes += size;
    TAILQ_INSERT_TAIL(&match_queue_for(endpoint, header->flags & HEADER_TAGGED)->unexpected,
                      message, member);
    if (header->kind == KIND_OFFER) {
        message->offer_id = ((const struct control *)placement->head)->id;
        return place_nowhere(placement, &message->pending);
    }
    placement->buffers[0] = (weft_buffer){ .length = sizeof *header };
    placement->buffers[1] = (weft_buffer){ .data = message->bytes, .length = length };
    placement->id = (uintptr_t)&message->pending;
    return 2;
}

/* ---- Matching ---- */

NOINLINE FLATTEN int place_message(struct peer *peer, weft_placement *placement)
{
    const struct header *header = placement->head;
    const struct control *offer = header->kind == KIND_OFFER ? placement->head : NULL;
    size_t length = offer ? offer->length : placement->length - sizeof *header;
    struct match_queue *queue = match_queue_for(peer->endpoint, header->flags & HEADER_TAGGED);
    struct op *receive = TAILQ_FIRST(&queue->posted);

    while (receive && !receive_matches(receive, peer, header->tag))
        receive = TAILQ_NEXT(receive, member);
    if (!receive)
        return place_unexpected(peer, length, placement);
    if (!(receive = take_receive(receive, length)))
        return WEFT_E_NO_MEMORY;
    receive->header = *header;
    receive->length = length;
    if (!offer)
        return place_in_op(receive, sizeof *header, placement);
    receive->id = offer->id;
    receive->pending.finish = pull_payload; /* a place function cannot post */
    return place_nowhere(placement, &receive->pending);
}

/*
 * The fast path of place_message(): the head is the whole message, and fits the oldest receive.
 * The receive completes here, without an event. False, with nothing done, in any other case.
 */
bool match_short_message(struct peer *peer, const weft_placement *placement)
{
    struct endpoint *endpoint = peer->endpoint;
    const struct header *header = placement->head;
    size_t length = placement->length - sizeof *header;
    struct match_queue *queue = match_queue_for(endpoint, header->flags & HEADER_TAGGED);
    struct op *receive = TAILQ_FIRST(&queue->posted);

    if (UNLIKELY(!receive || !receive_matches(receive, peer, header->tag) ||
                 receive->flags & FI_MULTI_RECV || length > receive->iov[0].iov_len))
        return false;
    struct completion completion = {
        .entry = { .op_context = receive->context,
                   .flags = FI_RECV | (receive->flags & (FI_MSG | FI_TAGGED | FI_COMPLETION)) |
                            (header->flags & HEADER_HAS_DATA ? FI_REMOTE_CQ_DATA : 0),
                   .len = length,
                   .buf = receive->iov[0].iov_base,
                   .data = header->data,
                   .tag = header->tag },
    };
    TAILQ_REMOVE(&queue->posted, receive, member);
    op_free(receive);
    copy_bytes(completion.entry.buf, header + 1, length);
    report_completion(endpoint, &completion);
    return true;
}

struct message *match_find_message(const struct op *receive)
{
    struct message *message = TAILQ_FIRST(&queue_of_receive(receive)->unexpected);

    while (message && !receive_matches(receive, message->peer, message->header.tag))
        message = TAILQ_NEXT(message, member);
    return message;
}

static bool source_has_died(const struct op *receive)
{
    struct endpoint *endpoint = receive->endpoint;
    if (!endpoint->dead_peers)
        return false;
    const struct peer *peer =
        endpoint->only_peer ? endpoint->only_peer : peer_find(endpoint, receive->source);
    return peer && peer->has_died;
}

void match_post(struct op *receive)
{
    struct match_queue *queue = queue_of_receive(receive);

    receive->references = 1;
    TAILQ_INSERT_TAIL(&queue->posted, receive, member);
    for (struct message *message; (message = match_find_message(receive));) {
        struct op *taker = take_receive(receive, message->length);
        if (!taker) {
            match_withdraw(receive, -FI_ENOMEM);
            return;
        }
        bool is_used_up = TAILQ_LAST(&queue->posted, op_list) != receive;
        TAILQ_REMOVE(&queue->unexpected, message, member);
        match_deliver(message, taker);
        if (is_used_up)
            return;
    }
    if (source_has_died(receive))
        match_withdraw(receive, -FI_ECONNRESET);
}

/* ---- Endings ---- */

static void void_offers(struct message_list *messages, const struct peer *peer, int error)
{
    for (struct message *message = TAILQ_FIRST(messages); message;
         message = TAILQ_NEXT(message, member))
        if (message->peer == peer && message->header.kind == KIND_OFFER)
            message->error = error;
}

/* Withdraws the receives that only `source` can satisfy, or all of them for NO_NAME. */
static void withdraw_receives(struct endpoint *endpoint, name_t source, int error)
{
    for (int is_tagged = 0; is_tagged < 2; is_tagged++) {
        struct op *next = TAILQ_FIRST(&match_queue_for(endpoint, is_tagged)->posted);
        for (struct op *receive; (receive = next);) {
            next = TAILQ_NEXT(receive, member);
            if (source == NO_NAME || receive->source == source)
                match_withdraw(receive, error);
        }
    }
}

void match_forget_peer(struct peer *peer, int error)
{
    struct endpoint *endpoint = peer->endpoint;

    void_offers(&endpoint->untagged.unexpected, peer, error);
    void_offers(&endpoint->tagged.unexpected, peer, error);
    void_offers(&endpoint->claimed, peer, error);
    if (peer->has_died)
        withdraw_receives(endpoint, endpoint->only_peer ? NO_NAME : peer->name, error);
}

static void free_messages(struct message_list *messages)
{
    for (struct message *message = TAILQ_FIRST(messages), *next; message; message = next) {
        next = TAILQ_NEXT(message, member);
        free(message);
    }
}

void match_clear(struct endpoint *endpoint)
{
    withdraw_receives(endpoint, NO_NAME, -FI_ECANCELED);
    free_messages(&endpoint->untagged.unexpected);
    free_messages(&endpoint->tagged.unexpected);
    free_messages(&endpoint->claimed);
}
