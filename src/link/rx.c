/* SPDX-License-Identifier: BSD-3-Clause */
/* Input: decoding frames from the pipe, and dispatching each to its channel. */
#include "link/credit.h"
#include "link/direct.h"

enum {
    PASS_LIMIT = MIB,          /* bytes of work before other links and the program get a turn */
    DELIVERY_LIMIT = 64 * KIB, /* the same, once the program has a message to take */
    FRAME_WORK = 4 * KIB,      /* the work that a frame counts as, on top of its payload */
    /* A shorter payload is cheaper to copy than to read by its own system call. */
    BULK_FROM = 48 * KIB,
    /* The same for the rest of a payload, which needs a system call anyway. */
    STRAIGHT_FROM = 8 * KIB,
    /* The flags that the fast path accepts on a message. */
    USUAL_FLAGS = FRAME_WANT_ACK | FRAME_HAS_ARGUMENT | FRAME_HAS_DONE,
};

_Static_assert(WIRE_MAX_HEADER + WIRE_MAX_CONTROL <= PIPE_MAX_NEED, "it is taken in one piece");
_Static_assert(WEFT_HEAD_SIZE <= WIRE_MIN_FRAGMENT, "a message's head is in its first frame");

static int pipe_outcome(const struct pipe *pipe)
{
    return UNLIKELY(pipe->status) ? FAIL(pipe->status, "%s", pipe->failure) : 0;
}

/* ---- Headers. Each field is copied once, so the peer cannot change it after its check. ---- */

/*
 * Decodes a header whose first WIRE_MIN_HEADER bytes have come. Returns its size, or 0 if
 * incomplete.
 */
static size_t read_header(struct link *link, struct frame *frame)
{
    struct pipe *pipe = link->pipe;
    bool is_v1 = link->version == WIRE_OLDEST_VERSION;
    frame_decode_start(frame, pipe->in);
    if (!is_v1 && !(frame->flags & FRAME_OPTIONAL_FIELDS))
        return WIRE_MIN_HEADER;
    size_t size = is_v1 ? frame_v1_header_size(frame->type, frame->flags)
                        : frame_header_size(frame->type, frame->flags);
    if (UNLIKELY(!pipe_has(pipe, size)))
        return 0;
    if (is_v1)
        frame_v1_decode_rest(frame, pipe->in, link->peer_window);
    else
        frame_decode_rest(frame, pipe->in);
    compiler_barrier();
    return size;
}

/* ---- Control frames ---- */

int link_take_control(struct link *link, struct control_frame *control)
{
    struct pipe *pipe = link->pipe;
    struct frame *frame = &control->frame;
    *frame = (struct frame){ 0 };
    size_t size = pipe_has(pipe, WIRE_MIN_HEADER) ? read_header(link, frame) : 0;
    if (!size)
        return pipe_outcome(pipe);
    if (frame->type < FRAME_FIRST_CONTROL || frame->length > WIRE_MAX_CONTROL)
        return link_violation("a control frame is malformed");
    if (!pipe_has(pipe, size + frame->length))
        return pipe_outcome(pipe);
    memcpy(control->payload, pipe->in + size, frame->length);
    compiler_barrier();
    pipe_consume(pipe, size + frame->length);
    return 1;
}

static int take_close(struct link *link, struct channel *channel, const struct control_frame *close)
{
    link->closes_seen++;
    if (close->frame.flags & FRAME_WANT_ACK)
        link_send_control(link, (struct frame){ .type = FRAME_RECEIPT, .argument = 1 }, NULL, 0,
                          NULL, 0);
    return channel ? channel_on_close(channel, close) : 0;
}

static int dispatch_control(struct link *link, const struct control_frame *control)
{
    const struct frame *frame = &control->frame;
    struct channel *channel = map_get(&link->channels, frame->channel);
    bool since_v2 = link->version != WIRE_OLDEST_VERSION;
    if (frame->type == FRAME_CLOSE && !(channel && channel->dial))
        return take_close(link, channel, control);
    if (since_v2 && frame->type == FRAME_RECEIPT && frame->argument <= link->receipts_due)
        link->receipts_due -= frame->argument;
    else if (since_v2 && frame->type == FRAME_REVOKE)
        direct_unmap_revoked(link, frame->argument);
    else
        return link->role->on_control(link, channel, control);
    return 0;
}

/* Takes and dispatches a control frame. Returns as take_frame() does. */
static NOINLINE int take_control(struct link *link)
{
    struct control_frame control;
    int taken = link_take_control(link, &control);
    int status = taken > 0 ? dispatch_control(link, &control) : 0;
    return status < 0 ? status : taken > 0 ? FRAME_WORK : taken;
}

/* ---- Payload ---- */

static void absorb_reply(struct channel *channel, const uint8_t *bytes, size_t length)
{
    struct sink *sink = completion_reply_sink(channel);
    if (!sink)
        return;
    sink_put(sink, bytes, length);
    completion_reply_arrived(channel);
}

/*
 * Has the pipe read a long payload into its destination. False if it cannot, or that would not pay.
 */
static bool take_straight(struct link *link, size_t *taken)
{
    struct channel *channel = link->in_channel;
    if (!link->pipe->ops->read || !link->pipe->expects_bulk || !channel)
        return false;
    struct sink *sink = link->in_reply ? completion_reply_sink(channel) : target_sink(channel);
    size_t span = sink ? min_size(sink_span(sink), link->in_left) : 0;
    if (span < STRAIGHT_FROM)
        return false;
    *taken = link->pipe->ops->read(link->pipe, sink->cursor.data, span);
    sink_advance(sink, *taken);
    if (!link->in_reply)
        target_sink_filled(channel, *taken);
    channel->advanced |= *taken > 0;
    return true;
}

/*
 * Reads payload into the pipe's buffer: all of that buffer, unless only the last word is missing.
 */
static bool fill_with_payload(struct link *link)
{
    link->pipe->expects_bulk &= link->in_left <= WORD;
    return link->pipe->ops->fill(link->pipe, 1);
}

/* Takes more payload of the current frame. Returns the number of bytes, or an error. */
static NOINLINE ssize_t take_payload(struct link *link)
{
    struct pipe *pipe = link->pipe;
    size_t length = 0;
    if (pipe->in_length || (!take_straight(link, &length) && fill_with_payload(link))) {
        length = min_size(link->in_left, pipe->in_length);
        if (link->in_channel && link->in_reply)
            absorb_reply(link->in_channel, pipe->in, length);
        else if (link->in_channel)
            target_take_payload(link->in_channel, pipe->in, length);
        if (link->in_channel)
            link->in_channel->advanced = true;
        pipe_consume(pipe, length);
    }
    link->in_left -= length;
    return length ? (ssize_t)length : pipe_outcome(pipe);
}

/* ---- Frames of a channel ---- */

static int take_bare(struct channel *channel, const struct frame *frame)
{
    if (frame->length || (frame->type == FRAME_FIN && channel->in.left))
        return link_violation("an acknowledgement or a FIN is malformed");
    channel->advanced |= (frame->flags & FRAME_BUSY) != 0;
    if (frame->flags & FRAME_WANT_ACK)
        target_answer_probe(channel);
    if (frame->type == FRAME_FIN) {
        channel->in.ended = true;
        if (!channel->in.unexpected.head)
            channel_begin_closing(channel);
    }
    return frame->flags & FRAME_HAS_ARGUMENT ? credit_take_window_flags(channel, frame->argument)
                                             : 0;
}

static void note_frame_while_closing(struct channel *channel, const struct frame *frame)
{
    channel->probing = false;
    /*
     * Once this side's operations are done, the peer's operations count as progress of the close.
     */
    channel->advanced |= frame->type != FRAME_ACK && channel->out.done == channel->out.sent;
    channel_schedule(channel, true);
}

/* Handles a frame's header, and the `present` bytes of its payload that have come. */
static int dispatch_frame(struct channel *channel, const struct frame *frame, const uint8_t *bytes,
                          size_t present)
{
    int status = 0;
    if (channel->conn->phase != PHASE_OPEN)
        note_frame_while_closing(channel, frame);
    if (frame->type >= WEFT_SEND && frame->type <= FRAME_LAST_OP && frame->type != WEFT_RECV)
        return target_take_op(channel, frame, bytes, present);
    switch (frame->type) {
    case FRAME_DATA:
        if ((status = target_take_data(channel, frame->length)) == 0)
            target_take_payload(channel, bytes, present);
        return status;
    case FRAME_REPLY:
        if ((status = completion_begin_reply(channel, frame)) == 0)
            absorb_reply(channel, bytes, present);
        return status < 0 ? status : 0;
    case FRAME_ACK:
    case FRAME_FIN:
        return take_bare(channel, frame);
    default:
        return link_violation("a frame is of an unknown type");
    }
}

/* Consecutive frames mostly share a channel. `in_channel` is cleared when that channel ends. */
static struct channel *find_channel(struct link *link, uint32_t id)
{
    if (!link->in_channel || link->in_channel->id != id)
        link->in_channel = map_get(&link->channels, id);
    return link->in_channel;
}

/*
 * Takes the next frame, with as much of its payload as has come. A frame for a channel that has
 * ended is skipped. Returns the work done, 0 if the frame must stay in the pipe, or an error.
 */
static NOINLINE ssize_t take_frame(struct link *link)
{
    struct pipe *pipe = link->pipe;
    struct frame frame;
    size_t size = read_header(link, &frame);
    if (!size)
        return pipe_outcome(pipe);
    if (frame.type >= FRAME_FIRST_CONTROL)
        return take_control(link);
    if (frame.length > WIRE_MAX_PAYLOAD)
        return link_violation("a frame is too long");
    if (!pipe_has(pipe, size + min_size(frame.length, WEFT_HEAD_SIZE)))
        return pipe_outcome(pipe);
    struct channel *channel = find_channel(link, frame.channel);
    if (channel && channel->dial)
        return link_violation("it used a connection before accepting it");
    if (channel && channel_is_failing(channel) && !channel->peers_fault)
        channel = link->in_channel = NULL; /* after a local failure, replies match no operation */
    size_t present = min_size(frame.length, pipe->in_length - size);
    int status = channel ? completion_take_piggyback(channel, &frame) : 0;
    if (channel && status == 0)
        status = dispatch_frame(channel, &frame, pipe->in + size, present);
    if (status)
        return status == TARGET_LATER ? 0 : status;
    pipe_consume(pipe, size + present);
    link->in_left = frame.length - present;
    if (frame.length)
        pipe->expects_bulk = frame.length >= BULK_FROM;
    link->in_reply = frame.type == FRAME_REPLY;
    return (ssize_t)(FRAME_WORK + present);
}

/* Whether a message for this channel can start at once, with none of take_frame()'s checks. */
static ALWAYS_INLINE bool expects_message(const struct channel *channel)
{
    return LIKELY(channel->conn->phase == PHASE_OPEN) && LIKELY(!channel->in.left) &&
           LIKELY(!channel->in.unexpected.head);
}

/*
 * The fast path: takes a whole message in wire version 2 from the `available` bytes, and returns
 * its size. Such a message needs no state between frames, so its header stays in registers. Returns
 * 0 to leave the frame to take_frame(), or else TARGET_LATER or an error.
 */
static ALWAYS_INLINE ssize_t take_message(struct link *link, const uint8_t *bytes, size_t available,
                                          unsigned usual_flags)
{
    struct channel *channel = link->in_channel;
    struct frame frame = { 0 };
    size_t size = WIRE_MIN_HEADER;
    if (UNLIKELY(!frame_decode_start_if(&frame, bytes, WEFT_SEND, usual_flags)))
        return 0;
    if (UNLIKELY(!channel || channel->id != frame.channel) &&
        !(channel = link->in_channel = map_get(&link->channels, frame.channel)))
        return 0;
    if (!expects_message(channel))
        return 0;
    if (frame.flags & FRAME_OPTIONAL_FIELDS) {
        size = frame_header_size(WEFT_SEND, frame.flags);
        if (UNLIKELY(size > available))
            return 0;
        frame_decode_rest(&frame, bytes);
        /* If take_frame() has to follow, it takes the acknowledgement again, which is harmless. */
        if (frame.flags & FRAME_HAS_DONE && UNLIKELY(completion_take_ack(channel, frame.done) < 0))
            return WEFT_E_PROTOCOL;
    }
    if (UNLIKELY(size + frame.length > available))
        return 0;
    int status = target_take_whole_message(channel, &frame, bytes + size);
    return LIKELY(status == 0) ? (ssize_t)(size + frame.length) : status;
}

/* A faulty frame is left in the ring, where the next service finds it and fails the link. */
void link_take_credit(struct link *link, struct channel *channel)
{
    struct pipe *pipe = link->pipe;
    struct frame frame = { 0 };
    size_t length = 0;
    if (link->serving || link->in_left || pipe->in_length || channel->conn->phase != PHASE_OPEN)
        return;
    for (const uint8_t *chunk = NULL; (chunk = shm_peek(pipe, &length));) {
        if (!frame_decode_start_if(&frame, chunk, FRAME_ACK, FRAME_HAS_CREDIT | FRAME_HAS_DONE) ||
            frame.channel != channel->id || frame.length ||
            length != frame_header_size(FRAME_ACK, frame.flags))
            return;
        frame_decode_rest(&frame, chunk);
        if (completion_take_piggyback(channel, &frame) < 0)
            return;
        shm_skip(pipe, chunk, length);
        source_forget_mark(&pipe->source);
    }
}

/* ---- Taking input ---- */

/* These two take whole messages, and add to `*work`. They return 0, TARGET_LATER or an error. */
static ALWAYS_INLINE int take_messages_from_ring(struct link *link, struct pipe *pipe, size_t *work,
                                                 size_t limit)
{
    size_t length = 0;
    for (const uint8_t *chunk = NULL; *work < limit && (chunk = shm_peek(pipe, &length));) {
        bool has_flags = chunk[1]; /* only selects the copy, which decodes the header itself */
        ssize_t size = has_flags ? take_message(link, chunk, length, USUAL_FLAGS)
                                 : take_message(link, chunk, length, 0);
        if (UNLIKELY(size <= 0))
            return (int)size;
        shm_skip(pipe, chunk, length);
        *work += FRAME_WORK + length;
    }
    return 0;
}

static NOINLINE FLATTEN int take_messages_from_buffer(struct link *link, size_t *work)
{
    struct pipe *pipe = link->pipe;
    while (*work < PASS_LIMIT && pipe->in_length >= WIRE_MIN_HEADER) {
        ssize_t size = take_message(link, pipe->in, pipe->in_length, USUAL_FLAGS);
        if (UNLIKELY(size <= 0))
            return (int)size;
        pipe_consume(pipe, (size_t)size);
        pipe->expects_bulk = size >= BULK_FROM;
        *work += FRAME_WORK + (size_t)size;
    }
    return 0;
}

/*
 * Takes a piece of payload, some whole messages, or one other frame. Returns as take_frame() does.
 */
static NOINLINE FLATTEN ssize_t take_next_input(struct link *link, bool has_worked)
{
    size_t work = 0;
    if (link->in_left)
        return take_payload(link);
    if (pipe_is_shm(link->pipe) && !link->pipe->in_length) {
        int status = take_messages_from_ring(link, link->pipe, &work, PASS_LIMIT);
        if (status || work)
            return status < 0 && status != TARGET_LATER ? status : (ssize_t)work;
    }
    /* A failure is reported by the next service, after the events. */
    if (!pipe_has(link->pipe, WIRE_MIN_HEADER))
        return has_worked ? 0 : pipe_outcome(link->pipe);
    int status = link->version == WIRE_OLDEST_VERSION ? 0 : take_messages_from_buffer(link, &work);
    if (status == TARGET_LATER)
        return (ssize_t)work;
    return status < 0 ? status : work ? (ssize_t)work : take_frame(link);
}

/*
 * After an idle poll, this takes just one message. Polling for a second would miss the cache, and
 * delay the program's reply.
 */
int link_input_messages(struct link *link, struct pipe *pipe)
{
    size_t work = 0;
    shm_prepare_reply(pipe);
    int status =
        take_messages_from_ring(link, pipe, &work, pipe->host.loop->was_idle ? 1 : PASS_LIMIT);
    return status == 0 || status == TARGET_LATER ? work > 0 : status;
}

NOINLINE int link_input(struct link *link)
{
    size_t work = 0;
    for (ssize_t step = 1; step && work < (link->delivered ? DELIVERY_LIMIT : PASS_LIMIT);
         work += (size_t)step)
        if ((step = take_next_input(link, work > 0)) < 0)
            return (int)step;
    return work > 0;
}
