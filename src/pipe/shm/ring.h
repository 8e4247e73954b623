/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One direction of a shm pipe: a single-producer, single-consumer ring in shared memory. Neither
 * side trusts the other.
 *
 * Each chunk takes one *entry*, a whole number of consecutive cache lines:
 *
 *      | mark | padding | chunk |
 *
 * The 4-byte *mark* is stored last, and publishes the entry. It holds the chunk's length and the
 * *tag* of the current lap (one pass through the ring). The chunk ends where the entry ends, so a
 * payload of whole lines is aligned whatever its header's size, and a short chunk shares one line
 * with its mark.
 *
 * There is no producer index. The reader polls the word where the next mark will be, until that
 * word has the current tag. The word may hold payload of an earlier lap that looks like a mark, so
 * the writer checks it, and overwrites it if need be, before it publishes the preceding entry.
 */
#pragma once

#include "base/compiler.h"
#include "pipe/direct_status.h"

enum {
    RING_BYTES = 576 * KIB,
    RING_MAX_CHUNK = 128 * KIB,
    RING_FREE_STEP = 32 * KIB,        /* the reader publishes `freed` after about this many bytes */
    RING_PREFETCH_DISTANCE = KIB,     /* a streaming writer prefetches at least this far ahead */
    RING_SHORT_CHUNK = 2 * KIB,       /* longer chunks are left to the reader's CPU to prefetch */
    RING_LONG_CHUNK = 8 * KIB,        /* from here on, the writer's prefetch gains nothing */
    RING_SEPARATION = 2 * CACHE_LINE, /* against false sharing: CPUs fetch lines in pairs */
    RING_LAP = 1 << 18,               /* a mark's lowest tag bit; the length is below it */
};

/* The shared memory of one direction. The layout is part of the wire protocol. */
struct ring {
    _Alignas(RING_SEPARATION) _Atomic uint64_t freed; /* the reader's position, over all laps */
    _Alignas(RING_SEPARATION) _Atomic uint32_t reader_state; /* an enum reader_state */
    _Alignas(RING_SEPARATION) _Atomic uint32_t starved;      /* the writer waits for room */
    _Alignas(RING_SEPARATION) struct direct_status status;   /* published by the writer */
    _Alignas(4 * KIB) uint8_t bytes[RING_BYTES];
};

/* The private state of a ring's writer or reader. */
struct ring_end {
    uint8_t *at;       /* where the next entry begins */
    uint8_t *limit;    /* an entry that ends here or beyond needs the slow path */
    uint32_t tag;      /* of the current lap */
    bool is_streaming; /* writer only: it has published since it last received a chunk */
    struct ring *ring;
    uint64_t lap_start; /* the position at which the current lap began */
};

/* The tags start above 0, so that new, zeroed memory holds no mark. */
static inline struct ring_end ring_end_at_start(struct ring *ring)
{
    return (struct ring_end){ ring->bytes, ring->bytes, RING_LAP, .ring = ring };
}

/* The number of bytes that this end has passed, over all laps. */
static inline uint64_t ring_position(const struct ring_end *end)
{
    return end->lap_start + (size_t)(end->at - end->ring->bytes);
}

static inline void ring_begin_lap(struct ring_end *end)
{
    end->at = end->limit = end->ring->bytes;
    end->tag += RING_LAP;
    end->lap_start += RING_BYTES;
}

static ALWAYS_INLINE _Atomic uint32_t *ring_mark_at(uint8_t *line)
{
    return (_Atomic uint32_t *)(void *)line;
}

static ALWAYS_INLINE size_t ring_entry_size(size_t length)
{
    return round_up(sizeof(uint32_t) + length, CACHE_LINE);
}

/* True if the entry for a chunk of `length` bytes, and the line after it, fit within the limit. */
static ALWAYS_INLINE bool ring_within_limit(const struct ring_end *end, size_t length)
{
    return (uintptr_t)end->at + ring_entry_size(length) < (uintptr_t)end->limit;
}

/* True if the entry for a chunk of `length` bytes, and the line after it, fit in this lap. */
static inline bool ring_within_lap(const struct ring_end *end, size_t length)
{
    return (size_t)(end->at - end->ring->bytes) + ring_entry_size(length) < RING_BYTES;
}

static ALWAYS_INLINE uint8_t *ring_next_chunk(const struct ring_end *end, size_t length)
{
    return end->at + ring_entry_size(length) - length;
}

/* ---- The writer ---- */

/*
 * The limit always stays inside the ring, so a reader that falsifies `freed` corrupts only its own
 * input.
 */
static inline void ring_update_limit(struct ring_end *writer)
{
    /* Acquire, paired with ring_free(): the reader's loads precede the reuse of the space. */
    int64_t room = (int64_t)(LOAD_ACQUIRE(writer->ring->freed) + RING_BYTES - writer->lap_start);
    writer->limit = writer->ring->bytes + (room < 0 ? 0 : min_size((size_t)room, RING_BYTES));
}

/* Publishes a chunk that has been written at `chunk`, the address from ring_next_chunk(). */
static ALWAYS_INLINE void ring_publish(struct ring_end *writer, uint8_t *chunk, size_t length)
{
    uint8_t *entry = writer->at, *next = chunk + length;
    uint32_t tag = writer->tag;
    /* Old payload in the place of the next mark must not have this lap's tag. */
    if (UNLIKELY((LOAD_RELAXED(*ring_mark_at(next)) ^ tag) < RING_LAP))
        STORE_RELAXED(*ring_mark_at(next), ~tag);
    /*
     * Release, paired with ring_peek(): a reader that sees the mark also sees the chunk, the store
     * above, and any earlier direct write.
     */
    STORE_RELEASE(*ring_mark_at(entry), tag | (uint32_t)length);
    writer->at = next;
    if (writer->is_streaming && length < RING_LONG_CHUNK) {
        size_t distance = max_size((size_t)(next - entry), RING_PREFETCH_DISTANCE);
        do
            prefetch_for_writing(entry + distance);
        while ((entry += CACHE_LINE) != next);
    }
    writer->is_streaming = true;
}

/* Called when a chunk of `length` bytes arrives: prefetches the lines for a reply of that size. */
static ALWAYS_INLINE void ring_prepare_reply(struct ring_end *writer, size_t length)
{
    writer->is_streaming = false;
    prefetch_for_writing(writer->at);
    for (size_t at = CACHE_LINE; at < length + sizeof(uint32_t) && at < RING_SHORT_CHUNK;
         at += CACHE_LINE)
        prefetch_for_writing(writer->at + at);
}

/*
 * Publishes a mark of length 0, which sends the reader back to the ring's start. The word there is
 * a mark of the previous lap, never payload, so it needs no check. The release store orders the
 * writer's earlier stores before the mark.
 */
static inline void ring_publish_end_of_lap(struct ring_end *writer)
{
    STORE_RELEASE(*ring_mark_at(writer->at), writer->tag);
    ring_begin_lap(writer);
}

/* ---- The reader ---- */

/*
 * Returns the length in the next mark, not validated, or RING_LAP or more if nothing is published.
 * Acquire, paired with ring_publish(): the chunk is read after its mark.
 */
static ALWAYS_INLINE size_t ring_peek(const struct ring_end *reader)
{
    return LOAD_ACQUIRE(*ring_mark_at(reader->at)) ^ reader->tag;
}

/* Prefetches the rest of the next entry, so that cache misses overlap the work on its header. */
static ALWAYS_INLINE void ring_prefetch(const struct ring_end *reader, size_t length)
{
    if (UNLIKELY(ring_entry_size(length) > CACHE_LINE) && length <= RING_SHORT_CHUNK)
        for (size_t at = CACHE_LINE; at < ring_entry_size(length); at += CACHE_LINE)
            __builtin_prefetch(reader->at + at);
}

/*
 * Returns the space before `at` to the writer. Calls are rare, because each takes the cache line of
 * `freed` from the writer.
 */
static inline void ring_free(struct ring_end *reader)
{
    size_t offset = (size_t)(reader->at - reader->ring->bytes);
    reader->limit = reader->ring->bytes + min_size(offset + RING_FREE_STEP, RING_BYTES);
    /* Release: all loads from the freed space are done before the writer can overwrite it. */
    STORE_RELEASE(reader->ring->freed, reader->lap_start + offset);
}
