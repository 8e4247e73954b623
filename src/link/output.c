/* SPDX-License-Identifier: BSD-3-Clause */
/* Sharing the pipe between control frames and channels, and deciding when to flush it. */
#include "link/channel.h"

enum {
    SERVICE_LIMIT = 256 * KIB, /* bytes of work; then input, and the program, get their turn */
    POST_LIMIT = 640 * KIB,    /* enough to fill a shm ring, since the program may not poll soon */
    TURN_WORK = KIB,           /* what a turn counts for, on top of its payload */
};

struct control {
    struct fifo_node node;
    size_t length;
    uint8_t bytes[];
};

static size_t memory_of(const struct control *control)
{
    return sizeof *control + control->length + sizeof(max_align_t); /* with malloc's share */
}

static void free_oldest_control(struct link *link)
{
    struct control *control = CONTAINER_OF(fifo_pop(&link->control), struct control, node);
    link->control_bytes -= memory_of(control);
    link->links->control_bytes -= memory_of(control);
    free(control);
}

void link_drop_control(struct link *link)
{
    while (link->control.head)
        free_oldest_control(link);
}

static size_t encode_control(const struct link *link, struct frame frame, uint8_t *header)
{
    if (link->version == WIRE_OLDEST_VERSION) {
        frame_v1_encode(&frame, header);
        return frame_v1_header_size(frame.type, frame.flags);
    }
    unsigned flags = frame.flags | (frame.argument ? FRAME_HAS_ARGUMENT : 0U);
    frame_encode(&frame, flags, header);
    return frame_header_size(frame.type, flags);
}

void link_send_control(struct link *link, struct frame frame, const void *head, size_t head_length,
                       const void *tail, size_t tail_length)
{
    uint8_t header[WIRE_MAX_HEADER];
    frame.length = (uint32_t)(head_length + tail_length);
    size_t size = encode_control(link, frame, header);
    size_t length = size + frame.length;
    if (frame.type == FRAME_CLOSE)
        pipe_advance_epoch(link->pipe); /* the peer's direct access pauses until it has read this */
    if (link->links->control_bytes > MAX_CONTROL_BYTES &&
        link->control_bytes > FREE_CONTROL_BYTES) {
        link_fail_later(link, FAIL(WEFT_E_LIMIT, "the peer has stopped reading its link"));
        return;
    }
    struct control *control = malloc(sizeof *control + length);
    if (!control) {
        link_fail_later(link, fail_with(WEFT_E_NO_MEMORY));
        return;
    }
    control->length = length;
    memcpy(control->bytes, header, size);
    copy_bytes(control->bytes + size, head, head_length);
    copy_bytes(control->bytes + size + head_length, tail, tail_length);
    fifo_push(&link->control, &control->node);
    link->control_bytes += memory_of(control);
    link->links->control_bytes += memory_of(control);
    link->pending = link->urgent = link->blocked = true;
}

static enum turn send_control(struct link *link)
{
    struct pipe *pipe = link->pipe;
    struct control *control = CONTAINER_OF(link->control.head, struct control, node);
    if (!pipe->ops->reserve(pipe, control->length))
        return TURN_FULL;
    pipe->ops->commit(pipe, 0, control->bytes, control->length);
    free_oldest_control(link);
    return TURN_IDLE;
}

/* A channel that finds the pipe full keeps its place, lest small chunks starve its large. */
static enum turn give_turn(struct link *link)
{
    struct channel *channel = CONTAINER_OF(link->turns.next, struct channel, turn);
    enum turn turn = channel_take_turn(channel);
    if (turn == TURN_IDLE || turn == TURN_AGAIN)
        list_remove(&channel->turn);
    if (turn == TURN_AGAIN)
        list_append(&link->turns, &channel->turn);
    return turn;
}

static bool has_frames(const struct link *link)
{
    return link->control.head || !list_empty(&link->turns);
}

static bool fill_pipe(struct link *link, size_t limit)
{
    enum turn turn = TURN_IDLE;
    link->output_work = 0;
    while (has_frames(link) && link->output_work < limit && !link->pending_error) {
        turn = link->control.head ? send_control(link) : give_turn(link);
        if (turn == TURN_FULL)
            break;
        link->output_work += TURN_WORK;
    }
    link->blocked = turn == TURN_FULL || link->control.head || link->pending_error;
    link->urgent = false;
    return link->output_work > 0;
}

static void complete_departed(struct link *link)
{
    link->departed = link->pipe->departed;
    LIST_FOR_EACH (node, &link->departing) {
        struct channel *channel = CONTAINER_OF(node, struct channel, departing);
        outbound_complete(channel);
        /* Otherwise a later send of this channel may still be held. */
        if (link->departed == link->pipe->committed || !channel->conn->sends.head)
            list_remove(node);
    }
}

/* True if any bytes have departed since the last time. */
static bool conclude(struct link *link, bool flush)
{
    struct pipe *pipe = link->pipe;
    if (flush && pipe->committed != pipe->departed)
        pipe->ops->flush(pipe);
    link->pending = has_frames(link) || pipe->committed != pipe->departed;
    if (link->departed == pipe->departed)
        return false;
    complete_departed(link);
    return true;
}

bool link_output(struct link *link)
{
    /* A pipe that takes long frames also does best with that much in one system call. */
    bool worked = fill_pipe(link, max_size(SERVICE_LIMIT, link->pipe->max_payload));
    return conclude(link, true) || worked;
}

static ALWAYS_INLINE void push(struct link *link, bool (*flushes)(struct link *link))
{
    if (link->serving)
        return;
    if (has_frames(link)) {
        link->serving = true;
        fill_pipe(link, POST_LIMIT);
        link->serving = false;
    }
    if (link->pipe->holds) {
        conclude(link, flushes(link));
        coalescing_note_post(&link->coalescing);
    } else {
        link->pending = has_frames(link) || link->pending_error;
    }
    if (link->pending)
        link_defer(link);
}

void link_push(struct link *link)
{
    push(link, coalescing_flushes);
}

void link_push_setup(struct link *link)
{
    push(link, coalescing_flushes_setup);
}
