/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Sending this side's operations, within the peer's credit. An operation starts within its post if
 * it fits one frame, has credit, awaits no reply, and has nothing queued ahead of it. Any other
 * waits in the connection's send queue, and is sent in the channel's turns. Both ways use
 * send_op_frame(). completion.c takes over once an operation is sent.
 */
#include "link/initiator.h"

#include "link/direct.h"
#include "link/fast_path.h"
#include "link/writer.h"

_Static_assert((int)FAST_PATH_LIMIT <= SHM_MAX_PAYLOAD, "the fast path sends one frame");

enum {
    GATHER_LIMIT = 16 * KIB, /* a longer buffer gets its own frame, to avoid a gathering copy */
    /*
     * An operation can go direct only when all before it are done. Until then it may take a detour
     * through the pipe. A stream would do so for ever, so after this many bytes it waits once.
     */
    DETOUR_LIMIT = 32 * KIB,
    DETOUR_COST = KIB,
};

static ALWAYS_INLINE bool needs_receive(unsigned type, unsigned flags)
{
    return type == WEFT_SEND || flags & WEFT_IMMEDIATE;
}

/* ---- Sending an operation ---- */

/* Whether the peer has receives for all messages so far and `more`, so that no credit is needed. */
static bool is_expected(const struct channel *channel, unsigned more)
{
    return channel->link->version != WIRE_OLDEST_VERSION &&
           channel->out.messages + more <= channel->out.granted.receives;
}

/* How many of `left` bytes the next frame would take, given enough credit. */
static ALWAYS_INLINE size_t next_part(const struct channel *channel, struct cursor payload,
                                      size_t left)
{
    if (LIKELY(left <= GATHER_LIMIT))
        return left;
    size_t part = min_size(left, channel->link->pipe->max_payload);
    return min_size(part, max_size(cursor_span(&payload), GATHER_LIMIT));
}

/*
 * Whether the operation asks for an acknowledgement. A silent one asks only after a direct access,
 * when the send queue is half full, or if it is the first send that needs one: that turns on the
 * peer's piggybacking.
 */
static ALWAYS_INLINE bool wants_ack(const struct channel *channel, unsigned type, unsigned flags)
{
    unsigned reason = channel->out.ack_reason;
    if (awaits_reply(channel, type, flags) || (ends_on_departure(type, flags) && LIKELY(!reason)))
        return false;
    return !(flags & WEFT_SILENT) || reason == ACK_FOR_DIRECT ||
           (type == WEFT_SEND && !channel->out.asked) ||
           channel->conn->posted >= channel->conn->depth / 2;
}

static ALWAYS_INLINE void describe_access(struct frame *frame, const struct work_request *wr)
{
    frame->flags |= FRAME_HAS_ACCESS | (wr->flags & WEFT_DURABLE ? FRAME_DURABLE : 0);
    frame->key = wr->remote.key;
    frame->address = wr->remote.address;
    frame->value = wr->type >= WEFT_ATOMIC_WRITE ? wr->operand : wr->length;
    frame->compare = wr->compare;
}

/* Updates `asked` and `ack_reason`. A reply also acknowledges all earlier operations. */
static ALWAYS_INLINE void note_asking(struct channel *channel, const struct work_request *wr,
                                      bool asks)
{
    struct initiator *out = &channel->out;
    if (asks || awaits_reply(channel, wr->type, wr->flags)) {
        out->asked = out->sent + 1;
        if (out->ack_reason == ACK_FOR_DIRECT)
            out->after_direct = out->asked;
        out->ack_reason = ACK_FOR_NOTHING;
    } else if (!ends_on_departure(wr->type, wr->flags)) {
        out->ack_reason = ACK_FOR_EARLIER;
    }
}

/*
 * Whether the buffers stay valid until they have left the pipe, so that the pipe may borrow them.
 */
static ALWAYS_INLINE bool outlasts_post(const struct work_request *wr)
{
    bool may_end_at_once = wr->flags & WEFT_SILENT && ends_on_departure(wr->type, wr->flags);
    return !(wr->flags & WEFT_COPY) && !may_end_at_once;
}

/* Sends an operation's first frame, with `part` bytes of payload. False if the pipe is full. */
static ALWAYS_INLINE bool send_op_frame(struct channel *channel, const struct work_request *wr,
                                        struct cursor *payload, size_t part, unsigned flags,
                                        bool fast)
{
    struct initiator *out = &channel->out;
    struct frame frame = { .type = wr->type, .flags = flags, .length = (uint32_t)part };
    if (wants_ack(channel, wr->type, wr->flags))
        frame.flags |= FRAME_WANT_ACK;
    if (UNLIKELY(wr->flags & WEFT_IMMEDIATE)) {
        frame.flags |= FRAME_HAS_ARGUMENT;
        frame.argument = wr->immediate;
    }
    if (UNLIKELY(wr->flags & WEFT_SOLICITED))
        frame.flags |= FRAME_SOLICITED;
    if (wr->type != WEFT_SEND || part != wr->length)
        describe_access(&frame, wr);
    if (may_fail(channel, wr->type, wr->flags))
        frame.flags |= FRAME_MAY_FAIL;
    if (!fast && UNLIKELY(part >= PAD_FROM))
        channel_pad_before(channel, payload->data);
    struct chunk chunk = { .may_lend = outlasts_post(wr) };
    if (UNLIKELY(!channel_begin_frame(channel, &frame, &chunk, fast)))
        return false;
    out->credit -= (int64_t)(WIRE_OP_COST + part);
    out->messages += needs_receive(wr->type, wr->flags);
    note_asking(channel, wr, frame.flags & FRAME_WANT_ACK);
    out->sent += fast; /* on the fast path, this is the only frame */
    channel_end_frame(&chunk, payload, part, fast);
    return true;
}

/* Call it after an operation's last frame. True if its bytes have also left this process. */
static bool note_sent(struct channel *channel, struct op *record)
{
    struct link *link = channel->link;
    record->sequence = ++channel->out.sent;
    record->pipe_offset = link->pipe->committed;
    if (record->pipe_offset <= link->pipe->departed)
        return true;
    if (!list_linked(&channel->departing))
        list_append(&link->departing, &channel->departing);
    return false;
}

/* ---- Starting within the post ---- */

/*
 * Whether the operation can go out at once, in one frame. Queued replies go first: this operation
 * may answer a message that the peer sent after its read.
 */
static ALWAYS_INLINE bool may_send_now(const struct channel *channel, const struct work_request *wr)
{
    if (UNLIKELY(channel->link->blocked || channel->in.replies.head) ||
        UNLIKELY(wr->flags & WEFT_FENCE && channel->out.unanswered) ||
        next_part(channel, work_request_cursor(wr), wr->length) < wr->length)
        return false;
    return LIKELY(channel->out.credit >= (int64_t)(WIRE_OP_COST + wr->length)) ||
           is_expected(channel, needs_receive(wr->type, wr->flags));
}

/*
 * Whether the frame just sent is a plain message, which only the peer's program waits for: it
 * neither asks for an acknowledgement nor carries a due one. A due one leaves the channel in
 * `turns`.
 */
static ALWAYS_INLINE bool was_plain_message(const struct channel *channel, unsigned type)
{
    return type == WEFT_SEND && channel->out.asked != channel->out.sent &&
           !list_linked(&channel->turn);
}

static ALWAYS_INLINE unsigned start_in_pipe(struct conn *conn, const struct work_request *wr,
                                            struct op *record, bool fast)
{
    struct channel *channel = conn->channel;
    struct pipe *pipe = channel->link->pipe;
    struct cursor payload = work_request_cursor(wr);
    bool may_end = ends_on_departure(wr->type, wr->flags) && !conn->sends.head;
    if (UNLIKELY(!may_send_now(channel, wr)) ||
        UNLIKELY(!send_op_frame(channel, wr, &payload, wr->length, 0, fast)))
        return 0;
    if (fast) { /* a ring needs no flush */
        if (!may_end) {
            record->sequence = channel->out.sent;
            record->pipe_offset = 0;
        }
        unsigned started = may_end ? START_SENT | START_ENDED : START_SENT;
        if (!shm_needs_doorbell(pipe))
            return started;
        if (!was_plain_message(channel, wr->type))
            shm_note_work(pipe);
        return started | START_NEEDS_DOORBELL;
    }
    bool has_left = note_sent(channel, record);
    unsigned started =
        START_SENT | (has_left || link_joins_burst(channel->link) ? 0 : START_NEEDS_DOORBELL);
    if (!may_end || !(has_left || wr->flags & WEFT_SILENT))
        return started;
    channel->link->completed_offset = record->pipe_offset;
    return started | START_ENDED;
}

static ALWAYS_INLINE bool all_is_done(const struct channel *channel)
{
    return channel->out.done == channel->out.sent;
}

static ALWAYS_INLINE void note_direct(struct channel *channel)
{
    conn_count_direct(channel->conn);
    channel->out.ack_reason = ACK_FOR_DIRECT;
}

static ALWAYS_INLINE unsigned start_direct(struct channel *channel, const struct mapping *mapping,
                                           const struct work_request *wr)
{
    struct cursor cursor = work_request_cursor(wr);
    if (!all_is_done(channel) || channel->conn->sends.head || wr->length > DIRECT_STEP ||
        wr->flags & WEFT_IMMEDIATE || !direct_apply(channel, mapping, wr, 0, &cursor, wr->length))
        return 0;
    note_direct(channel);
    return START_SENT | START_ENDED;
}

static ALWAYS_INLINE unsigned start_op(struct conn *conn, const struct work_request *wr,
                                       struct op *record, bool fast)
{
    struct channel *channel = conn->channel;
    if (conn->sends.head && UNLIKELY(channel->out.next))
        return 0;
    if (wr->type != WEFT_SEND) {
        const struct mapping *mapping = direct_find(channel, wr);
        if (mapping)
            return start_direct(channel, mapping, wr);
        if (awaits_reply(channel, wr->type, wr->flags))
            return 0; /* it needs a record that keeps the buffers for the reply */
    }
    return start_in_pipe(conn, wr, record, fast);
}

unsigned initiator_start(struct conn *conn, const struct work_request *wr, struct op *record)
{
    struct channel *channel = conn->channel;
    /*
     * Send due credit first. Behind a long payload, which is flushed at once, it would need a
     * packet.
     */
    if (UNLIKELY(channel->in.credit_due) && channel->link->pipe->holds && !channel->link->blocked)
        channel_send_credit(channel);
    return start_op(conn, wr, record, false);
}

bool initiator_has_fast_path(const struct conn *conn)
{
    const struct channel *channel = conn->channel;
    return pipe_is_shm(channel->link->pipe);
}

void link_prepare_start(const struct conn *conn)
{
    const struct channel *channel = conn->channel;
    shm_prepare_write(channel->link->pipe);
}

unsigned link_start_fast(struct conn *conn, const struct work_request *wr, struct op *record)
{
    const struct channel *channel = conn->channel;
    ASSUME(wr->length <= wr->limit);
    /* NOLINTNEXTLINE(bugprone-branch-clone): in the first copy the header's shape is a constant */
    if (LIKELY(!channel->out.ack_reason && !channel->piggybacks_acks))
        return start_op(conn, wr, record, true);
    return start_op(conn, wr, record, true);
}

/* ---- Sending in turns ---- */

static void move_to(struct initiator *out, struct op *record)
{
    out->next = record;
    out->offset = 0;
    out->direct = false;
    if (record)
        out->cursor = cursor_at_start(record->buffers);
}

void initiator_enqueue(struct channel *channel, struct op *first)
{
    for (struct op *record = first; record; record = op_next(record))
        record->after = channel->in.replies_made;
    if (!channel->out.next)
        move_to(&channel->out, first);
    channel_schedule(channel, true);
}

/* Cuts `*part` down to the credit. False if too little is left, so that the operation must wait. */
static bool fit_to_credit(const struct channel *channel, const struct work_request *wr, bool first,
                          size_t *part)
{
    int64_t room = channel->out.credit - (first ? WIRE_OP_COST : 0);
    if (is_expected(channel, first && needs_receive(wr->type, wr->flags)))
        return true;
    if (room < (int64_t)min_size(*part, WIRE_MIN_FRAGMENT))
        return false;
    *part = min_size(*part, (size_t)room);
    return true;
}

static enum turn finish_sending(struct channel *channel, struct op *record)
{
    struct initiator *out = &channel->out;
    out->unanswered += record_awaits_reply(channel, record);
    move_to(out, op_next(record));
    if (note_sent(channel, record))
        completion_advance(channel);
    return out->next ? TURN_AGAIN : TURN_IDLE;
}

static bool send_first_frame(struct channel *channel, const struct work_request *wr,
                             struct op *record, size_t part, unsigned flags)
{
    /* During a close, each acknowledgement shows that the peer makes progress. */
    if (conn_closes_in_order(channel->conn))
        flags |= FRAME_WANT_ACK;
    record->sequence = channel->out.sent + 1;
    return send_op_frame(channel, wr, &channel->out.cursor, part, flags, false);
}

static bool send_data(struct channel *channel, size_t part)
{
    struct frame frame = { .type = FRAME_DATA, .length = (uint32_t)part };
    if (!channel_send_frame(channel, &frame, &channel->out.cursor))
        return false;
    channel->out.credit -= (int64_t)part;
    return true;
}

static enum turn send_part(struct channel *channel, const struct work_request *wr,
                           struct op *record)
{
    struct initiator *out = &channel->out;
    size_t left = op_has_payload(wr->type) ? record->completion.event.length - out->offset : 0;
    size_t part = next_part(channel, out->cursor, left);
    if (!fit_to_credit(channel, wr, !out->offset, &part))
        return TURN_IDLE;
    if (part)
        cursor_span(&out->cursor);
    if (!(out->offset ? send_data(channel, part) : send_first_frame(channel, wr, record, part, 0)))
        return TURN_FULL;
    out->offset += part;
    out->tail = channel->link->pipe->committed;
    channel->link->output_work += part;
    channel->advanced = true;
    return part == left ? finish_sending(channel, record) : TURN_AGAIN;
}

/*
 * Ends a write with an immediate whose bytes went by direct access. The frame only takes a receive.
 */
static enum turn send_placed_write(struct channel *channel, const struct work_request *wr,
                                   struct op *record)
{
    size_t nothing = 0;
    channel->out.ack_reason = ACK_FOR_DIRECT;
    if (!fit_to_credit(channel, wr, true, &nothing))
        return TURN_IDLE;
    if (!send_first_frame(channel, wr, record, 0, FRAME_PLACED))
        return TURN_FULL;
    note_direct(channel);
    return finish_sending(channel, record);
}

/*
 * One step of a direct access. If the region is revoked, the operation restarts in the pipe, to
 * fail.
 */
static enum turn copy_part(struct channel *channel, const struct work_request *wr,
                           struct op *record)
{
    struct initiator *out = &channel->out;
    size_t length = record->completion.event.length;
    size_t left = length - out->offset;
    /* The last step is never shorter than a word, which must land whole. */
    size_t part = left < DIRECT_STEP + WORD ? left : DIRECT_STEP;
    const struct mapping *mapping = direct_find(channel, wr);
    bool is_placed = out->offset && !left;
    if (!is_placed &&
        (!mapping || !direct_apply(channel, mapping, wr, out->offset, &out->cursor, part))) {
        move_to(out, record);
        return TURN_AGAIN;
    }
    out->offset += part;
    channel->link->output_work += part;
    channel->advanced |= !is_placed;
    out->has_copied |= !is_placed;
    if (part < left)
        return TURN_AGAIN;
    if (wr->flags & WEFT_IMMEDIATE)
        return send_placed_write(channel, wr, record);
    move_to(out, op_next(record));
    note_direct(channel);
    conn_finish_oldest(channel->conn);
    return out->next ? TURN_AGAIN : TURN_IDLE;
}

/*
 * Whether an operation that could go direct should follow earlier ones through the pipe, and not
 * wait for them. A program that alternates one write and one notifying send waits, since the
 * acknowledgement is on its way. A write of up to a cache line does not: it may be a flag that
 * somebody spins on.
 */
static bool takes_detour(const struct channel *channel, const struct op *record)
{
    const struct initiator *out = &channel->out;
    size_t length = record->completion.event.length;
    bool is_lone_pair = out->after_direct == out->sent && out->sent - out->done == 1 &&
                        (!op_next(record) || !op_next(op_next(record)));
    return out->detour + length <= DETOUR_LIMIT && (!is_lone_pair || length <= CACHE_LINE);
}

/* Chooses between direct access and the pipe for an operation. False if it must wait. */
static bool may_start(struct channel *channel, const struct work_request *wr,
                      const struct op *record)
{
    struct initiator *out = &channel->out;
    size_t length = record->completion.event.length;
    if ((int32_t)(record->after - channel->in.replies_sent) > 0 ||
        (wr->flags & WEFT_FENCE && out->unanswered) ||
        (awaits_reply(channel, wr->type, wr->flags) &&
         out->unanswered >= (out->is_wide ? WIRE_WIDE_REPLIES : WIRE_MAX_REPLIES)))
        return false;
    if (wr->type == WEFT_SEND || !direct_find(channel, wr))
        return true;
    out->direct = record == conn_oldest(channel->conn) && all_is_done(channel);
    if (out->direct) {
        out->detour = 0;
        return true;
    }
    if (takes_detour(channel, record)) {
        out->detour += (uint32_t)length + DETOUR_COST;
        return true;
    }
    out->must_ask |= out->asked != out->sent && !all_is_done(channel);
    out->asked = out->sent;
    return false;
}

enum turn initiator_send(struct channel *channel)
{
    struct op *record = channel->out.next;
    const weft_event *event = &record->completion.event;
    direct_forbid_repeat(&channel->out, record);
    const struct work_request wr = { .type = event->type,
                                     .flags = event->flags,
                                     .length = event->length,
                                     .immediate = event->immediate,
                                     .remote = record->remote,
                                     .operand = record->operand,
                                     .compare = record->compare };
    if (!channel->out.offset && !may_start(channel, &wr, record))
        return TURN_IDLE;
    if (UNLIKELY(!op_usable(record))) {
        channel_fail_own(channel, record, WEFT_E_STALE);
        return TURN_IDLE;
    }
    return channel->out.direct ? copy_part(channel, &wr, record) : send_part(channel, &wr, record);
}
