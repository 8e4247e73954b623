/* SPDX-License-Identifier: BSD-3-Clause */
/* The target's side: checking the peer's operations, and carrying them out in order. */
#include "link/access.h"
#include "link/credit.h"
#include "link/direct.h"
#include "link/unexpected.h"

/* The bytes that a send or a write moves. */
static ALWAYS_INLINE uint64_t op_length(const struct frame *frame)
{
    return UNLIKELY(frame->flags & FRAME_HAS_ACCESS) ? frame->value : frame->length;
}

/* The bytes of a send or a write that come through the pipe. */
static uint64_t payload_length(const struct frame *frame)
{
    bool is_placed = frame->type == WEFT_WRITE && frame->flags & FRAME_PLACED;
    return op_has_payload(frame->type) && !is_placed ? op_length(frame) : 0;
}

/* Fails the peer's operation that is starting or in progress. */
static COLD void fail_peer_op(struct channel *channel, int status)
{
    channel_fail_peers(channel, channel->in.done + 1, status);
}

/* ---- Acknowledgements ---- */

static ALWAYS_INLINE void make_ack_due(struct channel *channel)
{
    if (!channel->in.ack_due)
        channel_schedule(channel, false);
    channel->in.ack_due = channel->piggybacks_acks = true;
}

static ALWAYS_INLINE void count_done(struct channel *channel, bool wants_ack)
{
    channel->in.done++;
    if (wants_ack)
        make_ack_due(channel);
}

/* count_done() for an operation that did not take the fast path. */
static void count_done_late(struct channel *channel)
{
    count_done(channel, channel->in.ack_wanted);
    channel->in.ack_wanted &= channel->in.unexpected.head != NULL;
}

void target_answer_probe(struct channel *channel)
{
    struct target *in = &channel->in;
    in->ack_wanted = in->unexpected.head || in->left;
    in->ack_due = channel->piggybacks_acks = true;
    in->busy_due = reply_awaits_sync(channel) || channel->out.has_copied ||
                   (in->unexpected.head && conn_receiver_is_busy(channel->conn));
    channel->out.has_copied = false;
    channel_schedule(channel, true);
}

/* ---- Payload that comes in pieces ---- */

static void deliver_receive(struct channel *channel, int status, size_t length)
{
    conn_finish_filling(channel->conn, status, length);
    if (channel->link)
        channel->link->delivered = true;
}

static COLD void fail_receive(struct channel *channel, int status, size_t length)
{
    deliver_receive(channel, status, length);
    fail_peer_op(channel, status);
}

static int note_written(struct channel *channel, const struct region *region, uint8_t *data,
                        size_t length)
{
    return region->storage == STORAGE_NONE
               ? 0
               : durable_note_write(&channel->in.dirty, region_as_durable(region), data, length);
}

static void finish_payload(struct channel *channel)
{
    struct conn *conn = channel->conn;
    const weft_buffer *target = &channel->in.target;
    const struct region *region =
        channel->in.type == WEFT_WRITE
            ? handle_object(target->region, HANDLE_REGION, conn->context->lock)
            : NULL;
    int status = region ? note_written(channel, region, target->data, target->length) : 0;
    if (status == 0 && channel->in.type == WEFT_WRITE && channel->in.may_fail)
        status = reply_with_status(channel, channel->in.error);
    if (status < 0) {
        fail_peer_op(channel, status);
        return;
    }
    if (conn->filling)
        deliver_receive(channel, WEFT_OK, channel->in.length);
    count_done_late(channel);
}

/*
 * Refuses a write with FRAME_MAY_FAIL: the rest of its payload is dropped, and its reply has
 * `status`.
 */
static void drop_write(struct target *in, int status, uint64_t left)
{
    in->error = (int16_t)status;
    in->target = (weft_buffer){ .length = left };
    in->sink = sink_into(cursor_at_start(&in->target), left);
}

/* Checked for each piece, since the program may have closed the region after the previous one. */
static bool destination_is_open(struct channel *channel)
{
    struct target *in = &channel->in;
    if (in->type == WEFT_SEND ? op_usable(channel->conn->filling)
                              : region_is_open(in->target.region) || in->error)
        return true;
    if (in->type == WEFT_SEND)
        fail_receive(channel, WEFT_E_STALE, 0);
    else if (in->may_fail)
        drop_write(in, WEFT_E_NO_REGION, in->sink.left);
    else
        fail_peer_op(channel, WEFT_E_NO_REGION);
    return !channel_is_failing(channel);
}

static void store_payload(struct channel *channel, const uint8_t *bytes, size_t length)
{
    if (length && !destination_is_open(channel))
        return;
    sink_put(&channel->in.sink, bytes, length);
    if (!channel->in.sink.left)
        finish_payload(channel);
}

static void begin_payload(struct channel *channel, const struct frame *frame,
                          const weft_buffer *buffers, const uint8_t *bytes, size_t present)
{
    struct target *in = &channel->in;
    in->type = (uint8_t)frame->type;
    in->length = op_length(frame);
    in->sink = sink_into(cursor_at_start(buffers), payload_length(frame));
    in->ack_wanted |= (frame->flags & FRAME_WANT_ACK) != 0;
    store_payload(channel, bytes, present);
}

NOINLINE void target_take_payload(struct channel *channel, const uint8_t *bytes, size_t length)
{
    struct target *in = &channel->in;
    in->left -= length;
    if (UNLIKELY(in->unexpected.head)) {
        struct unexpected *op = CONTAINER_OF(in->unexpected.tail, struct unexpected, node);
        memcpy(op->payload + op->filled, bytes, length);
        op->filled += (uint32_t)length;
    } else if (LIKELY(!channel_is_failing(channel))) {
        store_payload(channel, bytes, length);
    }
}

struct sink *target_sink(struct channel *channel)
{
    if (channel_is_failing(channel) || channel->in.unexpected.head || !destination_is_open(channel))
        return NULL;
    return &channel->in.sink;
}

void target_sink_filled(struct channel *channel, size_t length)
{
    channel->in.left -= length;
}

/* ---- Starting ---- */

/* An atomic counts as a write of its word. The peer counts the bytes of its own direct writes. */
static struct access_counters bytes_accessed(const struct frame *frame)
{
    if (frame->type == WEFT_WRITE)
        return (struct access_counters){ .written =
                                             frame->flags & FRAME_PLACED ? 0 : frame->value };
    if (frame->type == WEFT_READ)
        return (struct access_counters){ .read = frame->value };
    return (struct access_counters){ .written = frame->type == WEFT_FLUSH ? 0 : sizeof(uint64_t) };
}

/* Checks an access, and finds its region and bytes. An empty write or read gets neither. */
static int resolve_access(struct channel *channel, const struct frame *frame,
                          const struct region **region, weft_buffer *bytes)
{
    struct regions *regions = &channel->conn->context->regions;
    bool sized = frame->type == WEFT_WRITE || frame->type == WEFT_READ;
    regions_count_access(regions);
    *bytes = (weft_buffer){ 0 };
    if (sized && !frame->value)
        return 0;
    const struct region *found = map_get(&regions->by_key, frame->key);
    int status = access_check(channel->conn, found, frame);
    if (status < 0)
        return status;
    *region = found;
    *bytes = (weft_buffer){ .data = found->data + (frame->address - found->extent.address),
                            .length = sized ? frame->value : sizeof(uint64_t),
                            .region = found->handle };
    regions_count_bytes(regions, channel->conn->route, bytes_accessed(frame));
    if (found->mappable && channel->link && !channel->conn->withheld_rights)
        direct_offer(channel->link, found);
    return 0;
}

static int apply_atomic(struct channel *channel, const struct frame *frame,
                        const struct region *region, uint8_t *word)
{
    uint64_t old = word_apply(word, frame->type, frame->value,
                              frame->type == WEFT_COMPARE_SWAP ? frame->compare : 0);
    int status = note_written(channel, region, word, sizeof old);
    if (status < 0)
        return status;
    if (frame->type != WEFT_ATOMIC_WRITE)
        return reply_with_word(channel, old);
    return channel->in.may_fail ? reply_with_status(channel, WEFT_OK) : 0;
}

/* Carries out a read, an atomic or a flush. */
static int execute_access(struct channel *channel, const struct frame *frame,
                          const struct region *region, weft_buffer bytes)
{
    switch (frame->type) {
    case WEFT_READ:
        return reply_with_bytes(channel, bytes);
    case WEFT_FLUSH:
        bytes.length = frame->value;
        return frame->flags & FRAME_DURABLE ? reply_when_durable(channel, region, bytes)
                                            : reply_with_bytes(channel, (weft_buffer){ 0 });
    default:
        return region ? apply_atomic(channel, frame, region, bytes.data) : WEFT_E_NO_REGION;
    }
}

/* Refuses an operation with FRAME_MAY_FAIL. A write gets its reply once its payload has passed. */
static int refuse_access(struct channel *channel, const struct frame *frame, int status)
{
    if (frame->type != WEFT_WRITE)
        return reply_with_status(channel, status);
    drop_write(&channel->in, status, payload_length(frame));
    return 0;
}

static void start_access(struct channel *channel, const struct frame *frame, const uint8_t *bytes,
                         size_t present)
{
    const struct region *region = NULL;
    weft_buffer *target = &channel->in.target;
    channel->in.may_fail = access_may_fail(frame);
    channel->in.error = 0;
    int status = resolve_access(channel, frame, &region, target);
    if (status == 0 && frame->type != WEFT_WRITE)
        status = execute_access(channel, frame, region, *target);
    else if (status < 0 && channel->in.may_fail)
        status = refuse_access(channel, frame, status);
    channel->in.ack_wanted |= (frame->flags & FRAME_WANT_ACK) != 0;
    if (status < 0)
        fail_peer_op(channel, status);
    else if (frame->type == WEFT_WRITE)
        begin_payload(channel, frame, target, bytes, present);
    else
        count_done_late(channel);
}

static NOINLINE void start_message(struct channel *channel, const struct frame *frame,
                                   struct op *receive, const uint8_t *bytes, size_t present)
{
    uint64_t length = op_length(frame);
    conn_begin_filling(channel->conn, receive);
    if (length > receive->completion.event.length)
        fail_receive(channel, WEFT_E_TOO_LONG, length);
    else
        begin_payload(channel, frame, receive->buffers, bytes, present);
}

/*
 * Returns 0 with the receive, WEFT_CONSUMED if the message needs none, or WEFT_E_AGAIN if there is
 * none. Any other error has failed the channel.
 */
static ALWAYS_INLINE int claim_receive(struct channel *channel, const struct frame *frame,
                                       bool is_write, const uint8_t *bytes, size_t present,
                                       struct op **receive)
{
    struct arrival arrival = { .length = op_length(frame),
                               .head = bytes,
                               .head_length = is_write ? 0 : present };
    if (frame->flags & FRAME_HAS_ARGUMENT) {
        arrival.flags = WEFT_IMMEDIATE | (is_write ? WEFT_WRITTEN : 0);
        arrival.immediate = frame->argument;
    }
    if (frame->flags & FRAME_SOLICITED)
        arrival.flags |= WEFT_SOLICITED;
    int status = conn_claim_receive(channel->conn, &arrival, receive);
    if (UNLIKELY(status < 0) && status != WEFT_E_AGAIN)
        fail_peer_op(channel, status);
    return status;
}

/* False if the operation must wait for a receive. */
static NOINLINE bool start_peer_op(struct channel *channel, const struct frame *frame,
                                   const uint8_t *bytes, size_t present)
{
    struct op *receive = NULL;
    bool is_write = frame->type == WEFT_WRITE;
    int status = frame->type == WEFT_SEND || (is_write && frame->flags & FRAME_HAS_ARGUMENT)
                     ? claim_receive(channel, frame, is_write, bytes, present, &receive)
                     : 0;
    if (status < 0)
        return status != WEFT_E_AGAIN;
    credit_grant(channel, payload_length(frame));
    if (status == WEFT_CONSUMED) {
        channel->in.ack_wanted |= (frame->flags & FRAME_WANT_ACK) != 0;
        count_done_late(channel);
        return true;
    }
    if (receive && !is_write) {
        start_message(channel, frame, receive, bytes, present);
        return true;
    }
    channel->piggybacks_acks = true;
    conn_begin_filling(channel->conn, receive);
    start_access(channel, frame, bytes, present);
    return true;
}

/* ---- Unexpected operations ---- */

/* A peer that kept to the protocol loses only the connection. Returns the link's error, or 0. */
static int refuse_unexpected(struct channel *channel, int status)
{
    if (status == WEFT_E_PROTOCOL)
        return status;
    fail_peer_op(channel, status);
    return 0;
}

/*
 * Copies an operation that must wait. But if this service has delivered a message, the frame stays
 * in the pipe: the program is likely to post a receive next, which saves two copies.
 */
static NOINLINE int queue_unexpected(struct channel *channel, const struct frame *frame,
                                     const uint8_t *bytes, size_t present)
{
    struct target *in = &channel->in;
    if (channel->link->delivered)
        return TARGET_LATER;
    uint32_t cost = WIRE_OP_COST + frame->length;
    size_t capacity = min_size(payload_length(frame), credit_capacity(channel));
    struct unexpected *op = malloc(sizeof *op + capacity);
    int status = op ? credit_charge(channel, cost) : WEFT_E_NO_MEMORY;
    in->left = payload_length(frame) - present;
    if (status < 0) {
        free(op);
        return refuse_unexpected(channel, status);
    }
    *op = (struct unexpected){
        .frame = *frame, .filled = (uint32_t)present, .capacity = (uint32_t)capacity, .cost = cost
    };
    memcpy(op->payload, bytes, present);
    fifo_push(&in->unexpected, &op->node);
    conn_count_waiting(channel->conn, 1);
    if (frame->flags & FRAME_WANT_ACK) {
        in->ack_wanted = true;
        make_ack_due(channel); /* for the earlier operations, which are done */
    }
    return 0;
}

/* The operation is out of the list while it starts, since a failure frees all that are in it. */
static bool start_oldest_unexpected(struct channel *channel)
{
    struct target *in = &channel->in;
    struct unexpected *op = CONTAINER_OF(fifo_pop(&in->unexpected), struct unexpected, node);
    conn_count_waiting(channel->conn, -1);
    if (!start_peer_op(channel, &op->frame, op->payload, op->filled)) {
        fifo_push_front(&in->unexpected, &op->node);
        conn_count_waiting(channel->conn, 1);
        return false;
    }
    unexpected_free(channel, op);
    return true;
}

void target_resume(struct channel *channel)
{
    while (channel->in.unexpected.head)
        if (!start_oldest_unexpected(channel))
            return;
    if (channel->in.ended)
        channel_begin_closing(channel);
}

/* ---- Arrival ---- */

static bool is_malformed(const struct channel *channel, const struct frame *frame)
{
    if (channel->in.left || channel->in.ended ||
        (frame->type != WEFT_SEND && !(frame->flags & FRAME_HAS_ACCESS)))
        return true;
    /* A placing pool needs the message's head in the first frame. */
    if (frame->type == WEFT_SEND &&
        frame->length < min_size(payload_length(frame), WIRE_MIN_FRAGMENT))
        return true;
    return frame->length > payload_length(frame) || payload_length(frame) > MAX_OP_LENGTH;
}

NOINLINE int target_take_op(struct channel *channel, const struct frame *frame,
                            const uint8_t *bytes, size_t present)
{
    if (is_malformed(channel, frame))
        return link_violation("an operation is malformed or out of place");
    if (!channel_is_failing(channel) &&
        (channel->in.unexpected.head || !start_peer_op(channel, frame, bytes, present)))
        return queue_unexpected(channel, frame, bytes, present);
    channel->in.left = payload_length(frame) - present;
    return 0;
}

/* A copy of the frame for the slow paths, so that the fast path's frame can stay in registers. */
#define IN_MEMORY(frame)                                                                           \
    (&(struct frame){ WEFT_SEND, (frame)->flags, .length = (frame)->length,                        \
                      .argument = (frame)->argument })

/* Completes the receive, if the message fits its first buffer. */
static ALWAYS_INLINE bool fill_first_buffer(struct conn *conn, struct op *receive,
                                            const uint8_t *bytes, size_t length)
{
    const weft_buffer *first = receive->inline_buffers;
    if (UNLIKELY(length > first->length) || UNLIKELY(!first->data) || UNLIKELY(!op_usable(receive)))
        return false;
    copy_ordered(first->data, bytes, length);
    conn_finish_receive(conn, receive, WEFT_OK, length);
    return true;
}

int target_take_whole_message(struct channel *channel, const struct frame *frame,
                              const uint8_t *bytes)
{
    struct conn *conn = channel->conn;
    struct link *link = channel->link;
    struct op *receive = NULL;
    size_t length = frame->length;
    int status = claim_receive(channel, frame, false, bytes, length, &receive);
    if (UNLIKELY(status < 0))
        return status == WEFT_E_AGAIN ? queue_unexpected(channel, IN_MEMORY(frame), bytes, length)
                                      : 0;
    bool is_consumed = status > 0;
    if (is_consumed || fill_first_buffer(conn, receive, bytes, length)) {
        link->delivered = true;
        count_done(channel, frame->flags & FRAME_WANT_ACK);
    } else {
        start_message(channel, IN_MEMORY(frame), receive, bytes, length);
    }
    credit_grant(channel, length);
    return 0;
}

int target_take_data(struct channel *channel, size_t length)
{
    if (!length || length > channel->in.left)
        return link_violation("it sent more payload than it announced");
    if (!channel->in.unexpected.head)
        return 0;
    struct unexpected *op = CONTAINER_OF(channel->in.unexpected.tail, struct unexpected, node);
    int status = credit_charge(channel, length);
    if (status < 0)
        return refuse_unexpected(channel, status);
    op->cost += (uint32_t)length;
    return length > op->capacity - op->filled ? refuse_unexpected(channel, WEFT_E_LIMIT) : 0;
}
