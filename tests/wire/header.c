/* SPDX-License-Identifier: BSD-3-Clause */
/* The two layouts of a frame's header. */
#include "header.h"

enum { LONGEST_HEADER = 64, CREDIT_SIZE = 16 };

/* Reads a little-endian field, and counts it in the header's size. */
static uint64_t take(struct header *header, const uint8_t *frame, size_t size)
{
    uint64_t number = 0;
    for (size_t i = 0; i < size; i++)
        number |= (uint64_t)frame[header->size++] << 8 * i;
    return number;
}

static void read_version_1(struct header *header, const uint8_t *frame)
{
    header->has_done = true;
    header->done = take(header, frame, 2);
    header->channel = take(header, frame, 4);
    header->granted = take(header, frame, 8);
    header->length = take(header, frame, 4);
    header->argument = take(header, frame, 4);
    if (header->flags & EXTENDED) {
        header->address = take(header, frame, 8);
        header->value = take(header, frame, 8);
        header->key = take(header, frame, 8); /* with the zero that follows it */
    }
}

static void read_version_2(struct header *header, const uint8_t *frame)
{
    uint64_t flags = header->flags;
    header->flags &= ~(uint64_t)(CREDIT | DONE | LONG_LENGTH);
    header->has_done = flags & DONE;
    header->length = take(header, frame, 2);
    header->channel = take(header, frame, 4);
    header->done = take(header, frame, flags & DONE ? 4 : 0);
    header->argument = take(header, frame, flags & ARGUMENT ? 4 : 0);
    if (flags & LONG_LENGTH)
        header->length = take(header, frame, 4);
    if (flags & CREDIT)
        header->size += CREDIT_SIZE;
    if (flags & EXTENDED) {
        header->key = take(header, frame, 4);
        header->address = take(header, frame, 8);
        header->value = take(header, frame, 8);
    }
}

struct header header_read(const uint8_t *frame, int version)
{
    struct header header = { .size = 2, .type = frame[0], .flags = frame[1] };
    if (version == 1 || header.type >= TRY) /* the handshake precedes the choice of a version */
        read_version_1(&header, frame);
    else
        read_version_2(&header, frame);
    if (header.type == COMPARE_SWAP)
        header.compare = take(&header, frame, 8);
    return header;
}

size_t header_size(const uint8_t *frame, int version)
{
    const uint8_t blank[LONGEST_HEADER] = { frame[0], frame[1] };
    return header_read(blank, version).size;
}
