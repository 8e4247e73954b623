/* SPDX-License-Identifier: BSD-3-Clause */
/* The copies that are too long to inline. */
#include "base/copy.h"

#define STORE_WHOLE(type, to, from)                                                                \
    do {                                                                                           \
        type word;                                                                                 \
        memcpy(&word, from, sizeof word);                                                          \
        __atomic_store_n((type *)(void *)(to), word, __ATOMIC_RELEASE);                            \
    } while (0)

/* copy_ordered() where the last aligned word has fewer than 8 bytes. */
NOINLINE void copy_ordered_short_word(uint8_t *to, const uint8_t *from, size_t length)
{
    uintptr_t end = (uintptr_t)to + length;
    if (length >= 4 && end % 4 == 0) {
        copy_bytes(to, from, length - 4);
        STORE_WHOLE(uint32_t, to + length - 4, from + length - 4);
    } else if (length >= 2 && end % 2 == 0) {
        copy_bytes(to, from, length - 2);
        STORE_WHOLE(uint16_t, to + length - 2, from + length - 2);
    } else if (length) {
        copy_bytes(to, from, length - 1);
        STORE_WHOLE(uint8_t, to + length - 1, from + length - 1);
    }
}

NOINLINE void cursor_scatter(struct cursor *cursor, const uint8_t *from, size_t length)
{
    for (size_t part = 0; length; from += part, length -= part) {
        part = min_size(length, cursor_span(cursor));
        if (cursor->data) {
            copy_ordered(cursor->data, from, part);
            cursor->data += part;
        }
        cursor->length -= part;
    }
}

static size_t before_last_word(const struct sink *sink)
{
    return sink->left > WORD ? sink->left - WORD : 0;
}

NOINLINE void sink_put(struct sink *sink, const uint8_t *bytes, size_t length)
{
    bool is_whole_rest = length == sink->left && !sink->kept;
    size_t body = is_whole_rest ? length : min_size(length, before_last_word(sink));
    cursor_scatter(&sink->cursor, bytes, body);
    sink->left -= length;
    for (size_t at = body; at < length; at++)
        sink->last_word[sink->kept++] = bytes[at];
    if (!sink->left && sink->kept)
        cursor_scatter(&sink->cursor, sink->last_word, sink->kept);
}

size_t sink_span(struct sink *sink)
{
    size_t span = min_size(before_last_word(sink), cursor_span(&sink->cursor));
    barrier_stores(); /* the caller's bytes land after those of earlier copies */
    return sink->cursor.data ? span : 0;
}
