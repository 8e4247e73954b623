/* SPDX-License-Identifier: BSD-3-Clause */
/* Taking frames from the pipe, and passing each to whoever it is for. */
#include "link/answer.h"
#include "link/channel.h"
#include "link/dial.h"

enum {
    PASS_LIMIT = MIB,     /* bytes of work; then other links, and the program, get their turn */
    FRAME_WORK = 4 * KIB, /* what a frame counts for, on top of its payload */
    RUN_WORK = 16,        /* and each byte of a run of messages */
    STRAIGHT_FROM = 8 * KIB,
};

_Static_assert(sizeof(struct control_frame) <= PIPE_MAX_NEED, "it is taken in one piece");

static int pipe_outcome(const struct pipe *pipe)
{
    return UNLIKELY(pipe->status) ? FAIL(pipe->status, "%s", pipe->failure) : 0;
}

/* The copy is what gets checked, and it stays as checked whatever the peer does to the ring. */
static ALWAYS_INLINE void peek(const struct pipe *pipe, size_t offset, void *to, size_t length)
{
    memcpy(to, pipe->in + offset, length);
    compiler_barrier();
}

/* ---- Control frames ---- */

int link_take_control(struct link *link, struct control_frame *control)
{
    struct pipe *pipe = link->pipe;
    const struct frame *frame = &control->frame;
    if (!pipe_has(pipe, sizeof *frame))
        return pipe_outcome(pipe);
    peek(pipe, 0, &control->frame, sizeof *frame);
    if (frame->type < FRAME_FIRST_CONTROL || frame->length > WIRE_MAX_CONTROL)
        return link_violation("a control frame is malformed");
    if (!pipe_has(pipe, sizeof *frame + frame->length))
        return pipe_outcome(pipe);
    peek(pipe, sizeof *frame, control->payload, frame->length);
    pipe_consume(pipe, sizeof *frame + frame->length);
    return 1;
}

static int dispatch_control(struct link *link, const struct control_frame *control)
{
    unsigned type = control->frame.type;
    struct channel *channel = map_get(&link->channels, control->frame.channel);
    if (type == FRAME_CLOSE && !(channel && channel->dial))
        return channel ? channel_on_close(channel, control) : 0;
    if (link->dialler && (type == FRAME_ACCEPT || type == FRAME_REJECT))
        return dial_on_answer(link, channel, control);
    if (link->dialler && type == FRAME_RETIRE) {
        dial_retire(link);
        return 0;
    }
    if (!link->dialler && type == FRAME_CONNECT)
        return answer_on_connect(link, control);
    if (!link->dialler && type == FRAME_CANCEL)
        return answer_on_cancel(link, control);
    return link_violation("a control frame is unknown or out of place");
}

static NOINLINE int take_control(struct link *link)
{
    struct control_frame control;
    int taken = link_take_control(link, &control);
    int status = taken > 0 ? dispatch_control(link, &control) : 0;
    return status < 0 ? status : taken;
}

/* ---- Frames of a channel ---- */

static int take_reply(struct channel *channel, const struct frame *frame)
{
    int status = outbound_begin_reply(channel, frame->length);
    if (status == 0 && !frame->length)
        outbound_reply_advance(channel, 0);
    return status;
}

static int take_bare(struct channel *channel, const struct frame *frame)
{
    if (frame->length || (frame->type == FRAME_FIN && channel->in.left))
        return link_violation("an acknowledgement or a FIN is malformed");
    if (frame->flags & FRAME_WANT_ACK)
        inbound_want_ack(channel);
    if (frame->type == FRAME_FIN) {
        channel->fin_received = true;
        if (!channel->in.held.head)
            channel_begin_closing(channel);
    }
    return 0;
}

static ALWAYS_INLINE int dispatch(struct channel *channel, const struct header *header)
{
    const struct frame *frame = &header->frame;
    if (UNLIKELY(channel->dial))
        return link_violation("it used a connection before accepting it");
    if (UNLIKELY(channel->fault) && !channel->has_culprit) {
        channel->link->in_channel = NULL; /* replies could not be matched to operations any more */
        return 0;
    }
    if (UNLIKELY(outbound_take_ack(channel, frame) < 0))
        return WEFT_E_PROTOCOL;
    if (UNLIKELY(channel->closing)) {
        channel->unheard = false;
        /* Once this side's work is done, it is the peer's that the close is waiting for. */
        channel->conn->activity += channel->out.done == channel->out.sent;
        channel_schedule(channel, true);
    }
    if (LIKELY(frame->type >= WEFT_SEND && frame->type <= FRAME_LAST_REQUEST &&
               frame->type != WEFT_RECV))
        return inbound_request(channel, header);
    switch (frame->type) {
    case FRAME_DATA:
        return inbound_data(channel, frame->length);
    case FRAME_REPLY:
        return take_reply(channel, frame);
    case FRAME_ACK:
    case FRAME_FIN:
        return take_bare(channel, frame);
    default:
        return link_violation("a frame is of an unknown type");
    }
}

/* Frames come in runs, and `in_channel` is cleared when its channel ends. */
static ALWAYS_INLINE struct channel *find_channel(struct link *link, uint32_t id)
{
    if (UNLIKELY(!link->in_channel || link->in_channel->id != id))
        link->in_channel = map_get(&link->channels, id);
    return link->in_channel;
}

/* Takes messages that are there whole, if none is unusual. Returns the work, or -1. */
static ALWAYS_INLINE ssize_t take_plain_message(struct link *link)
{
    struct pipe *pipe = link->pipe;
    struct frame frame;
    peek(pipe, 0, &frame, sizeof frame);
    if (UNLIKELY(frame.type != WEFT_SEND || frame.flags & FRAME_EXTENDED ||
                 frame.length > pipe->in_length - sizeof frame))
        return -1;
    struct channel *channel = find_channel(link, frame.channel);
    if (UNLIKELY(!channel || channel->dial) || UNLIKELY(outbound_take_ack(channel, &frame) < 0) ||
        !inbound_message_now(channel, &frame, pipe->in + sizeof frame))
        return -1;
    pipe_consume(pipe, sizeof frame + frame.length);
    if (!pipe->in_length || frame.flags)
        return frame.length;
    size_t run = inbound_message_run(channel, &frame, pipe->in, pipe->in_length);
    pipe_consume(pipe, run);
    return (ssize_t)(frame.length + run * RUN_WORK);
}

/* 1 if it was taken, 0 if not, or an error. A frame for a channel that has ended is skipped. */
static int take_header(struct link *link)
{
    struct pipe *pipe = link->pipe;
    struct header header;
    const struct frame *frame = &header.frame;
    peek(pipe, 0, &header.frame, sizeof *frame);
    if (UNLIKELY(frame->type >= FRAME_FIRST_CONTROL))
        return take_control(link);
    if (UNLIKELY(frame->length > WIRE_MAX_PAYLOAD))
        return link_violation("a frame is too long");
    size_t size = header_size(frame->type, frame->flags);
    if (UNLIKELY(!pipe_has(pipe, size + (frame->length <= WIRE_SHORT_PAYLOAD ? frame->length : 0))))
        return pipe_outcome(pipe);
    if (size > offsetof(struct header, access))
        peek(pipe, offsetof(struct header, access), &header.access, sizeof header.access);
    if (size > offsetof(struct header, compare))
        peek(pipe, offsetof(struct header, compare), &header.compare, sizeof header.compare);

    struct channel *channel = find_channel(link, frame->channel);
    int status = LIKELY(channel) ? dispatch(channel, &header) : 0;
    if (UNLIKELY(status))
        return status == INBOUND_LATER ? 0 : status;
    pipe_consume(pipe, size);
    link->in_left = frame->length;
    link->in_reply = frame->type == FRAME_REPLY;
    return 1;
}

/* ---- Payload ---- */

static struct cursor *sink(const struct link *link)
{
    if (!link->in_channel)
        return NULL;
    return link->in_reply ? outbound_reply_sink(link->in_channel) : inbound_sink(link->in_channel);
}

/* The last byte comes through the buffer, so that it can land last. */
static NOINLINE size_t take_straight(struct link *link, struct cursor *cursor)
{
    size_t length = min_size(link->in_left - 1, cursor_span(cursor));
    length = link->pipe->ops->read(link->pipe, cursor_data(cursor), length);
    cursor->offset += length;
    if (link->in_reply)
        outbound_reply_advance(link->in_channel, length);
    else
        inbound_advance(link->in_channel, length);
    return length;
}

static NOINLINE void absorb_reply(struct channel *channel, const uint8_t *bytes, size_t length)
{
    struct cursor *cursor = outbound_reply_sink(channel);
    if (cursor)
        cursor_scatter(cursor, bytes, length);
    outbound_reply_advance(channel, length);
}

/* Returns how many bytes it took. */
static size_t take_payload(struct link *link)
{
    struct pipe *pipe = link->pipe;
    if (UNLIKELY(!pipe->in_length)) {
        struct cursor *cursor =
            pipe->ops->read && link->in_left >= STRAIGHT_FROM ? sink(link) : NULL;
        if (cursor && cursor_span(cursor) >= STRAIGHT_FROM)
            return take_straight(link, cursor);
        if (!pipe->ops->fill(pipe, 1))
            return 0;
    }
    size_t length = min_size(link->in_left, pipe->in_length);
    if (LIKELY(link->in_channel) && link->in_reply)
        absorb_reply(link->in_channel, pipe->in, length);
    else if (LIKELY(link->in_channel))
        inbound_absorb(link->in_channel, pipe->in, length);
    pipe_consume(pipe, length);
    return length;
}

/* Takes a header, a piece of payload, or both. Returns the work done, 0 if none, or an error. */
static NOINLINE ssize_t take_piece(struct link *link)
{
    size_t work = 0;
    if (!link->in_left) {
        int taken = take_header(link);
        if (taken <= 0)
            return taken;
        work = FRAME_WORK;
    }
    if (link->in_left) {
        size_t length = take_payload(link);
        link->in_left -= length;
        work += length;
    }
    return work ? (ssize_t)work : pipe_outcome(link->pipe);
}

static NOINLINE int take_all(struct link *link)
{
    for (size_t work = 0; work < PASS_LIMIT;) {
        ssize_t step = link->in_left ? -1 : take_plain_message(link);
        step = LIKELY(step >= 0) ? step + FRAME_WORK : take_piece(link);
        if (UNLIKELY(step <= 0))
            return step < 0 ? (int)step : work || link->delivered;
        link->input_passes += !work; /* a look at half a frame is no progress */
        work += (size_t)step;
        if (!link->in_left && !pipe_has(link->pipe, sizeof(struct frame)))
            break; /* a failure is for the next pass, once the program has had these events */
    }
    return 1;
}

int link_input(struct link *link)
{
    if (LIKELY(!link->in_left && !pipe_has(link->pipe, sizeof(struct frame))))
        return pipe_outcome(link->pipe);
    return take_all(link);
}
