/* SPDX-License-Identifier: BSD-3-Clause */
/* Copying payloads: short ones without a call, and through lists of buffers. */
#pragma once

#include <string.h>

#include "base/compiler.h"
#include "weft.h"

enum { COPY_INLINE = 32 };

/* memcpy(), inline up to COPY_INLINE bytes. With a length of 0 the pointers may be null. */
static ALWAYS_INLINE void copy_bytes(void *to, const void *from, size_t length)
{
    uint8_t *out = to;
    const uint8_t *in = from;
    if (length >= 8 && length <= 16) {
        memcpy(out, in, 8);
        memcpy(out + length - 8, in + length - 8, 8);
    } else if (length > COPY_INLINE) {
        memcpy(out, in, length);
    } else if (length > 16) {
        memcpy(out, in, 16);
        memcpy(out + length - 16, in + length - 16, 16);
    } else {
        for (size_t i = 0; i < length; i++)
            out[i] = in[i];
    }
}

/*
 * For memory that a program spins on: whoever sees the last byte sees the rest. An aligned word
 * lands whole, as it does from an adapter. `length` is not 0.
 */
static ALWAYS_INLINE void copy_last_byte_last(void *to, const void *from, size_t length)
{
    if (length == sizeof(uint64_t) && (uintptr_t)to % sizeof(uint64_t) == 0) {
        uint64_t word = 0;
        memcpy(&word, from, sizeof word);
        __atomic_store_n((uint64_t *)to, word, __ATOMIC_RELEASE);
        return;
    }
    copy_bytes(to, from, length - 1);
    __atomic_store_n((uint8_t *)to + length - 1, ((const uint8_t *)from)[length - 1],
                     __ATOMIC_RELEASE);
}

/* A position in a list of buffers. Callers know the total, and never go past it. */
struct cursor {
    const weft_buffer *buffer;
    size_t offset;
};

static inline struct cursor cursor_at_start(const weft_buffer *buffers)
{
    return (struct cursor){ buffers, 0 };
}

/* How many bytes lie together at the cursor: at least one. Add those used to `offset`. */
static inline size_t cursor_span(struct cursor *cursor)
{
    while (cursor->offset == cursor->buffer->length)
        *cursor = cursor_at_start(cursor->buffer + 1);
    return cursor->buffer->length - cursor->offset;
}

static inline uint8_t *cursor_data(const struct cursor *cursor)
{
    return (uint8_t *)cursor->buffer->data + cursor->offset;
}

static inline void cursor_scatter(struct cursor *cursor, const uint8_t *from, size_t length)
{
    for (size_t part = 0; length; from += part, length -= part) {
        part = min_size(length, cursor_span(cursor));
        copy_bytes(cursor_data(cursor), from, part);
        cursor->offset += part;
    }
}

static inline void cursor_gather(struct cursor *cursor, uint8_t *to, size_t length)
{
    for (size_t part = 0; length; to += part, length -= part) {
        part = min_size(length, cursor_span(cursor));
        copy_bytes(to, cursor_data(cursor), part);
        cursor->offset += part;
    }
}
