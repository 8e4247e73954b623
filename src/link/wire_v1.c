/* SPDX-License-Identifier: BSD-3-Clause */
/* Encoding frames in wire version 1, which every handshake and release 0.1 use. */
#include "link/wire.h"

enum { SHORT_HEADER = 24, LONG_HEADER = 48, SWAP_HEADER = 56 };
enum { NAMES_FAILED_OP = 1 << 5 }; /* a flag on a CLOSE that has a payload */

size_t frame_v1_header_size(unsigned type, unsigned flags)
{
    if (!(flags & FRAME_HAS_ACCESS))
        return SHORT_HEADER;
    return type == WEFT_COMPARE_SWAP ? SWAP_HEADER : LONG_HEADER;
}

/* The flags that both versions have for this frame type. */
static unsigned common_flags(unsigned type)
{
    unsigned flags = FRAME_HAS_ACCESS;
    if (type >= FRAME_FIRST_CONTROL)
        return flags | FRAME_PROBE;
    flags |= FRAME_WANT_ACK | FRAME_HAS_ARGUMENT;
    return flags | (type == WEFT_FLUSH ? FRAME_DURABLE : 0U);
}

void frame_v1_encode(const struct frame *frame, uint8_t *to)
{
    unsigned flags = frame->flags & common_flags(frame->type);
    if (frame->type == FRAME_CLOSE && frame->length)
        flags |= NAMES_FAILED_OP;
    WIRE_PUT(to, uint16_t, (uint16_t)(frame->type | flags << 8));
    WIRE_PUT(to, uint16_t, (uint16_t)frame->done);
    WIRE_PUT(to, uint32_t, frame->channel);
    WIRE_PUT(to, uint64_t, frame->flags & FRAME_HAS_CREDIT ? frame->credit.limit - WIRE_WINDOW : 0);
    WIRE_PUT(to, uint32_t, frame->length);
    WIRE_PUT(to, uint32_t, frame->argument);
    if (!(flags & FRAME_HAS_ACCESS))
        return;
    WIRE_PUT(to, uint64_t, frame->address);
    WIRE_PUT(to, uint64_t, frame->value);
    WIRE_PUT(to, uint64_t, frame->key);
    if (frame->type == WEFT_COMPARE_SWAP)
        WIRE_PUT(to, uint64_t, frame->compare);
}

void frame_v1_decode_rest(struct frame *frame, const uint8_t *from, uint32_t window)
{
    uint64_t granted = 0, key = 0;
    frame->flags = (frame->flags & common_flags(frame->type)) | V1_ALWAYS_PRESENT;
    frame->done = frame->length; /* version 2's length field is `done` here */
    from += WIRE_MIN_HEADER;
    WIRE_GET(from, granted);
    WIRE_GET(from, frame->length);
    WIRE_GET(from, frame->argument);
    frame->credit = (struct credit){ .limit = granted + window };
    if (!(frame->flags & FRAME_HAS_ACCESS))
        return;
    WIRE_GET(from, frame->address);
    WIRE_GET(from, frame->value);
    WIRE_GET(from, key);
    frame->key = (uint32_t)key;
    if (frame->type == WEFT_COMPARE_SWAP)
        WIRE_GET(from, frame->compare);
}
