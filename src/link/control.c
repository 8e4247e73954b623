/* SPDX-License-Identifier: BSD-3-Clause */
/* The queue of control frames, which go out ahead of all operations. */
#include "link/link.h"

struct control {
    struct fifo_node node;
    size_t length;
    uint8_t bytes[];
};

static size_t memory_of(const struct control *control)
{
    return sizeof *control + control->length + sizeof(max_align_t); /* with malloc's overhead */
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
        /* The peer stops direct access until it has read this frame. */
        pipe_advance_epoch(link->pipe);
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

bool link_send_oldest_control(struct link *link)
{
    struct pipe *pipe = link->pipe;
    struct control *control = CONTAINER_OF(link->control.head, struct control, node);
    if (!pipe->ops->reserve(pipe, control->length))
        return false;
    pipe->ops->commit(pipe, 0, control->bytes, control->length);
    free_oldest_control(link);
    return true;
}
