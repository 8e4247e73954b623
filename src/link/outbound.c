/* SPDX-License-Identifier: BSD-3-Clause */
/* This side's operations: sending them within the window, and ending them in order. */
#include "link/channel.h"
#include "link/direct.h"

enum {
    MIN_FRAGMENT = 4 * KIB,  /* rather wait for a grant than send less */
    GATHER_LIMIT = 16 * KIB, /* a longer buffer gets a frame to itself, and is not copied here */
    /*
     * An operation goes direct only when all before it are done. A stream that has begun in the
     * pipe would never get there, so after this much it waits once.
     */
    DETOUR_LIMIT = 32 * KIB,
    DETOUR_COST = KIB,
};

static bool ends_on_departure(unsigned type, unsigned flags)
{
    return type == WEFT_SEND && !(flags & WEFT_DELIVERED);
}

/* What the window has room for; negative if the peer's grants are nonsense. */
static ALWAYS_INLINE int64_t credit(const struct channel *channel)
{
    return (int64_t)(channel->out.granted + channel->link->peer_window - channel->out.spent);
}

/* ---- The fast path ---- */

static ALWAYS_INLINE bool may_send_now(const struct channel *channel, size_t length, uint32_t flags)
{
    return !(flags & WEFT_DELIVERED) && LIKELY(!channel->link->blocked) &&
           LIKELY(!channel->in.replies.head) &&
           LIKELY(credit(channel) >= (int64_t)(WIRE_REQUEST_COST + length));
}

static ALWAYS_INLINE void note_sent_now(struct outbound *out, size_t length)
{
    out->spent += WIRE_REQUEST_COST + length;
    out->sent++;
    out->asked = false;
    out->detour = 0;
}

static NOINLINE bool send_any_now(struct conn *conn, const void *data, size_t length,
                                  uint32_t flags, uint32_t immediate)
{
    struct channel *channel = conn->channel;
    struct link *link = channel->link;
    bool holds = link->pipe->holds;
    if ((holds && !(flags & WEFT_SILENT)) || length > link->pipe->max_payload ||
        !may_send_now(channel, length, flags) ||
        !channel_emit(channel, WEFT_SEND, flags & WEFT_IMMEDIATE ? FRAME_IMMEDIATE : 0, immediate,
                      data, length))
        return false;
    note_sent_now(&channel->out, length);
    if (holds)
        link_flush_or_hold(link);
    return true;
}

/* A short message needs nothing from the pipe until it is whole. */
static bool send_now(struct conn *conn, const void *data, size_t length, uint32_t flags,
                     uint32_t immediate)
{
    struct channel *channel = conn->channel;
    struct pipe *pipe = channel->link->pipe;
    struct frame *frame = (void *)pipe->room;
    if (!frame || length > PIPE_SHORT - sizeof *frame || !may_send_now(channel, length, flags))
        return send_any_now(conn, data, length, flags, immediate);
    channel_write_frame(channel, frame, WEFT_SEND, flags & WEFT_IMMEDIATE ? FRAME_IMMEDIATE : 0,
                        length, immediate);
    copy_bytes(frame + 1, data, length);
    note_sent_now(&channel->out, length);
    pipe->ops->commit_room(pipe, sizeof *frame + length);
    return true;
}

static ALWAYS_INLINE bool may_go_direct_now(const struct channel *channel, size_t length)
{
    return channel->out.done == channel->out.sent && length <= DIRECT_STEP;
}

static ALWAYS_INLINE bool write_into(struct conn *conn, const struct mapping *mapping,
                                     const void *data, size_t length, uint32_t flags,
                                     uint64_t address)
{
    const struct channel *channel = conn->channel;
    if (UNLIKELY(!may_go_direct_now(channel, length) ||
                 !direct_allows(channel, mapping, WEFT_WRITE, flags, address, length)))
        return false;
    conn->direct++;
    if (LIKELY(length))
        copy_last_byte_last(direct_place(mapping, address), data, length);
    return true;
}

static NOINLINE bool write_any_now(struct conn *conn, const void *data, size_t length,
                                   uint32_t flags, uint64_t address, uint32_t key)
{
    struct link *link = ((struct channel *)conn->channel)->link;
    link->written = map_get(&link->mappings, key);
    return link->written && write_into(conn, link->written, data, length, flags, address);
}

/* A short write to the same region as the last needs no look-up, and no call. */
static bool write_now(struct conn *conn, const void *data, size_t length, uint32_t flags,
                      uint64_t address, uint32_t key)
{
    const struct mapping *mapping = ((struct channel *)conn->channel)->link->written;
    if (!mapping || mapping->extent.key != key || length > COPY_INLINE)
        return write_any_now(conn, data, length, flags, address, key);
    return write_into(conn, mapping, data, length, flags, address);
}

static bool access_now(struct conn *conn, const weft_op *op, size_t length)
{
    if (!may_go_direct_now(conn->channel, length))
        return false;
    const struct mapping *mapping =
        direct_find(conn->channel, op->type, op->flags, op->remote, length);
    struct cursor cursor = cursor_at_start(op->buffers);
    if (!mapping || !direct_apply(mapping, op->type, op->remote.address, &cursor, length,
                                  op->operand, op->compare))
        return false;
    conn->direct++;
    return true;
}

const struct shortcuts outbound_shortcuts = { .send = send_now,
                                              .write = write_now,
                                              .access = access_now };

/* ---- Sending in turns ---- */

static void move_to(struct outbound *out, struct op *op)
{
    out->next = op;
    out->offset = 0;
    out->direct = false;
    if (op)
        out->cursor = cursor_at_start(op->buffers);
}

void outbound_post(struct conn *conn, struct op *first)
{
    struct channel *channel = conn->channel;
    /* The program may be answering what the peer sent after a read, so that reply must go first. */
    for (struct op *op = first; op; op = op_next(op))
        op->after = channel->in.replies_made;
    if (!channel->out.next)
        move_to(&channel->out, first);
    channel_schedule(channel, true);
    link_push(channel->link);
}

/* Has the peer acknowledge all that was sent, as it goes. */
static void ask_for_ack(struct channel *channel)
{
    struct outbound *out = &channel->out;
    out->must_ask |= !out->asked && out->done != out->sent;
    out->asked = true;
}

/* Silent operations ask only when the queue begins to fill. */
static bool wants_ack(const struct channel *channel, const weft_event *event)
{
    if (channel->closing)
        return true;
    if (request_has_reply(event->type))
        return false;
    if (ends_on_departure(event->type, event->flags) && !channel->out.needs_ack)
        return false;
    return !(event->flags & WEFT_SILENT) || channel->conn->posted > channel->conn->depth / 2;
}

static unsigned request_flags(const struct channel *channel, const weft_event *event, size_t part)
{
    return (event->type != WEFT_SEND || part < event->length ? FRAME_EXTENDED : 0) |
           (wants_ack(channel, event) ? FRAME_WANT_ACK : 0) |
           (event->flags & WEFT_IMMEDIATE ? FRAME_IMMEDIATE : 0) |
           (event->flags & WEFT_DURABLE ? FRAME_DURABLE : 0);
}

static void write_access(struct header *header, const struct op *op)
{
    const weft_event *event = &op->notice.event;
    header->access.address = op->remote.address;
    header->access.value = event->type >= WEFT_ATOMIC_WRITE ? op->operand : event->length;
    header->access.key = op->remote.key;
    header->access.reserved = 0;
    if (event->type == WEFT_COMPARE_SWAP)
        header->compare = op->compare;
}

/* A payload that lies together is left to the pipe, which may not need to copy it. */
static bool emit_part(struct channel *channel, const struct op *op, unsigned type, unsigned flags,
                      size_t part)
{
    struct cursor *cursor = &channel->out.cursor;
    size_t size = header_size(type, flags);
    struct header *header =
        channel_begin_frame(channel, type, flags, part, op->notice.event.immediate);
    if (!header)
        return false;
    if (flags & FRAME_EXTENDED)
        write_access(header, op);
    if (part && cursor_span(cursor) >= part) {
        channel_commit(channel, size, cursor_data(cursor), part);
        cursor->offset += part;
    } else {
        cursor_gather(cursor, (uint8_t *)header + size, part);
        channel_commit(channel, size + part, NULL, 0);
    }
    return true;
}

/* How much of the payload's `left` bytes the next frame takes; negative if it must wait. */
static int64_t next_part(struct channel *channel, size_t left)
{
    struct outbound *out = &channel->out;
    int64_t room = credit(channel) - (out->offset ? 0 : WIRE_REQUEST_COST);
    size_t part = min_size(left, channel->link->pipe->max_payload);
    if (part > GATHER_LIMIT)
        part = min_size(part, max_size(cursor_span(&out->cursor), GATHER_LIMIT));
    if (room < (int64_t)min_size(part, MIN_FRAGMENT))
        return -1;
    return (int64_t)min_size(part, (size_t)room);
}

static void note_started(struct channel *channel, struct op *op, bool asked)
{
    struct outbound *out = &channel->out;
    const weft_event *event = &op->notice.event;
    op->sequence = out->sent + 1;
    out->spent += WIRE_REQUEST_COST;
    out->asked = asked;
    /* A reply brings the acknowledgement of all before it. */
    if (asked || request_has_reply(event->type))
        out->needs_ack = false;
    else if (!ends_on_departure(event->type, event->flags))
        out->needs_ack = true;
}

static void note_sent(struct channel *channel, struct op *op)
{
    struct outbound *out = &channel->out;
    struct link *link = channel->link;
    const weft_event *event = &op->notice.event;
    out->sent++;
    out->unanswered += request_has_reply(event->type);
    move_to(out, op_next(op));
    if (!ends_on_departure(event->type, event->flags))
        return;
    op->mark = link->pipe->committed;
    if (op->mark <= link->pipe->departed)
        outbound_complete(channel);
    else if (!list_linked(&channel->departing))
        list_append(&link->departing, &channel->departing);
}

static enum turn send_part(struct channel *channel, struct op *op)
{
    struct outbound *out = &channel->out;
    const weft_event *event = &op->notice.event;
    size_t left = request_has_payload(event->type) ? event->length - out->offset : 0;
    int64_t part = next_part(channel, left);
    if (part < 0)
        return TURN_IDLE;
    unsigned flags = out->offset ? 0 : request_flags(channel, event, (size_t)part);
    if (!emit_part(channel, op, out->offset ? FRAME_DATA : event->type, flags, (size_t)part))
        return TURN_FULL;
    if (!out->offset)
        note_started(channel, op, flags & FRAME_WANT_ACK);
    out->offset += (size_t)part;
    out->spent += (size_t)part;
    out->tail = channel->link->pipe->committed;
    channel->link->output_work += (size_t)part;
    channel->conn->activity++;
    if ((size_t)part == left)
        note_sent(channel, op);
    return out->next ? TURN_AGAIN : TURN_IDLE;
}

/* A region that is revoked on the way sends the operation through the pipe, to fail there. */
static enum turn copy_part(struct channel *channel, struct op *op)
{
    struct outbound *out = &channel->out;
    const weft_event *event = &op->notice.event;
    size_t part = min_size(event->length - out->offset, DIRECT_STEP);
    const struct mapping *mapping =
        direct_find(channel, event->type, event->flags, op->remote, event->length);
    if (!mapping || !direct_apply(mapping, event->type, op->remote.address + out->offset,
                                  &out->cursor, part, op->operand, op->compare)) {
        move_to(out, op);
        return TURN_AGAIN;
    }
    out->offset += part;
    channel->link->output_work += part;
    channel->conn->activity++;
    if (out->offset == event->length) {
        move_to(out, op_next(op));
        channel->conn->direct++;
        conn_finish_oldest(channel->conn);
    }
    return out->next ? TURN_AGAIN : TURN_IDLE;
}

/* Chooses the way for an operation that has not started. False if it must wait. */
static bool may_start(struct channel *channel, const struct op *op)
{
    struct outbound *out = &channel->out;
    const weft_event *event = &op->notice.event;
    if ((int32_t)(op->after - channel->in.replies_sent) > 0 ||
        (event->flags & WEFT_FENCE && out->unanswered) ||
        (request_has_reply(event->type) && out->unanswered == WIRE_MAX_REPLIES))
        return false;
    if (event->type == WEFT_SEND ||
        !direct_find(channel, event->type, event->flags, op->remote, event->length)) {
        out->detour = 0;
        return true;
    }
    out->direct = op == conn_oldest(channel->conn) && out->done == out->sent;
    if (out->direct)
        return true;
    if (out->detour + event->length <= DETOUR_LIMIT) {
        out->detour += (uint32_t)event->length + DETOUR_COST;
        return true;
    }
    ask_for_ack(channel);
    return false;
}

enum turn outbound_send(struct channel *channel)
{
    struct op *op = channel->out.next;
    if (!channel->out.offset && !may_start(channel, op))
        return TURN_IDLE;
    if (UNLIKELY(!op_usable(op))) {
        channel_fail_own(channel, op, WEFT_E_STALE);
        return TURN_IDLE;
    }
    return channel->out.direct ? copy_part(channel, op) : send_part(channel, op);
}

/* ---- Completion ---- */

void outbound_complete(struct channel *channel)
{
    struct conn *conn = channel->conn;
    uint64_t departed = channel->link->pipe->departed;
    for (struct op *op = NULL; (op = conn_oldest(conn)) != channel->out.next;) {
        const weft_event *event = &op->notice.event;
        bool acknowledged = (int32_t)(channel->out.done - op->sequence) >= 0;
        if (request_has_reply(event->type) ||
            !(acknowledged ||
              (ends_on_departure(event->type, event->flags) && op->mark <= departed)))
            return;
        conn_finish_oldest(conn);
    }
}

void outbound_after_news(struct channel *channel)
{
    channel->conn->activity++;
    if (channel->conn->sends.head)
        outbound_complete(channel);
    if (channel->out.next || channel->closing)
        channel_schedule(channel, true);
}

/* Its frame has acknowledged all before it, so a reply is always for the oldest operation. */
int outbound_begin_reply(struct channel *channel, size_t length)
{
    struct outbound *out = &channel->out;
    struct op *op = conn_oldest(channel->conn);
    if (op == out->next || !request_has_reply(op->notice.event.type) ||
        length > op->notice.event.length - out->reply_offset)
        return link_violation("it sent a reply that nothing asked for");
    if (!out->reply_offset)
        out->reply_cursor = cursor_at_start(op->buffers);
    return 0;
}

struct cursor *outbound_reply_sink(struct channel *channel)
{
    struct op *op = conn_oldest(channel->conn);
    if (UNLIKELY(!op->notice.event.status && !op_usable(op)))
        channel_fail_own(channel, op, WEFT_E_STALE);
    return op->notice.event.status ? NULL : &channel->out.reply_cursor;
}

void outbound_reply_advance(struct channel *channel, size_t length)
{
    struct outbound *out = &channel->out;
    const weft_event *event = &conn_oldest(channel->conn)->notice.event;
    out->reply_offset += length;
    channel->conn->activity++;
    if (out->reply_offset < event->length || event->status)
        return;
    out->reply_offset = 0;
    out->unanswered--;
    conn_finish_oldest(channel->conn);
    outbound_after_news(channel);
}
