/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One direction of a shm pipe: one writer, one reader, who do not trust each other.
 *
 * Each chunk takes one slot, a cache line whose first word says that it is there. A short chunk
 * lies in the slot itself, so it crosses between the cores in one transfer. A longer one lies in
 * the bulk area, at a place that both sides work out from the lengths alone.
 */
#pragma once

#include "base/compiler.h"

enum {
    RING_SLOTS = 1024,
    RING_BULK = 512 * KIB,
    RING_INLINE = CACHE_LINE - sizeof(uint64_t),
    RING_MAX_CHUNK = RING_BULK / 4,
    RING_PREFETCH = 16,          /* slots */
    RING_APART = 2 * CACHE_LINE, /* CPUs fetch lines in pairs */
};

struct slot {
    _Atomic uint64_t mark; /* the chunk's number, from 1, above its 32-bit length */
    uint8_t bytes[RING_INLINE];
};

/* How far a side has come. */
struct ring_position {
    uint32_t slots, bulk; /* both wrap round */
};

struct ring {
    _Alignas(RING_APART) _Atomic uint64_t freed;     /* the reader's position, now and then */
    _Alignas(RING_APART) _Atomic uint32_t alertness; /* the reader's; see shm.c */
    _Alignas(RING_APART) _Atomic uint32_t starved;   /* the writer waits for room */
    _Alignas(4 * KIB) struct slot slots[RING_SLOTS];
    uint8_t bulk[RING_BULK];
};

struct ring_end {
    struct ring *ring;
    struct ring_position at;
    struct ring_position freed; /* as last read by the writer, or published by the reader */
};

/* Where in the stream a long chunk starts: it never wraps round the area. */
static inline uint32_t ring_bulk_start(uint32_t position, size_t length)
{
    return position % RING_BULK + length > RING_BULK ? (uint32_t)round_up(position, RING_BULK)
                                                     : position;
}

static inline uint32_t ring_bulk_end(uint32_t position, size_t length)
{
    return ring_bulk_start(position, length) + (uint32_t)round_up(length, CACHE_LINE);
}

/* Where the next chunk lies if it has `length` bytes, at most RING_MAX_CHUNK. */
static ALWAYS_INLINE uint8_t *ring_place(const struct ring_end *end, size_t length)
{
    if (LIKELY(length <= RING_INLINE))
        return end->ring->slots[end->at.slots % RING_SLOTS].bytes;
    /* It ends with a line, so that a payload of whole lines is aligned, whatever its header. */
    return end->ring->bulk + (ring_bulk_end(end->at.bulk, length) - length) % RING_BULK;
}

static ALWAYS_INLINE void ring_advance(struct ring_end *end, size_t length)
{
    end->at.slots++;
    if (UNLIKELY(length > RING_INLINE))
        end->at.bulk = ring_bulk_end(end->at.bulk, length);
}

/* ---- The writer. A reader that lies about `freed` only garbles what it reads itself. ---- */

static ALWAYS_INLINE bool ring_has_room(const struct ring_end *writer, size_t length)
{
    return writer->at.slots - writer->freed.slots < RING_SLOTS &&
           (length <= RING_INLINE ||
            ring_bulk_end(writer->at.bulk, length) - writer->freed.bulk <= RING_BULK);
}

static inline void ring_refresh(struct ring_end *writer)
{
    /* Acquire: the reader is done with those bytes before they are written again. */
    uint64_t freed = LOAD_ACQUIRE(writer->ring->freed);
    writer->freed = (struct ring_position){ (uint32_t)(freed >> 32), (uint32_t)freed };
}

static ALWAYS_INLINE void slot_publish(struct slot *slot, uint32_t number, size_t length)
{
    /* Release: the chunk, and any direct write before it, is there when the mark is. */
    STORE_RELEASE(slot->mark, (uint64_t)number << 32 | length);
}

static ALWAYS_INLINE void ring_publish(struct ring_end *writer, size_t length)
{
    struct slot *slot = &writer->ring->slots[writer->at.slots % RING_SLOTS];
    ring_advance(writer, length);
    slot_publish(slot, writer->at.slots, length);
}

/* How many slots are free from the next one on, as far as the end of the array. */
static inline uint32_t ring_clear_slots(const struct ring_end *writer)
{
    uint32_t used = writer->at.slots - writer->freed.slots;
    return RING_SLOTS -
           (uint32_t)min_size(max_size(used, writer->at.slots % RING_SLOTS), RING_SLOTS);
}

/* The slot so far past the next one; null unless it is free. */
static inline const struct slot *ring_free_slot(const struct ring_end *writer, uint32_t ahead)
{
    uint32_t position = writer->at.slots + ahead;
    return position - writer->freed.slots < RING_SLOTS ? &writer->ring->slots[position % RING_SLOTS]
                                                       : NULL;
}

/* After a chunk of that length: asks for as many lines further on in the bulk area, if free. */
static inline void ring_claim_bulk(const struct ring_end *writer, size_t length)
{
    uint32_t ahead = writer->at.bulk + RING_PREFETCH * CACHE_LINE;
    if (ahead - writer->freed.bulk > RING_BULK)
        return;
    for (size_t back = round_up(length, CACHE_LINE); back; back -= CACHE_LINE)
        prefetch_for_writing(writer->ring->bulk + (ahead - back) % RING_BULK);
}

/* ---- The reader ---- */

/* Whether the slot has the chunk with that number. Its length is not checked yet. */
static ALWAYS_INLINE bool slot_holds(const struct slot *slot, uint32_t number, size_t *length)
{
    uint64_t mark = LOAD_ACQUIRE(slot->mark);
    *length = (uint32_t)mark;
    return (uint32_t)(mark >> 32) == number;
}

/* The same for the next chunk. */
static ALWAYS_INLINE bool ring_peek(const struct ring_end *reader, size_t *length)
{
    return slot_holds(&reader->ring->slots[reader->at.slots % RING_SLOTS], reader->at.slots + 1,
                      length);
}

/* Freeing is rare, to keep its line out of the writer's way; but a full ring always gets there. */
static ALWAYS_INLINE bool ring_should_free(const struct ring_end *reader)
{
    return reader->at.slots - reader->freed.slots >= RING_SLOTS / 4 ||
           reader->at.bulk - reader->freed.bulk >= RING_BULK / 8;
}

static inline void ring_free(struct ring_end *reader)
{
    reader->freed = reader->at;
    STORE_RELEASE(reader->ring->freed, (uint64_t)reader->at.slots << 32 | reader->at.bulk);
}
