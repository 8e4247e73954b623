/* SPDX-License-Identifier: BSD-3-Clause */
/* Writing a channel's frames into the pipe. */
#pragma once

#include "link/channel.h"

/* Addresses a frame, and lets the acknowledgement ride on it if that has changed. */
static ALWAYS_INLINE void channel_stamp(const struct channel *channel, struct frame *frame)
{
    frame->channel = channel->peer_id;
    frame->done = channel->in.done;
    if ((frame->type != WEFT_SEND || channel->piggybacks_acks) &&
        frame->done != channel->in.done_sent)
        frame->flags |= FRAME_HAS_DONE;
}

/* Where a frame is being written. */
struct chunk {
    struct pipe *pipe;
    uint8_t *bytes;
    size_t header_size;
    bool may_lend; /* its payload stays as it is until it has departed, or pipe_reclaim() */
};

/* Each reserves a chunk of `chunk->pipe` and writes the header; or is false if the pipe is full. */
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
 * The one frame writer: stamps the frame and writes its header, for channel_end_frame() to send.
 * False, with nothing done, if the pipe is full. `fast` is a constant. If it is set, the pipe is
 * shm, its slots are inlined, and the caller rings the doorbell.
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
    } else if (!(flags & FRAME_OPTIONAL_FIELDS)) { /* lets the compiler drop the tests for them */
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

/* Adds `length` bytes from `payload`. One that lies together is left to the pipe to copy, or not.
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

/* Comes before a frame with a payload of at least PAD_FROM bytes. */
enum { PAD_FROM = 32 * KIB };
void channel_pad_before(struct channel *channel, const void *payload);

/* Begins and ends a frame, on any pipe. `payload` may be null for a frame that has none; a long one
 * may be lent. */
bool channel_send_frame(struct channel *channel, struct frame *frame, struct cursor *payload);

/* Sends the credit and notices that are due. False if the pipe is full. */
bool channel_send_credit(struct channel *channel);

/* Sends an ACK or a FIN, with all that is due to the peer. False if the pipe is full. */
bool channel_send_bare(struct channel *channel, uint8_t type, bool want_ack);
