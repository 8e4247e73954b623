/* SPDX-License-Identifier: BSD-3-Clause */
/* Writing a channel's frames into the pipe. */
#pragma once

#include "link/channel.h"

/* Sets the frame's channel, and piggybacks the acknowledgement if that has changed. */
static ALWAYS_INLINE void channel_stamp(const struct channel *channel, struct frame *frame)
{
    frame->channel = channel->peer_id;
    frame->done = channel->in.done;
    if ((frame->type != WEFT_SEND || channel->piggybacks_acks) &&
        frame->done != channel->in.done_sent)
        frame->flags |= FRAME_HAS_DONE;
}

/* The space in the pipe where a frame is being written. */
struct chunk {
    struct pipe *pipe;
    uint8_t *bytes;
    size_t header_size;
    bool may_lend; /* the pipe may borrow the payload, until it has left or pipe_reclaim() */
};

/* These two reserve a chunk in `chunk->pipe`, and write the header. False if the pipe is full. */
bool channel_begin_v1_frame(struct channel *channel, const struct frame *frame,
                            struct chunk *chunk);

static ALWAYS_INLINE bool chunk_begin(struct chunk *chunk, const struct frame *frame,
                                      unsigned flags, bool fast)
{
    struct pipe *pipe = chunk->pipe;
    chunk->header_size = frame_header_size(frame->type, flags);
    size_t size = chunk->header_size + frame->length;
    chunk->bytes = fast ? shm_reserve_fast(pipe, size) : pipe->ops->reserve(pipe, size);
    if (UNLIKELY(!chunk->bytes))
        return false;
    frame_encode(frame, flags, chunk->bytes);
    return true;
}

/*
 * Every frame of a channel starts here: reserves its chunk and writes its header.
 * channel_end_frame() then sends it. False, with nothing done, if the pipe is full.
 *
 * `fast` is a constant. If it is set, the pipe is shm, its functions are inlined, and the caller
 * rings the doorbell.
 */
static ALWAYS_INLINE bool channel_begin_frame(struct channel *channel, struct frame *frame,
                                              struct chunk *chunk, bool fast)
{
    chunk->pipe = channel->link->pipe;
    channel_stamp(channel, frame);
    unsigned flags = frame_wire_flags(frame);
    if (!fast && UNLIKELY(channel->link->version == WIRE_OLDEST_VERSION)) {
        if (!channel_begin_v1_frame(channel, frame, chunk))
            return false;
        /* A copy without the tests for optional fields. */
    } else if (!(flags & FRAME_OPTIONAL_FIELDS)) {
        return chunk_begin(chunk, frame, flags & ~(unsigned)FRAME_OPTIONAL_FIELDS, fast);
    } else if (!chunk_begin(chunk, frame, flags, fast)) {
        return false;
    }
    if (flags & FRAME_HAS_DONE) {
        channel->in.ack_due = false;
        channel->in.done_sent = frame->done;
    }
    return true;
}

/*
 * Adds `length` bytes of `payload`, and commits the chunk. Scattered bytes are gathered here.
 * Contiguous ones are passed to the pipe, which may avoid the copy.
 */
static ALWAYS_INLINE void channel_end_frame(const struct chunk *chunk, struct cursor *payload,
                                            size_t length, bool fast)
{
    const uint8_t *tail = payload->data;
    size_t filled = chunk->header_size;
    if (UNLIKELY(payload->length < length)) {
        cursor_gather(payload, chunk->bytes + filled, length);
        filled += length;
        length = 0;
    } else if (length) {
        cursor_advance(payload, length);
    }
    if (fast)
        shm_commit_fast(chunk->pipe, chunk->bytes, filled, tail, length);
    else if (chunk->may_lend && chunk->pipe->ops->lend)
        chunk->pipe->ops->lend(chunk->pipe, filled, tail, length);
    else
        chunk->pipe->ops->commit(chunk->pipe, filled, tail, length);
}

/* Call channel_pad_before() ahead of a frame with at least PAD_FROM bytes of payload. */
enum { PAD_FROM = 32 * KIB };
void channel_pad_before(struct channel *channel, const void *payload);

/*
 * Sends a whole frame on any pipe. False if the pipe is full. `payload` may be null. A payload of
 * more than a word may be borrowed by the pipe.
 */
bool channel_send_frame(struct channel *channel, struct frame *frame, struct cursor *payload);

/* Sends the credit and window flags that are due. False if the pipe is full. */
bool channel_send_credit(struct channel *channel);

/* Sends an ACK or a FIN, with all that is due to the peer. False if the pipe is full. */
bool channel_send_bare(struct channel *channel, uint8_t type, bool want_ack);
