/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The shm pipe: two rings in one memfd, and a Unix socket for doorbells, notes and news of death.
 *
 * An indirect call costs as much as a short message does here. So the three slots of the data path
 * are also inline functions, for an owner that has tested pipe_is_shm().
 */
#pragma once

#include "base/copy.h"
#include "pipe/pipe.h"
#include "pipe/shm/bulk_copy.h"
#include "pipe/shm/ring.h"

#define SHM_SIZE (2 * sizeof(struct ring))

enum { SHM_MAX_PAYLOAD = 16 * KIB }; /* small enough that the two copies of a message overlap */

extern const struct pipe_kind shm_kind;
extern const struct pipe_ops shm_ops;

enum reader_state {
    READER_AWAKE,     /* it may fall asleep at any moment, so the writer must fence */
    READER_FENCELESS, /* it will pay for both sides' fences before it sleeps */
    READER_ASLEEP,    /* it needs the doorbell */
    READER_NOTIFIED,  /* the message doorbell has rung; other work still needs the socket's */
};

/* Of messages on the socket. A longer one is a note for the pipe's owner. */
enum { SHM_DOORBELL_LENGTH = 1, SHM_DOORBELL_NOTE_LENGTH = 2 };

/* See shm_idle.c. */
struct shm_idleness {
    struct timer timer;
    int64_t period;
    uint64_t written, read; /* the positions at the last check */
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
    bool has_sent_work; /* more than plain messages, since the last doorbell */
    int peer_doorbell;  /* for messages, or -1 */
    struct bulk_copier copier;
    struct watch socket, doorbell;
    struct shm_idleness idle;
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

void shm_wake_peer(struct shm *shm);
void shm_wake_peer_after_posts(struct shm *shm);

static ALWAYS_INLINE void shm_prepare_write(struct pipe *pipe)
{
    prefetch_for_writing(shm_of(pipe)->writer.at);
}

/* As reserve(), but null also if it would first have to look for more room. */
static ALWAYS_INLINE uint8_t *shm_reserve_fast(struct pipe *pipe, size_t size)
{
    struct ring_end *writer = &shm_of(pipe)->writer;
    if (UNLIKELY(!ring_within_limit(writer, size)))
        return NULL;
    uint8_t *chunk = ring_next_chunk(writer, size);
    ASSUME(chunk);
    return chunk;
}

/* As commit(), for the `chunk` that was reserved; but shm_ring_doorbell() is left to the caller. */
static ALWAYS_INLINE void shm_commit_fast(struct pipe *pipe, uint8_t *chunk, size_t filled,
                                          const void *tail, size_t tail_length)
{
    if (tail_length < BULK_COPY_FROM)
        copy_bytes(chunk + filled, tail, tail_length);
    else
        bulk_copy(&shm_of(pipe)->copier, chunk + filled, tail, tail_length);
    ring_publish(&shm_of(pipe)->writer, chunk, filled + tail_length);
}

static ALWAYS_INLINE bool shm_needs_doorbell(struct pipe *pipe)
{
    compiler_barrier(); /* enough to order the mark before this load, for a fenceless reader */
    return UNLIKELY(LOAD_RELAXED(shm_of(pipe)->writer.ring->reader_state) != READER_FENCELESS);
}

/* The peer's engine must run for the next doorbell, even if its program is busy elsewhere. */
static ALWAYS_INLINE void shm_note_work(struct pipe *pipe)
{
    shm_of(pipe)->has_sent_work = true;
}

/* For plain messages, unless shm_note_work() has been called. */
static inline void shm_ring_doorbell(struct pipe *pipe)
{
    if (shm_needs_doorbell(pipe))
        shm_wake_peer_after_posts(shm_of(pipe));
}

_Static_assert((int)RING_LAP == SOURCE_TAG_UNIT, "the loop can tell when a mark has come");

/* For the end of a service that began with a mark awaited, and has used only shm_skip(). */
static ALWAYS_INLINE void shm_await_next_mark(struct pipe *pipe)
{
    const struct ring_end *reader = &shm_of(pipe)->reader;
    source_await_mark(&pipe->source, ring_mark_at(reader->at), reader->tag);
}

/* For the end of any service: if only the ring can have news, polls need watch only that. */
static inline void shm_await_mark(struct pipe *pipe)
{
    if (!pipe->in_length && !shm_of(pipe)->hung_up)
        shm_await_next_mark(pipe);
}

/* For the start of a service that has found a mark. */
static ALWAYS_INLINE void shm_prepare_reply(struct pipe *pipe)
{
    struct shm *shm = shm_of(pipe);
    if (shm->writer.is_streaming)
        ring_prepare_reply(&shm->writer, ring_peek(&shm->reader));
}

/*
 * With `in` empty: the next chunk, which stays in the ring until shm_skip(). Null if there is none,
 * or if fill() has more to do first. A chunk that it gives has 8 bytes at least.
 */
static ALWAYS_INLINE const uint8_t *shm_peek(struct pipe *pipe, size_t *length)
{
    struct ring_end *reader = &shm_of(pipe)->reader;
    *length = ring_peek(reader);
    if (!ring_within_limit(reader, *length) || UNLIKELY(*length < sizeof(uint64_t)))
        return NULL;
    const uint8_t *chunk = ring_next_chunk(reader, *length);
    ring_prefetch(reader, *length);
    ASSUME(chunk);
    return chunk;
}

static ALWAYS_INLINE void shm_skip(struct pipe *pipe, const uint8_t *chunk, size_t length)
{
    shm_of(pipe)->reader.at = (uint8_t *)chunk + length;
    shm_of(pipe)->chunks_read++;
}

/* ---- Between the pipe's own files ---- */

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

/* The peer has handed out its message doorbell, which stays the caller's to close. */
void shm_take_doorbell(struct shm *shm, int fd);

/* `end` has a new limit, and a chunk of `length` bytes is next. May lower that limit. */
void shm_watch_use(struct shm *shm, struct ring_end *end, size_t length);

/* The slots that both versions share. */
bool shm_arm(struct source *source);
void shm_move(struct source *source, struct wait_set *first, struct wait_set *only);
bool shm_drained(struct pipe *pipe);
void shm_close(struct pipe *pipe);
