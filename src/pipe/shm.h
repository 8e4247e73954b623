/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The shm pipe: two rings in one memfd, and a Unix socket for doorbells, notes and news of death.
 *
 * An indirect call costs as much as a short message does here. So the three slots of the data path
 * are also inline functions, for an owner that has tested pipe_is_shm().
 */
#pragma once

#include "base/copy.h"
#include "pipe/bulk_copy.h"
#include "pipe/pipe.h"
#include "pipe/ring.h"

#define SHM_SIZE (2 * sizeof(struct ring))

extern const struct pipe_kind shm_kind;
extern const struct pipe_ops shm_ops;

enum reader_state {
    READER_AWAKE,     /* it may fall asleep at any moment, so the writer must fence */
    READER_FENCELESS, /* it will pay for both sides' fences before it sleeps */
    READER_ASLEEP,    /* it needs the doorbell */
};

/* How far a side of a ring of wire version 1 has come. Both counts wrap round. */
struct v1_position {
    uint32_t slots, bulk;
};

struct meeting;

struct shm {
    struct pipe pipe;
    struct ring_end writer, reader;
    uint32_t chunks_read;  /* since the reader last slept */
    bool can_go_fenceless; /* both processes are registered for barrier_processes() */
    bool fenceless;        /* the peer has been told READER_FENCELESS */
    bool hung_up;
    struct bulk_copier copier;
    struct watch socket;
    struct ring *rings;
    struct meeting *meeting; /* until it is open */
    struct v1_position v1_written, v1_read;
};

static ALWAYS_INLINE struct shm *shm_of(struct pipe *pipe)
{
    return CONTAINER_OF(pipe, struct shm, pipe);
}

/* ---- The data path; pipe.h has the contracts ---- */

/* False for a shm pipe of wire version 1, and for one that is not open. */
static ALWAYS_INLINE bool pipe_is_shm(const struct pipe *pipe)
{
    return pipe->ops == &shm_ops;
}

bool shm_make_room(struct shm *shm, size_t size);
void shm_wake_peer(struct shm *shm);
bool shm_fill_slowly(struct shm *shm, size_t need);

static ALWAYS_INLINE uint8_t *shm_reserve(struct pipe *pipe, size_t size)
{
    struct shm *shm = shm_of(pipe);
    if (UNLIKELY(!ring_within_limit(&shm->writer, size)) && !shm_make_room(shm, size))
        return NULL;
    uint8_t *chunk = ring_next_chunk(&shm->writer, size);
    ASSUME(chunk);
    return chunk;
}

static ALWAYS_INLINE void shm_commit(struct pipe *pipe, uint8_t *chunk, size_t filled,
                                     const void *tail, size_t tail_length)
{
    struct shm *shm = shm_of(pipe);
    if (tail_length < BULK_COPY_FROM)
        copy_bytes(chunk + filled, tail, tail_length);
    else
        bulk_copy(&shm->copier, chunk + filled, tail, tail_length);
    ring_publish(&shm->writer, chunk, filled + tail_length);
    compiler_barrier(); /* enough to order the mark before this load, while the reader is fenceless
                         */
    if (UNLIKELY(LOAD_RELAXED(shm->writer.ring->reader_state) != READER_FENCELESS))
        shm_wake_peer(shm);
}

/* Whether fill() would find neither input nor a failure. */
static ALWAYS_INLINE bool shm_is_idle(struct pipe *pipe)
{
    return ring_peek(&shm_of(pipe)->reader) >= RING_LAP && !pipe->in_length &&
           !shm_of(pipe)->hung_up;
}

static ALWAYS_INLINE void shm_offer_chunk(struct shm *shm, size_t length)
{
    shm->pipe.in = ring_next_chunk(&shm->reader, length);
    shm->pipe.in_length = length;
    shm->reader.at += ring_run_size(length);
    shm->chunks_read++;
}

/* With `in` empty. */
static ALWAYS_INLINE bool shm_fill(struct pipe *pipe, size_t need)
{
    struct shm *shm = shm_of(pipe);
    size_t length = ring_peek(&shm->reader);
    if (length >= RING_LAP && LIKELY(!shm->hung_up))
        return false;
    if (UNLIKELY(length < need || !ring_within_limit(&shm->reader, length)))
        return shm_fill_slowly(shm, need);
    shm_offer_chunk(shm, length);
    return true;
}

/* ---- Between shm.c, which runs the pipe, shm_v1.c, and shm_meet.c, which sets it up ---- */

extern const struct pipe_ops shm_v1_ops;

/* A pipe that is not open, and has no socket yet. */
struct shm *shm_create(const struct pipe_host *host);

/* Maps the rings and opens the pipe, whose socket is connected and watched. */
int shm_open_rings(struct shm *shm, int memfd, bool dialler, bool fenceless);

void shm_end_meeting(struct shm *shm);

/* One message on the socket, with `fd` unless that is negative. */
bool shm_send(struct shm *shm, const void *message, size_t length, int fd);

/* The length, 0 at the end, or -1 if none is there. `*fd` is -1 or the caller's to close. */
ssize_t shm_receive(struct shm *shm, void *message, size_t size, int *fd);

/* The ring is full. Asks for a doorbell when it is not; the caller must then look once more. */
void shm_ask_for_room(struct shm *shm);

/* The reader has published its position. */
void shm_announce_room(struct shm *shm);

/* There is no chunk to offer: fails the pipe if the ring is garbled or the peer is gone. */
bool shm_no_input(struct shm *shm, bool garbled);

/* The slots that both versions share. */
bool shm_drained(struct pipe *pipe);
void shm_close(struct pipe *pipe);
