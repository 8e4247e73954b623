/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The shm pipe: two rings in one memfd, and a Unix socket. The socket carries doorbells and
 * out-of-band messages, and its hang-up reports the peer's death.
 *
 *   ring.h       the layout of a ring, and the steps of its writer and reader
 *   bulk_copy.c  copying long chunks into a ring
 *   shm.c        the slots, the socket and the life cycle
 *   v1.c         the data path for wire version 1
 *   doorbell.c   sleeping and waking
 *   idle.c       returning an idle ring's pages to the kernel
 *   bootstrap.c  setting up the socket and the memfd
 *
 * An indirect call costs as much as a short message does here. So this header has inline forms of
 * reserve(), commit() and fill(), for an owner that has checked pipe_is_shm().
 */
#pragma once

#include "base/copy.h"
#include "pipe/pipe.h"
#include "pipe/shm/bulk_copy.h"
#include "pipe/shm/ring.h"

#define SHM_SIZE (2 * sizeof(struct ring))

/* Small, so that a long message's copy into the ring overlaps its copy out. */
enum { SHM_MAX_PAYLOAD = 16 * KIB };

extern const struct pipe_kind shm_kind;
extern const struct pipe_ops shm_ops;

/* A ring's reader publishes this state, to tell the writer whether a doorbell is needed. */
enum reader_state {
    READER_AWAKE,     /* may go to sleep at any moment, so the writer must fence */
    READER_FENCELESS, /* will call membarrier before it sleeps, so the writer need not fence */
    READER_ASLEEP,    /* needs a doorbell */
    READER_NOTIFIED,  /* the message doorbell has rung; other work needs the socket doorbell */
};

/*
 * A message on the socket is identified by its length: a doorbell, the hand-over of a message
 * doorbell's eventfd, or, if it is longer, an out-of-band message for the owner.
 */
enum { SHM_DOORBELL_LENGTH = 1, SHM_DOORBELL_FD_LENGTH = 2 };

/* The timer that detects idle rings. */
struct shm_idle {
    struct timer timer;
    int64_t period;
    uint64_t written, read; /* the two ring positions when the timer last expired */
};

/* A position in a ring of wire version 1: slots used, and bulk bytes used. Both wrap around. */
struct v1_position {
    uint32_t slots, bulk;
};

struct bootstrap;

/*
 * A shm pipe. shm_create() makes it without socket or rings. The bootstrap connects the socket,
 * passes the memfd and calls shm_open_rings(), which opens the pipe. When the peer hangs up, the
 * pipe first offers what is left in the ring, and then fails. shm_close() frees it in any state.
 *
 * The context's lock guards this struct. The peer may write to `*rings` at any time.
 */
struct shm {
    struct pipe pipe;
    struct ring_end writer, reader;
    uint32_t chunks_read;  /* since the reader last slept */
    bool can_go_fenceless; /* both processes are registered for barrier_processes() */
    bool fenceless;        /* this reader has published READER_FENCELESS */
    bool hung_up;          /* the peer has closed the socket */
    bool has_sent_work; /* something other than plain messages was sent since the last doorbell */
    int peer_doorbell;  /* the peer's message doorbell, or -1 */
    struct bulk_copier copier;
    struct watch socket;
    struct watch doorbell; /* this side's message doorbell; its fd may be -1 */
    struct shm_idle idle;
    struct ring *rings;          /* the mapped memfd; the dialler writes the first ring */
    struct bootstrap *bootstrap; /* null once the bootstrap has ended */
    struct v1_position v1_written, v1_read;
};

static ALWAYS_INLINE struct shm *shm_of(struct pipe *pipe)
{
    return CONTAINER_OF(pipe, struct shm, pipe);
}

/* ---- The inline data path, for the owner ---- */

/* False for a shm pipe of wire version 1, and for one that is not open. */
static ALWAYS_INLINE bool pipe_is_shm(const struct pipe *pipe)
{
    return pipe->ops == &shm_ops;
}

/* Rings the socket doorbell if the peer sleeps. */
void shm_wake_peer(struct shm *shm);
/* Like shm_wake_peer(), but uses the message doorbell if only plain messages have been sent. */
void shm_wake_peer_after_posts(struct shm *shm);

/* Prefetches the first line of the next entry, for an owner that is about to send. */
static ALWAYS_INLINE void shm_prepare_write(struct pipe *pipe)
{
    prefetch_for_writing(shm_of(pipe)->writer.at);
}

/* Like the reserve() slot, but also returns null if the writer must first re-read `freed`. */
static ALWAYS_INLINE uint8_t *shm_reserve_fast(struct pipe *pipe, size_t size)
{
    struct ring_end *writer = &shm_of(pipe)->writer;
    if (UNLIKELY(!ring_within_limit(writer, size)))
        return NULL;
    uint8_t *chunk = ring_next_chunk(writer, size);
    ASSUME(chunk);
    return chunk;
}

/* Like the commit() slot, for the reserved `chunk`. The caller must then ring the doorbell. */
static ALWAYS_INLINE void shm_commit_fast(struct pipe *pipe, uint8_t *chunk, size_t filled,
                                          const void *tail, size_t tail_length)
{
    if (tail_length < BULK_COPY_FROM)
        copy_bytes(chunk + filled, tail, tail_length);
    else
        bulk_copy(&shm_of(pipe)->copier, chunk + filled, tail, tail_length);
    ring_publish(&shm_of(pipe)->writer, chunk, filled + tail_length);
}

/* Called after publishing. True if the reader may be asleep. */
static ALWAYS_INLINE bool shm_needs_doorbell(struct pipe *pipe)
{
    /*
     * Keeps the store of the mark before the load of the state. A compiler barrier is enough: a
     * fenceless reader's membarrier orders the two on this CPU, and other states lead to a fence.
     */
    compiler_barrier();
    return UNLIKELY(LOAD_RELAXED(shm_of(pipe)->writer.ring->reader_state) != READER_FENCELESS);
}

/*
 * Records that the output is more than plain messages, so the next doorbell must wake the peer's
 * engine even if the peer's program is busy.
 */
static ALWAYS_INLINE void shm_note_work(struct pipe *pipe)
{
    shm_of(pipe)->has_sent_work = true;
}

/* Wakes the peer, if necessary, for the chunks of earlier calls of shm_commit_fast(). */
static inline void shm_ring_doorbell(struct pipe *pipe)
{
    if (shm_needs_doorbell(pipe))
        shm_wake_peer_after_posts(shm_of(pipe));
}

_Static_assert((int)RING_LAP == SOURCE_TAG_UNIT, "the loop can tell when a mark has come");

/*
 * Tells the loop to skip the owner's service until the next mark is published. Only for the end of
 * a service that started in that same state and consumed input with shm_skip() alone.
 */
static ALWAYS_INLINE void shm_await_next_mark(struct pipe *pipe)
{
    const struct ring_end *reader = &shm_of(pipe)->reader;
    source_await_mark(&pipe->source, ring_mark_at(reader->at), reader->tag);
}

/*
 * Like shm_await_next_mark(), for the end of any service: does nothing if input or a hang-up is
 * still to be handled.
 */
static inline void shm_await_mark(struct pipe *pipe)
{
    if (!pipe->in_length && !shm_of(pipe)->hung_up)
        shm_await_next_mark(pipe);
}

/* Called when a service finds a new chunk: prefetches the lines that a reply would use. */
static ALWAYS_INLINE void shm_prepare_reply(struct pipe *pipe)
{
    struct shm *shm = shm_of(pipe);
    if (shm->writer.is_streaming)
        ring_prepare_reply(&shm->writer, ring_peek(&shm->reader));
}

/*
 * Returns the next chunk, of at least 8 bytes, without consuming it. `in` must be empty. Returns
 * null if there is no chunk, or if the chunk needs the slow path of the fill() slot.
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

/* Consumes the chunk that shm_peek() returned. */
static ALWAYS_INLINE void shm_skip(struct pipe *pipe, const uint8_t *chunk, size_t length)
{
    shm_of(pipe)->reader.at = (uint8_t *)chunk + length;
    shm_of(pipe)->chunks_read++;
}

/* ---- Private to this folder ---- */

extern const struct pipe_ops shm_v1_ops;

/* Returns a pipe that is not open and has no socket, or null if memory is short. */
struct shm *shm_create(const struct pipe_host *host);

/*
 * Maps the rings and opens the pipe. The socket must be connected and watched. The caller keeps
 * `memfd`. `fenceless` says that both processes can use barrier_processes().
 */
int shm_open_rings(struct shm *shm, int memfd, bool dialler, bool fenceless);

/* Frees the bootstrap's state, if there is any. */
void shm_end_bootstrap(struct shm *shm);

/* Sends one message on the socket, with `fd` attached unless it is negative. */
bool shm_send(struct shm *shm, const void *message, size_t length, int fd);

/*
 * Receives one message from the socket. Returns its length, 0 after a hang-up, or -1 if no message
 * is waiting. `*fd` is -1, or an attached descriptor that the caller must close.
 */
ssize_t shm_receive(struct shm *shm, void *message, size_t size, int *fd);

/*
 * Asks the reader of a full ring for a doorbell when it frees space. The caller must then check for
 * room again, because the reader may have freed some just before.
 */
void shm_ask_for_room(struct shm *shm);

/* Called after the reader has published `freed`: wakes a writer that is waiting for room. */
void shm_announce_room(struct shm *shm);

/*
 * Ends a fill() that has no chunk: fails the pipe if the ring is corrupt or the peer has hung up.
 * Always returns false.
 */
bool shm_no_input(struct shm *shm, bool corrupt);

/* Keeps a duplicate of `fd` as the peer's message doorbell. */
void shm_take_doorbell(struct shm *shm, int fd);

/*
 * Called after `end->limit` is raised, with the `length` of the next chunk. Starts the idle timer
 * if the ring has carried enough traffic. Otherwise lowers the limit, so that the slow path calls
 * this function again at that point.
 */
void shm_track_use(struct shm *shm, struct ring_end *end, size_t length);

/* The slots that wire versions 1 and 2 share. */
bool shm_arm(struct source *source);
void shm_move(struct source *source, struct wait_set *first, struct wait_set *only);
bool shm_drained(struct pipe *pipe);
void shm_close(struct pipe *pipe);
