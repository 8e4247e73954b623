/* SPDX-License-Identifier: BSD-3-Clause */
/* Writing frames: the parts that are not inlined. */
#include "link/writer.h"

#include "link/credit.h"

NOINLINE bool channel_begin_v1_frame(struct channel *channel, const struct frame *frame,
                                     struct chunk *chunk)
{
    struct frame with_credit = *frame;
    credit_add(channel, &with_credit);
    chunk->header_size = frame_v1_header_size(frame->type, frame->flags);
    chunk->bytes = chunk->pipe->ops->reserve(chunk->pipe, chunk->header_size + frame->length);
    if (chunk->bytes)
        frame_v1_encode(&with_credit, chunk->bytes);
    return chunk->bytes != NULL;
}

/*
 * On AMD's Zen 3 and 4, the kernel's copy is several times slower if its destination lies 1 to 31
 * bytes further into a page than its source. An idle socket starts a new page, so a header puts an
 * aligned payload exactly there. Empty ACK frames move the payload out of that range.
 */
void channel_pad_before(struct channel *channel, const void *payload)
{
    enum { ALIASED = 32, PAGE = 4 * KIB };
    const struct frame empty = { .type = FRAME_ACK, .channel = channel->peer_id };
    struct chunk chunk = { .pipe = channel->link->pipe };
    struct pipe *pipe = chunk.pipe;
    if (!pipe->ops->socket || channel->link->version == WIRE_OLDEST_VERSION)
        return;
    size_t longest_lead = pipe->committed - pipe->departed + WIRE_MAX_HEADER - (uintptr_t)payload;
    for (; longest_lead % PAGE < WIRE_MAX_HEADER - WIRE_MIN_HEADER + ALIASED &&
           chunk_begin(&chunk, &empty, 0, false);
         longest_lead += WIRE_MIN_HEADER)
        pipe->ops->commit(pipe, WIRE_MIN_HEADER, NULL, 0);
}

NOINLINE bool channel_send_frame(struct channel *channel, struct frame *frame,
                                 struct cursor *payload)
{
    struct cursor none = { 0 };
    /* An atomic's reply is freed at once. */
    struct chunk chunk = { .may_lend = frame->length > sizeof(uint64_t) };
    if (payload && frame->length >= PAD_FROM)
        channel_pad_before(channel, payload->data);
    if (!channel_begin_frame(channel, frame, &chunk, false))
        return false;
    channel_end_frame(&chunk, payload ? payload : &none, payload ? frame->length : 0, false);
    return true;
}

bool channel_send_bare(struct channel *channel, uint8_t type, bool want_ack)
{
    struct target *in = &channel->in;
    struct frame frame = { .type = type, .flags = FRAME_HAS_DONE };
    frame.flags |= (want_ack ? FRAME_WANT_ACK : 0) | (in->busy_due ? FRAME_BUSY : 0);
    credit_prepare(channel, &frame);
    if (!channel_send_frame(channel, &frame, NULL))
        return false;
    credit_sent(channel, &frame);
    in->busy_due = false;
    if (want_ack) {
        channel->out.must_ask = false;
        channel->out.tail = channel->link->pipe->committed;
    }
    return true;
}

NOINLINE bool channel_send_credit(struct channel *channel)
{
    return channel_send_bare(channel, FRAME_ACK, false);
}
