/* SPDX-License-Identifier: BSD-3-Clause */
/* The peer's requests: checking them, carrying them out in order, holding those that wait. */
#include "core/durable.h"
#include "core/pool.h"
#include "core/run.h"
#include "link/channel.h"
#include "link/direct.h"

/* A request that waits. Only the last can be incomplete, and the window bounds them all. */
struct held {
    struct fifo_node node;
    struct header header;
    size_t filled;
    uint8_t payload[];
};

_Static_assert(sizeof(struct held) + 2 * sizeof(size_t) <= WIRE_REQUEST_COST,
               "with malloc's share");

static uint64_t payload_length(const struct header *header)
{
    if (!request_has_payload(header->frame.type))
        return 0;
    return header->frame.flags & FRAME_EXTENDED ? header->access.value : header->frame.length;
}

static bool needs_receive(const struct frame *frame)
{
    return frame->type == WEFT_SEND ||
           (frame->type == WEFT_WRITE && frame->flags & FRAME_IMMEDIATE);
}

/* The request that has started, or is about to, has failed. */
static COLD void fail(struct channel *channel, int status)
{
    channel_fail_peers(channel, channel->in.done + 1, status);
}

static void owe_ack(struct channel *channel, bool urgent)
{
    channel->in.ack_due = true;
    channel_schedule(channel, urgent);
}

/* ---- Finishing ---- */

static ALWAYS_INLINE void deliver(struct channel *channel, int status, size_t length)
{
    conn_finish_filling(channel->conn, status, length);
    if (LIKELY(channel->link))
        channel->link->delivered = true;
}

static COLD void fail_receive(struct channel *channel, int status, size_t length)
{
    deliver(channel, status, length);
    fail(channel, status);
}

static ALWAYS_INLINE void count_done(struct channel *channel)
{
    struct inbound *in = &channel->in;
    in->done++;
    if (in->ack_wanted) {
        in->ack_wanted = in->held.head != NULL;
        owe_ack(channel, false);
    }
}

static int note_written(struct channel *channel, const struct region *region, uint8_t *data,
                        size_t length)
{
    return region->storage == STORAGE_NONE
               ? 0
               : durable_note_write(channel->conn, region, data, length);
}

static void finish_write(struct channel *channel)
{
    struct conn *conn = channel->conn;
    const weft_buffer *target = &channel->in.target;
    const struct region *region = handle_object(target->region, HANDLE_REGION, conn->context->lock);
    int status = region ? note_written(channel, region, target->data, target->length) : 0;
    if (status < 0) {
        fail(channel, status);
        return;
    }
    if (conn->filling)
        deliver(channel, WEFT_OK, channel->in.length);
    count_done(channel);
}

static ALWAYS_INLINE void finish_payload(struct channel *channel)
{
    if (channel->in.type == WEFT_WRITE) {
        finish_write(channel);
        return;
    }
    deliver(channel, WEFT_OK, channel->in.length);
    count_done(channel);
}

/* ---- Payload ---- */

/* Checked anew for each piece: the program may have closed the region since the last. */
static ALWAYS_INLINE bool destination_is_open(struct channel *channel)
{
    if (channel->in.type == WEFT_SEND ? op_usable(channel->conn->filling)
                                      : region_is_open(channel->in.target.region))
        return true;
    if (channel->in.type == WEFT_SEND)
        fail_receive(channel, WEFT_E_STALE, 0);
    else
        fail(channel, WEFT_E_NO_REGION);
    return false;
}

static ALWAYS_INLINE void store(struct channel *channel, const uint8_t *bytes, size_t length)
{
    struct inbound *in = &channel->in;
    if (UNLIKELY(!destination_is_open(channel)))
        return;
    in->unfilled -= length;
    if (in->type == WEFT_WRITE && !in->unfilled)
        copy_last_byte_last(cursor_data(&in->cursor), bytes, length);
    else
        cursor_scatter(&in->cursor, bytes, length);
    if (!in->unfilled)
        finish_payload(channel);
}

void inbound_absorb(struct channel *channel, const uint8_t *bytes, size_t length)
{
    struct inbound *in = &channel->in;
    in->left -= length;
    if (UNLIKELY(in->held.head)) {
        struct held *held = CONTAINER_OF(in->held.tail, struct held, node);
        memcpy(held->payload + held->filled, bytes, length);
        held->filled += length;
    } else if (LIKELY(!channel->fault)) {
        store(channel, bytes, length);
    }
}

struct cursor *inbound_sink(struct channel *channel)
{
    if (channel->fault || channel->in.held.head || !destination_is_open(channel))
        return NULL;
    return &channel->in.cursor;
}

void inbound_advance(struct channel *channel, size_t length)
{
    channel->in.left -= length;
    channel->in.unfilled -= length;
}

/* ---- Starting ---- */

/* Finds the bytes that a request names, if the peer may do that to them. */
static int resolve(struct channel *channel, const struct header *header,
                   const struct region **region, weft_buffer *bytes)
{
    const struct access *access = &header->access;
    struct regions *regions = &channel->conn->context->regions;
    unsigned type = header->frame.type;
    bool sized = type == WEFT_WRITE || type == WEFT_READ;
    regions->accesses++;
    *bytes = (weft_buffer){ 0 };
    if (sized && !access->value)
        return 0;
    const struct region *found = map_get(&regions->by_key, access->key);
    if (!found)
        return WEFT_E_NO_REGION;
    int status = extent_check(&found->extent, channel->conn->domain, type,
                              header->frame.flags & FRAME_DURABLE ? WEFT_DURABLE : 0,
                              access->address, access->value);
    if (status < 0)
        return status;
    *region = found;
    *bytes = (weft_buffer){ .data = found->data + (access->address - found->extent.address),
                            .length = sized ? access->value : sizeof(uint64_t),
                            .region = found->handle };
    if (found->fd >= 0 && channel->link)
        direct_offer(channel->link, found);
    return 0;
}

static int apply_atomic(struct channel *channel, const struct header *header,
                        const struct region *region, uint8_t *word)
{
    unsigned type = header->frame.type;
    uint64_t old = word_apply(word, type, header->access.value,
                              type == WEFT_COMPARE_SWAP ? header->compare : 0);
    int status = note_written(channel, region, word, sizeof old);
    return status < 0 || type == WEFT_ATOMIC_WRITE ? status : reply_with_word(channel, old);
}

static int start_access(struct channel *channel, const struct header *header)
{
    const struct region *region = NULL;
    weft_buffer *bytes = &channel->in.target;
    int status = resolve(channel, header, &region, bytes);
    if (status < 0)
        return status;
    switch (header->frame.type) {
    case WEFT_WRITE:
        channel->in.cursor = cursor_at_start(bytes);
        return 0;
    case WEFT_READ:
        return reply_with_bytes(channel, *bytes);
    case WEFT_FLUSH:
        bytes->length = header->access.value;
        return header->frame.flags & FRAME_DURABLE ? reply_when_durable(channel, *bytes)
                                                   : reply_with_bytes(channel, (weft_buffer){ 0 });
    default:
        return region ? apply_atomic(channel, header, region, bytes->data) : WEFT_E_NO_REGION;
    }
}

/* Its whole cost is granted at once, so that a long payload streams on into its buffer. */
static ALWAYS_INLINE void grant(struct channel *channel, uint64_t cost)
{
    struct inbound *in = &channel->in;
    in->granted += cost;
    if (UNLIKELY(in->granted - in->told >= WIRE_WINDOW / 2))
        owe_ack(channel, true);
}

static ALWAYS_INLINE void label_receive(weft_event *event, const struct frame *frame)
{
    if (frame->flags & FRAME_IMMEDIATE) {
        event->flags = WEFT_IMMEDIATE | (frame->type == WEFT_WRITE ? WEFT_WRITTEN : 0);
        event->immediate = frame->argument;
    }
}

static ALWAYS_INLINE void start(struct channel *channel, const struct header *header)
{
    struct inbound *in = &channel->in;
    struct op *receive = channel->conn->filling;
    uint64_t length = payload_length(header);
    grant(channel, WIRE_REQUEST_COST + length);
    in->type = header->frame.type;
    in->length = in->unfilled = length;
    if (receive)
        label_receive(&receive->notice.event, &header->frame);

    if (in->type != WEFT_SEND) {
        int status = start_access(channel, header);
        if (status < 0)
            fail(channel, status);
        else if (in->type != WEFT_WRITE)
            count_done(channel);
        else if (!length)
            finish_write(channel);
    } else if (UNLIKELY(length > channel->conn->filling->notice.event.length)) {
        fail_receive(channel, WEFT_E_TOO_LONG, length);
    } else {
        in->cursor = cursor_at_start(channel->conn->filling->buffers);
        if (!length)
            finish_payload(channel);
    }
}

/* ---- Holding ---- */

static NOINLINE void hold(struct channel *channel, const struct header *header)
{
    struct held *held = malloc(sizeof *held + min_size(channel->in.left, WIRE_WINDOW));
    if (!held) {
        fail(channel, WEFT_E_NO_MEMORY);
        return;
    }
    held->header = *header;
    held->filled = 0;
    fifo_push(&channel->in.held, &held->node);
    channel->conn->waiting++;
}

void inbound_resume(struct channel *channel)
{
    struct inbound *in = &channel->in;
    while (in->held.head) {
        struct held *held = CONTAINER_OF(in->held.head, struct held, node);
        if (needs_receive(&held->header.frame) && !conn_claim_receive(channel->conn))
            return;
        fifo_pop(&in->held);
        channel->conn->waiting--;
        start(channel, &held->header);
        if (held->filled && !channel->fault)
            store(channel, held->payload, held->filled);
        free(held);
    }
    if (channel->fin_received)
        channel_begin_closing(channel);
}

void inbound_drop_held(struct channel *channel)
{
    while (channel->in.held.head)
        free(fifo_pop(&channel->in.held));
    channel->conn->waiting = 0;
}

/* ---- Arrival ---- */

static ALWAYS_INLINE int charge(struct channel *channel, size_t cost)
{
    struct inbound *in = &channel->in;
    in->charged += cost;
    if (UNLIKELY((int64_t)(in->charged - in->granted) > WIRE_WINDOW) && !channel->fault)
        return link_violation("it sent more than its window allows");
    return 0;
}

int inbound_request(struct channel *channel, const struct header *header)
{
    struct inbound *in = &channel->in;
    const struct frame *frame = &header->frame;
    uint64_t length = payload_length(header);
    if (UNLIKELY(in->left || channel->fin_received || frame->length > length ||
                 length > MAX_OP_LENGTH ||
                 (frame->type != WEFT_SEND && !(frame->flags & FRAME_EXTENDED))))
        return link_violation("a request is malformed or out of place");
    if (UNLIKELY(channel->fault)) {
        in->left = length;
        return 0;
    }
    bool waits = in->held.head || (needs_receive(frame) && !conn_claim_receive(channel->conn));
    /* A program that has just got a message is likely to post a receive, which saves two copies. */
    if (UNLIKELY(waits) && channel->link->delivered)
        return INBOUND_LATER;
    if (UNLIKELY(charge(channel, WIRE_REQUEST_COST + frame->length) < 0))
        return WEFT_E_PROTOCOL;
    in->left = length;
    in->ack_wanted |= (frame->flags & FRAME_WANT_ACK) != 0;
    if (UNLIKELY(waits)) {
        hold(channel, header);
        if (frame->flags & FRAME_WANT_ACK)
            owe_ack(channel, false); /* for those before it, which are done */
    } else {
        start(channel, header);
    }
    return 0;
}

static ALWAYS_INLINE bool fits_plainly(const struct op *receive, size_t length)
{
    return receive && receive->count == 1 && length <= receive->single.length && op_usable(receive);
}

bool inbound_message_now(struct channel *channel, const struct frame *frame, const void *payload)
{
    struct inbound *in = &channel->in;
    struct conn *conn = channel->conn;
    struct fifo *receives = conn->pool ? &conn->pool->receives : &conn->receives;
    struct op *receive = op_of(receives->head);
    if (UNLIKELY(conn->state != WEFT_STATE_CONNECTED || in->left || in->held.head ||
                 !fits_plainly(receive, frame->length)))
        return false;
    copy_bytes(receive->single.data, payload, frame->length);
    fifo_pop(receives);
    label_receive(&receive->notice.event, frame);
    conn_finish_receive(conn, receive, WEFT_OK, frame->length);
    channel->link->delivered = true;
    in->charged += WIRE_REQUEST_COST + frame->length;
    in->ack_wanted |= (frame->flags & FRAME_WANT_ACK) != 0;
    grant(channel, WIRE_REQUEST_COST + frame->length);
    count_done(channel);
    return true;
}

size_t inbound_message_run(struct channel *channel, const struct frame *first, const uint8_t *bytes,
                           size_t available)
{
    struct conn *conn = channel->conn;
    const struct frame model = *first;
    struct run run = run_begin(conn);
    size_t taken = 0;
    while (available - taken >= sizeof model &&
           memcmp(bytes + taken, &model, offsetof(struct frame, length)) == 0) {
        size_t length = ((const volatile struct frame *)(bytes + taken))->length; /* just once */
        if (length > available - taken - sizeof model || !fits_plainly(run.next, length))
            break;
        copy_bytes(run.next->single.data, bytes + taken + sizeof model, length);
        run_add(&run, length);
        taken += sizeof model + length;
    }
    size_t payload = taken - run.count * sizeof model;
    run_finish(conn, &run, payload);
    channel->in.charged += run.count * WIRE_REQUEST_COST + payload;
    channel->in.done += (uint32_t)run.count;
    grant(channel, run.count * WIRE_REQUEST_COST + payload);
    return taken;
}

int inbound_data(struct channel *channel, size_t length)
{
    if (!length || length > channel->in.left)
        return link_violation("it sent more payload than it announced");
    return charge(channel, length);
}

void inbound_want_ack(struct channel *channel)
{
    channel->in.ack_wanted = channel->in.held.head || channel->in.left;
    owe_ack(channel, true);
}
