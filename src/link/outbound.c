/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * This side's operations: starting them within the peer's credit, and ending them in order. One
 * that fits a frame starts within its post. Any other waits in the connection's list, and goes on
 * in the channel's turns. Both use send_request().
 */
#include "link/channel.h"
#include "link/direct.h"

enum {
    GATHER_LIMIT = 16 * KIB, /* a longer buffer gets a frame to itself, and is not copied here */
    /*
     * An operation goes direct only when all before it are done. A stream that has begun in the
     * pipe would never get there, so after this much it waits once.
     */
    DETOUR_LIMIT = 32 * KIB,
    DETOUR_COST = KIB,
};

static ALWAYS_INLINE bool ends_on_departure(unsigned type, unsigned flags)
{
    return type == WEFT_SEND && !(flags & WEFT_DELIVERED);
}

static ALWAYS_INLINE bool needs_receive(unsigned type, unsigned flags)
{
    return type == WEFT_SEND || flags & WEFT_IMMEDIATE;
}

/* ---- Sending a request ---- */

/* Whether every message so far and `more` have a receive, so that nothing can wait at the peer. */
static bool is_expected(const struct channel *channel, unsigned more)
{
    return channel->link->version != WIRE_OLDEST_VERSION &&
           channel->out.messages + more <= channel->out.granted.receives;
}

/* How much of `left` bytes the next frame would take if there were credit. */
static ALWAYS_INLINE size_t next_part(const struct channel *channel, struct cursor payload,
                                      size_t left)
{
    if (LIKELY(left <= GATHER_LIMIT))
        return left;
    size_t part = min_size(left, channel->link->pipe->max_payload);
    return min_size(part, max_size(cursor_span(&payload), GATHER_LIMIT));
}

/* Silent operations ask only when the queue begins to fill. */
static ALWAYS_INLINE bool wants_ack(const struct channel *channel, unsigned type, unsigned flags)
{
    unsigned reason = channel->out.ack_reason;
    if (request_has_reply(type) || (ends_on_departure(type, flags) && LIKELY(!reason)))
        return false;
    return !(flags & WEFT_SILENT) || reason == ACK_FOR_DIRECT ||
           channel->conn->posted >= channel->conn->depth / 2;
}

static ALWAYS_INLINE struct frame request_frame(const weft_op *op, size_t length, size_t part)
{
    struct frame frame = { .type = (uint8_t)op->type, .length = (uint32_t)part };
    if (op->flags & WEFT_IMMEDIATE) {
        frame.flags |= FRAME_HAS_ARGUMENT;
        frame.argument = op->immediate;
    }
    if (op->type == WEFT_SEND && part == length)
        return frame;
    frame.flags |= FRAME_HAS_ACCESS | (op->flags & WEFT_DURABLE ? FRAME_DURABLE : 0);
    frame.key = op->remote.key;
    frame.address = op->remote.address;
    frame.value = op->type >= WEFT_ATOMIC_WRITE ? op->operand : length;
    frame.compare = op->compare;
    return frame;
}

/* A reply brings the acknowledgement of all before it. */
static ALWAYS_INLINE void note_asking(struct outbound *out, const weft_op *op, bool asks)
{
    if (asks || request_has_reply(op->type)) {
        out->asked = out->sent + 1;
        if (out->ack_reason == ACK_FOR_DIRECT)
            out->after_direct = out->asked;
        out->ack_reason = ACK_FOR_NOTHING;
    } else if (!ends_on_departure(op->type, op->flags)) {
        out->ack_reason = ACK_FOR_EARLIER;
    }
}

/* Sends the first frame of an operation on `length` bytes, with `part` of them. */
static ALWAYS_INLINE bool send_request(struct channel *channel, const weft_op *op, size_t length,
                                       struct cursor *payload, size_t part, unsigned more_flags,
                                       bool on_shm)
{
    struct outbound *out = &channel->out;
    struct frame frame = request_frame(op, length, part);
    bool asks = more_flags & FRAME_WANT_ACK || wants_ack(channel, op->type, op->flags);
    frame.flags |= (uint8_t)(more_flags | (asks ? FRAME_WANT_ACK : 0));
    if (UNLIKELY(!channel_send(channel, &frame, payload, on_shm)))
        return false;
    out->credit -= (int64_t)(WIRE_REQUEST_COST + part);
    out->messages += needs_receive(op->type, op->flags);
    note_asking(out, op, asks);
    return true;
}

/* Its last byte has been committed. True if its bytes have also left this process. */
static ALWAYS_INLINE bool note_sent(struct channel *channel, struct op *record, bool on_shm)
{
    struct link *link = channel->link;
    record->sequence = ++channel->out.sent;
    record->mark = on_shm ? 0 : link->pipe->committed;
    if (on_shm || record->mark <= link->pipe->departed)
        return true;
    if (!list_linked(&channel->departing))
        list_append(&link->departing, &channel->departing);
    return false;
}

/* ---- Starting within the post ---- */

static ALWAYS_INLINE unsigned start_in_pipe(struct channel *channel, const weft_op *op,
                                            struct cursor payload, size_t length, struct op *record,
                                            bool on_shm)
{
    /* The program may be answering what the peer sent after a read, so that reply must go first. */
    if (UNLIKELY(channel->link->blocked || channel->in.replies.head) ||
        UNLIKELY(op->flags & WEFT_FENCE && channel->out.unanswered) ||
        UNLIKELY(next_part(channel, payload, length) < length))
        return 0;
    if (UNLIKELY(channel->out.credit < (int64_t)(WIRE_REQUEST_COST + length)) &&
        !is_expected(channel, needs_receive(op->type, op->flags)))
        return 0;
    if (UNLIKELY(!send_request(channel, op, length, &payload, length, 0, on_shm)))
        return 0;
    bool has_left = note_sent(channel, record, on_shm);
    unsigned started = START_SENT | (has_left ? 0 : START_NEEDS_DOORBELL);
    if (!ends_on_departure(op->type, op->flags) || channel->conn->sends.head ||
        !(has_left || op->flags & WEFT_SILENT))
        return started;
    if (!on_shm)
        channel->link->promised = record->mark;
    return started | START_ENDED;
}

static NOINLINE unsigned start_in_any_pipe(struct channel *channel, weft_op op,
                                           struct cursor payload, size_t length, struct op *record)
{
    return start_in_pipe(channel, &op, payload, length, record, false);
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
                                           const struct work_request *request)
{
    const weft_op *op = request->op;
    struct cursor cursor = work_request_cursor(request);
    if (!all_is_done(channel) || channel->conn->sends.head || request->length > DIRECT_STEP ||
        op->flags & WEFT_IMMEDIATE || !direct_apply(mapping, op, 0, &cursor, request->length))
        return 0;
    note_direct(channel);
    return START_SENT | START_ENDED;
}

unsigned transport_start(struct conn *conn, const struct work_request *request, struct op *record)
{
    struct channel *channel = conn->channel;
    const weft_op *op = request->op;
    if (UNLIKELY(channel->out.next))
        return 0;
    if (op->type != WEFT_SEND) {
        const struct mapping *mapping = direct_find(channel, op, request->length);
        if (mapping)
            return start_direct(channel, mapping, request);
        if (request_has_reply(op->type))
            return 0; /* its buffers are needed after the post */
    }
    struct cursor payload = work_request_cursor(request);
    if (LIKELY(pipe_is_shm(channel->link->pipe)))
        return start_in_pipe(channel, op, payload, request->length, record, true);
    return start_in_any_pipe(channel, *op, payload, request->length, record);
}

/* ---- Going on in turns ---- */

static void move_to(struct outbound *out, struct op *op)
{
    out->next = op;
    out->offset = 0;
    out->direct = false;
    if (op)
        out->cursor = cursor_at_start(op->buffers);
}

void outbound_doorbell(struct conn *conn, struct op *first)
{
    struct channel *channel = conn->channel;
    for (struct op *op = first; op; op = op_next(op))
        op->after = channel->in.replies_made;
    if (first && !channel->out.next)
        move_to(&channel->out, first);
    if (first)
        channel_schedule(channel, true);
    link_push(channel->link);
}

static weft_op describe(const struct op *record)
{
    const weft_event *event = &record->completion.event;
    return (weft_op){ .type = event->type,
                      .flags = event->flags,
                      .immediate = event->immediate,
                      .remote = record->remote,
                      .operand = record->operand,
                      .compare = record->compare };
}

/* Cuts `*part` down to the credit. False if it is better to wait for more. */
static bool fit_to_credit(const struct channel *channel, const weft_op *op, bool first,
                          size_t *part)
{
    int64_t room = channel->out.credit - (first ? WIRE_REQUEST_COST : 0);
    if (is_expected(channel, first && needs_receive(op->type, op->flags)))
        return true;
    if (room < (int64_t)min_size(*part, WIRE_MIN_FRAGMENT))
        return false;
    *part = min_size(*part, (size_t)room);
    return true;
}

static enum turn finish_sending(struct channel *channel, struct op *record)
{
    struct outbound *out = &channel->out;
    out->unanswered += request_has_reply(record->completion.event.type);
    move_to(out, op_next(record));
    if (note_sent(channel, record, false))
        outbound_complete(channel);
    return out->next ? TURN_AGAIN : TURN_IDLE;
}

static bool send_first_frame(struct channel *channel, const weft_op *op, struct op *record,
                             size_t part, unsigned flags)
{
    /* In a close, each acknowledgement shows that the peer makes progress. */
    if (conn_closes_in_order(channel->conn))
        flags |= FRAME_WANT_ACK;
    record->sequence = channel->out.sent + 1;
    return send_request(channel, op, record->completion.event.length, &channel->out.cursor, part,
                        flags, false);
}

static bool send_data(struct channel *channel, size_t part)
{
    struct frame frame = { .type = FRAME_DATA, .length = (uint32_t)part };
    if (!channel_send_frame(channel, frame, &channel->out.cursor))
        return false;
    channel->out.credit -= (int64_t)part;
    return true;
}

static enum turn send_part(struct channel *channel, const weft_op *op, struct op *record)
{
    struct outbound *out = &channel->out;
    size_t left = request_has_payload(op->type) ? record->completion.event.length - out->offset : 0;
    size_t part = next_part(channel, out->cursor, left);
    if (!fit_to_credit(channel, op, !out->offset, &part))
        return TURN_IDLE;
    if (part)
        cursor_span(&out->cursor);
    if (!(out->offset ? send_data(channel, part) : send_first_frame(channel, op, record, part, 0)))
        return TURN_FULL;
    out->offset += part;
    out->tail = channel->link->pipe->committed;
    channel->link->output_work += part;
    channel->advanced = true;
    return part == left ? finish_sending(channel, record) : TURN_AGAIN;
}

/* The bytes of a write with an immediate are in place. Its frame then only uses up a receive. */
static enum turn announce_placed(struct channel *channel, const weft_op *op, struct op *record)
{
    size_t nothing = 0;
    channel->out.ack_reason = ACK_FOR_DIRECT;
    if (!fit_to_credit(channel, op, true, &nothing))
        return TURN_IDLE;
    if (!send_first_frame(channel, op, record, 0, FRAME_PLACED))
        return TURN_FULL;
    note_direct(channel);
    return finish_sending(channel, record);
}

/* A region that is revoked on the way sends the operation through the pipe, to fail there. */
static enum turn copy_part(struct channel *channel, const weft_op *op, struct op *record)
{
    struct outbound *out = &channel->out;
    size_t length = record->completion.event.length;
    size_t left = length - out->offset;
    /* The last step is never shorter than a word, which must land whole. */
    size_t part = left < DIRECT_STEP + WORD ? left : DIRECT_STEP;
    const struct mapping *mapping = direct_find(channel, op, length);
    bool is_placed = out->offset && !left;
    if (!is_placed && (!mapping || !direct_apply(mapping, op, out->offset, &out->cursor, part))) {
        move_to(out, record);
        return TURN_AGAIN;
    }
    out->offset += part;
    channel->link->output_work += part;
    channel->advanced |= !is_placed;
    out->has_copied |= !is_placed;
    if (part < left)
        return TURN_AGAIN;
    if (op->flags & WEFT_IMMEDIATE)
        return announce_placed(channel, op, record);
    move_to(out, op_next(record));
    note_direct(channel);
    conn_finish_oldest(channel->conn);
    return out->next ? TURN_AGAIN : TURN_IDLE;
}

/*
 * Whether an operation that could go direct had better follow earlier ones through the pipe than
 * wait for them. A program that writes and then notifies, one pair at a time, waits: the answer is
 * on its way. A flag never does, since its program may go on to spin on memory.
 */
static bool takes_detour(const struct channel *channel, const struct op *record)
{
    const struct outbound *out = &channel->out;
    size_t length = record->completion.event.length;
    bool is_lone_pair = out->after_direct == out->sent && out->sent - out->done == 1 &&
                        (!op_next(record) || !op_next(op_next(record)));
    return out->detour + length <= DETOUR_LIMIT && (!is_lone_pair || length <= CACHE_LINE);
}

/* Chooses the way for an operation that has not started. False if it must wait. */
static bool may_start(struct channel *channel, const weft_op *op, const struct op *record)
{
    struct outbound *out = &channel->out;
    size_t length = record->completion.event.length;
    if ((int32_t)(record->after - channel->in.replies_sent) > 0 ||
        (op->flags & WEFT_FENCE && out->unanswered) ||
        (request_has_reply(op->type) && out->unanswered == WIRE_MAX_REPLIES))
        return false;
    if (op->type == WEFT_SEND || !direct_find(channel, op, length))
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

enum turn outbound_send(struct channel *channel)
{
    struct op *record = channel->out.next;
    const weft_op op = describe(record);
    if (!channel->out.offset && !may_start(channel, &op, record))
        return TURN_IDLE;
    if (UNLIKELY(!op_usable(record))) {
        channel_fail_own(channel, record, WEFT_E_STALE);
        return TURN_IDLE;
    }
    return channel->out.direct ? copy_part(channel, &op, record) : send_part(channel, &op, record);
}

/* ---- Completion ---- */

void outbound_complete(struct channel *channel)
{
    struct conn *conn = channel->conn;
    struct link *link = channel->link;
    for (struct op *op = NULL; (op = conn_oldest(conn)) != channel->out.next;) {
        const weft_event *event = &op->completion.event;
        if (request_has_reply(event->type))
            return;
        if ((int32_t)(channel->out.done - op->sequence) < 0) {
            if (!ends_on_departure(event->type, event->flags) || op->mark > link->pipe->departed)
                return;
            link->promised = max_size(link->promised, op->mark);
        }
        conn_finish_oldest(conn);
    }
}

/* Something that an operation or the close may have been waiting for has come. */
static void go_on_after_news(struct channel *channel)
{
    channel->advanced = true;
    if (channel->conn->sends.head)
        outbound_complete(channel);
    if (channel->out.next || channel->conn->phase != PHASE_OPEN)
        channel_schedule(channel, true);
}

int outbound_take_riders(struct channel *channel, const struct frame *frame)
{
    struct outbound *out = &channel->out;
    uint32_t acknowledged = frame->flags & FRAME_HAS_DONE ? frame->done - out->done : 0;
    bool has_new_credit = false;
    if (UNLIKELY(frame->flags & FRAME_HAS_CREDIT)) {
        if (frame->credit.limit > INT64_MAX)
            return link_violation("its credit is out of bounds");
        if (channel->link->version == WIRE_OLDEST_VERSION)
            acknowledged &= V1_DONE_MASK;
        uint64_t more_credit = frame->credit.limit - out->granted.limit;
        has_new_credit = more_credit || frame->credit.receives != out->granted.receives;
        out->credit = (int64_t)((uint64_t)out->credit + more_credit);
        out->granted = frame->credit;
    }
    if (UNLIKELY(acknowledged > out->sent - out->done))
        return link_violation("it acknowledged what was never sent");
    out->done += acknowledged;
    if (acknowledged || has_new_credit)
        go_on_after_news(channel);
    return 0;
}

/* Its frame has acknowledged all before it, so a reply is always for the oldest operation. */
int outbound_begin_reply(struct channel *channel, size_t length)
{
    struct outbound *out = &channel->out;
    struct op *op = conn_oldest(channel->conn);
    if (op == out->next || !request_has_reply(op->completion.event.type))
        return link_violation("it sent a reply that nothing asked for");
    if (!out->reply.left)
        out->reply = sink_into(cursor_at_start(op->buffers), op->completion.event.length);
    return length > out->reply.left ? link_violation("its reply is too long") : 0;
}

struct sink *outbound_reply_sink(struct channel *channel)
{
    struct op *op = conn_oldest(channel->conn);
    if (UNLIKELY(!op->completion.event.status && !op_usable(op)))
        channel_fail_own(channel, op, WEFT_E_STALE);
    return op->completion.event.status ? NULL : &channel->out.reply;
}

void outbound_reply_arrived(struct channel *channel)
{
    channel->advanced = true;
    if (channel->out.reply.left)
        return;
    channel->out.unanswered--;
    conn_finish_oldest(channel->conn);
    go_on_after_news(channel);
}
