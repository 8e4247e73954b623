/* SPDX-License-Identifier: BSD-3-Clause */
/* Copying payloads: inline for short ones, across buffer lists, and with the last word last. */
#pragma once

#include <string.h>

#include "base/barrier.h"
#include "weft.h"

enum { WORD = sizeof(uint64_t), COPY_INLINE = KIB };

/* Copies from `size` to 2 * `size` bytes with two moves, which overlap in the middle. */
static ALWAYS_INLINE void copy_both_ends(uint8_t *to, const uint8_t *from, size_t length,
                                         size_t size)
{
    memcpy(to, from, size);
    memcpy(to + length - size, from + length - size, size);
}

/* memcpy(), without a call up to COPY_INLINE bytes. With a length of 0 the pointers may be null. */
static ALWAYS_INLINE void copy_bytes(void *to, const void *from, size_t length)
{
    uint8_t *out = to;
    const uint8_t *in = from;
    if (LIKELY(length >= 8 && length <= 16)) {
        copy_both_ends(out, in, length, 8);
    } else if (length > COPY_INLINE) {
        memcpy(out, in, length);
    } else if (length > 32) {
        for (size_t at = 0; at < length - 32; at += 32)
            memcpy(out + at, in + at, 32);
        memcpy(out + length - 32, in + length - 32, 32);
    } else if (length > 16) {
        copy_both_ends(out, in, length, 16);
    } else if (length >= 4) {
        copy_both_ends(out, in, length, 4);
    } else if (length) {
        out[length / 2] = in[length / 2];
        copy_both_ends(out, in, length, 1);
    }
}

void copy_ordered_short_word(uint8_t *to, const uint8_t *from, size_t length);

/*
 * Copies into memory that a program may spin on. The last aligned word, of up to 8 bytes, lands
 * whole and after the rest. No byte lands before the bytes of an earlier copy.
 */
static ALWAYS_INLINE void copy_ordered(void *to, const void *from, size_t length)
{
    barrier_stores();
    if (UNLIKELY(length < WORD || ((uintptr_t)to + length) % WORD)) {
        copy_ordered_short_word(to, from, length);
        return;
    }
    uint64_t word = 0;
    size_t body = length - WORD;
    if (body)
        copy_bytes(to, from, body);
    memcpy(&word, (const uint8_t *)from + body, WORD);
    __atomic_store_n((uint64_t *)(void *)((uint8_t *)to + body), word, __ATOMIC_RELEASE);
}

/*
 * A position in a list of buffers: the unused part of one buffer, and the buffers after it. Callers
 * know the total, and never go past it. Bytes for a buffer whose `data` is null are dropped.
 */
struct cursor {
    uint8_t *data;
    size_t length;
    const weft_buffer *next;
};

static inline struct cursor cursor_at_start(const weft_buffer *buffers)
{
    return (struct cursor){ .next = buffers };
}

/* Skips used-up buffers, and returns how many contiguous bytes are at `data`. */
static ALWAYS_INLINE size_t cursor_span(struct cursor *cursor)
{
    while (!cursor->length)
        *cursor = (struct cursor){ cursor->next->data, cursor->next->length, cursor->next + 1 };
    return cursor->length;
}

/* `length` must be at most cursor_span(), and `data` must not be null. */
static ALWAYS_INLINE void cursor_advance(struct cursor *cursor, size_t length)
{
    cursor->data += length;
    cursor->length -= length;
}

static ALWAYS_INLINE void cursor_gather(struct cursor *cursor, uint8_t *to, size_t length)
{
    for (size_t part = 0; length; to += part, length -= part) {
        part = min_size(length, cursor_span(cursor));
        copy_bytes(to, cursor->data, part);
        cursor_advance(cursor, part);
    }
}

/* Copies into the cursor's buffers, each as by copy_ordered(), and advances the cursor. */
void cursor_scatter(struct cursor *cursor, const uint8_t *from, size_t length);

/*
 * The destination of a payload that arrives in pieces. A piece may end inside the last word, which
 * must land whole. So the last 8 bytes collect in `last_word` until all have arrived.
 */
struct sink {
    struct cursor cursor;
    uint64_t left; /* bytes that have not arrived yet */
    uint8_t kept, last_word[WORD];
};

static inline struct sink sink_into(struct cursor cursor, uint64_t length)
{
    return (struct sink){ .cursor = cursor, .left = length };
}

/* Adds the next piece. `length` must be at most `left`. */
void sink_put(struct sink *sink, const uint8_t *bytes, size_t length);

/* How many bytes the caller may write at `cursor.data` itself, before calling sink_advance(). */
size_t sink_span(struct sink *sink);

static inline void sink_advance(struct sink *sink, size_t length)
{
    cursor_advance(&sink->cursor, length);
    sink->left -= length;
}
