/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The shm data path in wire version 1, for peers of release 0.1. Each chunk takes one slot, whose
 * first word (the mark) holds the chunk's sequence number and length. A short chunk is stored in
 * the slot. A longer chunk goes into a bulk area, at an address that both sides compute from the
 * lengths of the chunks so far.
 */
#include "pipe/shm/shm.h"

enum { SLOTS = 1024, BULK = 512 * KIB, INLINE = CACHE_LINE - sizeof(uint64_t) };

struct layout {
    struct slot {
        _Atomic uint64_t mark;
        uint8_t bytes[INLINE];
    } slots[SLOTS];
    uint8_t bulk[BULK];
};

_Static_assert(sizeof(struct layout) == RING_BYTES, "the memfd is the same in both versions");

static struct layout *layout_of(struct ring *ring)
{
    return (struct layout *)(void *)ring->bytes;
}

/* The position after a chunk of `length` bytes. A long chunk takes whole lines, and never wraps. */
static struct v1_position position_after(struct v1_position at, size_t length)
{
    if (length > INLINE && at.bulk % BULK + length > BULK)
        at.bulk = (uint32_t)round_up(at.bulk, BULK);
    if (length > INLINE)
        at.bulk += (uint32_t)round_up(length, CACHE_LINE);
    at.slots++;
    return at;
}

static uint8_t *chunk_address(struct ring *ring, struct v1_position at, size_t length)
{
    if (length <= INLINE)
        return layout_of(ring)->slots[at.slots % SLOTS].bytes;
    return layout_of(ring)->bulk + (position_after(at, length).bulk - length) % BULK;
}

static bool shm_v1_has_room(const struct shm *shm, size_t size)
{
    /* Acquire: the reader's loads precede the stores that reuse the space. */
    uint64_t freed = LOAD_ACQUIRE(shm->writer.ring->freed);
    struct v1_position end = position_after(shm->v1_written, size);
    return end.slots - (uint32_t)(freed >> 32) <= SLOTS && end.bulk - (uint32_t)freed <= BULK;
}

static uint8_t *shm_v1_reserve(struct pipe *pipe, size_t size)
{
    struct shm *shm = shm_of(pipe);
    if (!shm_v1_has_room(shm, size))
        shm_ask_for_room(shm);
    return shm_v1_has_room(shm, size) ? chunk_address(shm->writer.ring, shm->v1_written, size)
                                      : NULL;
}

static void shm_v1_commit(struct pipe *pipe, size_t filled, const void *tail, size_t tail_length)
{
    struct shm *shm = shm_of(pipe);
    struct slot *slot = &layout_of(shm->writer.ring)->slots[shm->v1_written.slots % SLOTS];
    size_t length = filled + tail_length;
    copy_bytes(chunk_address(shm->writer.ring, shm->v1_written, length) + filled, tail,
               tail_length);
    shm->v1_written = position_after(shm->v1_written, length);
    /* Release: a reader that sees the mark also sees the chunk and any earlier direct write. */
    STORE_RELEASE(slot->mark, (uint64_t)shm->v1_written.slots << 32 | length);
    shm_wake_peer(shm);
}

static bool shm_v1_fill(struct pipe *pipe, size_t need)
{
    struct shm *shm = shm_of(pipe);
    struct ring *ring = shm->reader.ring;
    struct v1_position at = shm->v1_read;
    uint64_t position = (uint64_t)at.slots << 32 | at.bulk;
    if (pipe->in_length)
        return shm_no_input(shm, true);
    if (LOAD_RELAXED(ring->freed) != position) {
        /* Release: all loads from the freed space are done before the writer can overwrite it. */
        STORE_RELEASE(ring->freed, position);
        shm_announce_room(shm);
    }
    /* Acquire: the chunk is read after its mark. */
    uint64_t mark = LOAD_ACQUIRE(layout_of(ring)->slots[at.slots % SLOTS].mark);
    size_t length = (uint32_t)mark;
    bool is_there = mark >> 32 == (uint32_t)(at.slots + 1);
    if (!is_there || length < need || length > RING_MAX_CHUNK)
        return shm_no_input(shm, is_there);
    pipe->in = chunk_address(ring, at, length);
    pipe->in_length = length;
    shm->v1_read = position_after(at, length);
    return true;
}

const struct pipe_ops shm_v1_ops = {
    .reserve = shm_v1_reserve,
    .commit = shm_v1_commit,
    .drained = shm_drained,
    .fill = shm_v1_fill,
    .close = shm_close,
};
