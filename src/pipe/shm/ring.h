/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One direction of a shm pipe: one writer and one reader, who do not trust each other.
 *
 * A chunk takes one run of cache lines. The run begins with a 4-byte mark, which is stored last and
 * holds the lap's tag and the chunk's length. The chunk lies at the run's end, so a payload of
 * whole lines is aligned whatever its header, and a short chunk shares one line with its mark.
 *
 * The reader polls the first word of the line behind the last run. Payload of an earlier lap lies
 * there, and might look like a mark. So the writer checks that word before it publishes a run.
 */
#pragma once

#include "base/compiler.h"
#include "pipe/direct_status.h"

enum {
    RING_BYTES = 576 * KIB,
    RING_MAX_CHUNK = 128 * KIB,
    RING_FREE_STEP = 32 * KIB,   /* the reader publishes its position about this often */
    RING_AHEAD = KIB,            /* how far a writer that streams fetches lines in advance */
    RING_SHORT_CHUNK = 2 * KIB,  /* for longer ones, the CPU's own prefetcher does as well */
    RING_APART = 2 * CACHE_LINE, /* CPUs fetch lines in pairs */
    RING_LAP = 1 << 18,          /* a mark's lower bits are the length; 0 there ends the lap */
};

struct ring {
    _Alignas(RING_APART) _Atomic uint64_t freed;        /* the reader's position, over all laps */
    _Alignas(RING_APART) _Atomic uint32_t reader_state; /* see shm_doorbell.c */
    _Alignas(RING_APART) _Atomic uint32_t starved;      /* the writer waits for room */
    _Alignas(RING_APART) struct direct_status status;   /* the writer's */
    _Alignas(4 * KIB) uint8_t bytes[RING_BYTES];
};

/* The writer's or the reader's own state, which the other cannot touch. */
struct ring_end {
    uint8_t *at;    /* where the next run begins */
    uint8_t *limit; /* a run that ends here or beyond needs the slow path */
    uint32_t tag;
    bool is_streaming; /* a writer has published, and nothing has come the other way since */
    struct ring *ring;
    uint64_t lap_start; /* the position of `bytes` in this lap */
};

/* The tags start above 0, so that new, zeroed memory holds no mark. */
static inline struct ring_end ring_end_at_start(struct ring *ring)
{
    return (struct ring_end){ ring->bytes, ring->bytes, RING_LAP, .ring = ring };
}

/* Over all laps. */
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

static ALWAYS_INLINE size_t ring_run_size(size_t length)
{
    return round_up(sizeof(uint32_t) + length, CACHE_LINE);
}

/* Whether the next run, for a chunk of `length` bytes, and one more line lie before the limit. */
static ALWAYS_INLINE bool ring_within_limit(const struct ring_end *end, size_t length)
{
    return (uintptr_t)end->at + ring_run_size(length) < (uintptr_t)end->limit;
}

static inline bool ring_within_lap(const struct ring_end *end, size_t length)
{
    return (size_t)(end->at - end->ring->bytes) + ring_run_size(length) < RING_BYTES;
}

static ALWAYS_INLINE uint8_t *ring_next_chunk(const struct ring_end *end, size_t length)
{
    return end->at + ring_run_size(length) - length;
}

/* ---- The writer. A reader that lies about `freed` only garbles what it reads itself. ---- */

static inline void ring_update_limit(struct ring_end *writer)
{
    /* Acquire: the reader is done with those bytes before they are written again. */
    int64_t room = (int64_t)(LOAD_ACQUIRE(writer->ring->freed) + RING_BYTES - writer->lap_start);
    writer->limit = writer->ring->bytes + (room < 0 ? 0 : min_size((size_t)room, RING_BYTES));
}

/* Publishes the chunk that has been written at `chunk`, the place that ring_next_chunk() gave. */
static ALWAYS_INLINE void ring_publish(struct ring_end *writer, uint8_t *chunk, size_t length)
{
    uint8_t *run = writer->at, *next = chunk + length;
    uint32_t tag = writer->tag;
    if (UNLIKELY((LOAD_RELAXED(*ring_mark_at(next)) ^ tag) < RING_LAP))
        STORE_RELAXED(*ring_mark_at(next), ~tag);
    /* Release: the chunk, the word behind it and any direct write are there when the mark is. */
    STORE_RELEASE(*ring_mark_at(run), tag | (uint32_t)length);
    writer->at = next;
    if (writer->is_streaming && length <= RING_AHEAD + CACHE_LINE)
        do
            prefetch_for_writing(run + RING_AHEAD);
        while ((run += CACHE_LINE) != next);
    writer->is_streaming = true;
}

/* A chunk of `length` bytes has come the other way: fetches the lines for a reply of that size. */
static ALWAYS_INLINE void ring_prepare_reply(struct ring_end *writer, size_t length)
{
    writer->is_streaming = false;
    prefetch_for_writing(writer->at);
    for (size_t at = CACHE_LINE; at < length + sizeof(uint32_t) && at < RING_SHORT_CHUNK;
         at += CACHE_LINE)
        prefetch_for_writing(writer->at + at);
}

/* A lap's first line holds a mark of the lap before, so it needs no check. */
static inline void ring_publish_end_of_lap(struct ring_end *writer)
{
    STORE_RELEASE(*ring_mark_at(writer->at), writer->tag);
    ring_begin_lap(writer);
}

/* ---- The reader ---- */

/* The length in the next mark, unchecked; RING_LAP or more if there is no mark yet. */
static ALWAYS_INLINE size_t ring_peek(const struct ring_end *reader)
{
    return LOAD_ACQUIRE(*ring_mark_at(reader->at)) ^ reader->tag;
}

/* Lets the misses on the next chunk's lines overlap the work on its header. */
static ALWAYS_INLINE void ring_prefetch(const struct ring_end *reader, size_t length)
{
    if (UNLIKELY(ring_run_size(length) > CACHE_LINE) && length <= RING_SHORT_CHUNK)
        for (size_t at = CACHE_LINE; at < ring_run_size(length); at += CACHE_LINE)
            __builtin_prefetch(reader->at + at);
}

/* Gives the writer all before `at`. That is rare, to keep the line out of the writer's way. */
static inline void ring_free(struct ring_end *reader)
{
    size_t offset = (size_t)(reader->at - reader->ring->bytes);
    reader->limit = reader->ring->bytes + min_size(offset + RING_FREE_STEP, RING_BYTES);
    STORE_RELEASE(reader->ring->freed, reader->lap_start + offset);
}
