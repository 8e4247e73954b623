/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Running a shm pipe.
 *
 * A writer publishes and then reads the reader's alertness; a reader that wants to sleep stores
 * ASLEEP and then looks at the ring. Each needs a full fence between its two steps, or both could
 * miss the other. A busy reader takes the writer's fence on itself: it says ALERT, and pays with
 * barrier_processes() when it next sleeps. One that sleeps often stays DROWSY, and both fence.
 */
#include "pipe/shm.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/barrier.h"
#include "base/copy.h"
#include "base/fd.h"
#include "base/memory.h"
#include "pipe/hush.h"

enum alertness { DROWSY, ALERT, ASLEEP };

enum {
    MAX_PAYLOAD = 32 * KIB, /* small enough that the two copies of a message overlap */
    SLOTS_TO_GO_ALERT = RING_SLOTS / 4,
    STREAM_RUN = 4,  /* chunks in a row */
    BELL_LENGTH = 1, /* a longer message is a note */
};

_Static_assert(MAX_PAYLOAD + PIPE_MAX_HEADER <= RING_MAX_CHUNK, "a chunk must fit the ring");

_Static_assert((size_t)PIPE_SHORT == RING_INLINE, "the room is a slot");

static struct shm *shm_of(struct pipe *pipe)
{
    return CONTAINER_OF(pipe, struct shm, pipe);
}

/* ---- The socket ---- */

union control {
    struct cmsghdr header;
    uint8_t bytes[CMSG_LEN(sizeof(int))]; /* no room for a second descriptor */
};

bool shm_send(struct shm *shm, const void *message, size_t length, int fd)
{
    struct iovec part = { (void *)message, length };
    struct msghdr header = { .msg_iov = &part, .msg_iovlen = 1 };
    union control control = { .bytes = { 0 } };
    if (fd >= 0) {
        control.header = (struct cmsghdr){ .cmsg_len = sizeof control.bytes,
                                           .cmsg_level = SOL_SOCKET,
                                           .cmsg_type = SCM_RIGHTS };
        memcpy(control.bytes + CMSG_LEN(0), &fd, sizeof fd);
        header.msg_control = &control;
        header.msg_controllen = sizeof control.bytes;
    }
    return sendmsg(shm->socket.fd, &header, MSG_NOSIGNAL) >= 0;
}

ssize_t shm_receive(struct shm *shm, void *message, size_t size, int *fd)
{
    struct iovec part = { message, size };
    union control control = { .bytes = { 0 } };
    struct msghdr header = { .msg_iov = &part,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control.bytes };
    *fd = -1;
    ssize_t length = recvmsg(shm->socket.fd, &header, MSG_CMSG_CLOEXEC);
    if (length < 0)
        return errno == EAGAIN || errno == EINTR ? -1 : 0;
    if (control.header.cmsg_len == sizeof control.bytes && control.header.cmsg_type == SCM_RIGHTS)
        memcpy(fd, control.bytes + CMSG_LEN(0), sizeof *fd);
    return length;
}

/* A bell that does not fit the socket is not missed: those before it are still unread. */
static NOINLINE void ring_if_asleep(struct shm *shm)
{
    uint32_t asleep = ASLEEP;
    _Atomic uint32_t *alertness = &shm->writer.ring->alertness;
    barrier_full();
    if (LOAD_RELAXED(*alertness) == ASLEEP &&
        atomic_compare_exchange_strong(alertness, &asleep, DROWSY))
        shm_send(shm, "", BELL_LENGTH, -1);
}

/* A bell ends the reading, to keep a wake-up short; epoll reports what is left. */
static void on_socket(struct watch *watch, uint32_t events)
{
    enum { MAX_NOTES = 64 };
    struct shm *shm = CONTAINER_OF(watch, struct shm, socket);
    ssize_t length = PIPE_MAX_NOTE;
    (void)events;
    for (int count = 0; count < MAX_NOTES && length > BELL_LENGTH; count++) {
        uint8_t note[PIPE_MAX_NOTE];
        int fd = -1;
        length = shm_receive(shm, note, sizeof note, &fd);
        if (length > BELL_LENGTH)
            shm->pipe.host.on_note(shm->pipe.host.owner, note, (size_t)length, fd);
        if (fd >= 0)
            close(fd);
    }
    if (length == 0) {
        shm->hung_up = true;
        loop_watch(shm->pipe.host.loop, watch, 0);
    }
    pipe_has_news(&shm->pipe);
}

static bool share(struct pipe *pipe, const void *note, size_t length, int fd)
{
    return shm_send(shm_of(pipe), note, length, fd);
}

static bool arm(struct source *source)
{
    struct shm *shm = shm_of(pipe_of(source));
    if (!shm->pipe.open)
        return false;
    bool was_alert = shm->alert;
    shm->alert = false;
    shm->slots_when_armed = shm->reader.at.slots;
    STORE_RELAXED(shm->reader.ring->alertness, ASLEEP);
    barrier_full(); /* before the look at the ring that follows arming */
    return was_alert;
}

/* ---- Output ---- */

static NOINLINE uint8_t *reserve_when_tight(struct shm *shm, size_t size)
{
    struct ring_end *writer = &shm->writer;
    ring_refresh(writer);
    if (!ring_has_room(writer, size) && !LOAD_RELAXED(writer->ring->starved)) {
        STORE_RELAXED(writer->ring->starved, 1);
        barrier_full(); /* the reader either sees the flag, or its freeing is seen here */
        ring_refresh(writer);
    }
    return ring_has_room(writer, size) ? ring_place(writer, size) : NULL;
}

static uint8_t *reserve(struct pipe *pipe, size_t size)
{
    struct shm *shm = shm_of(pipe);
    if (UNLIKELY(!ring_has_room(&shm->writer, size)))
        return reserve_when_tight(shm, size);
    return ring_place(&shm->writer, size);
}

static ALWAYS_INLINE void announce(struct shm *shm, const struct slot *ahead)
{
    /*
     * Stores leave the core in order, so each would wait for its line in turn. Only in a stream: a
     * reader that looks at a claimed line would delay its reply by a miss.
     */
    if (++shm->run > STREAM_RUN && ahead)
        prefetch_for_writing(ahead);
    compiler_barrier(); /* enough while the reader is ALERT */
    if (UNLIKELY(LOAD_RELAXED(shm->writer.ring->alertness) != ALERT))
        ring_if_asleep(shm);
}

static NOINLINE void publish(struct shm *shm, size_t size)
{
    struct ring_end *writer = &shm->writer;
    ring_publish(writer, size);
    shm->clear = ring_clear_slots(writer);
    shm->pipe.room = shm->clear ? ring_place(writer, 0) : NULL;
    announce(shm, ring_free_slot(writer, RING_PREFETCH));
}

static void commit(struct pipe *pipe, size_t filled, const void *tail, size_t tail_length)
{
    struct shm *shm = shm_of(pipe);
    uint8_t *to = ring_place(&shm->writer, filled + tail_length) + filled;
    size_t size = filled + tail_length;
    if (tail_length >= BULK_COPY_FROM)
        bulk_copy(&shm->copier, to, tail, tail_length);
    else
        copy_bytes(to, tail, tail_length);
    publish(shm, size);
    if (shm->run > STREAM_RUN && size > RING_INLINE && size < BULK_COPY_FROM)
        ring_claim_bulk(&shm->writer, size);
}

/* Far from the ring's end and from the reader, the next slot simply follows this one. */
static void commit_room(struct pipe *pipe, size_t size)
{
    struct shm *shm = shm_of(pipe);
    struct slot *slot = CONTAINER_OF(pipe->room, struct slot, bytes);
    if (UNLIKELY(--shm->clear <= RING_PREFETCH)) {
        publish(shm, size);
        return;
    }
    slot_publish(slot, ++shm->writer.at.slots, size);
    pipe->room = slot[1].bytes;
    announce(shm, slot + 1 + RING_PREFETCH);
}

/* The ring outlives this process. */
static bool drained(struct pipe *pipe)
{
    (void)pipe;
    return true;
}

/* ---- Input ---- */

static NOINLINE void free_room(struct shm *shm)
{
    struct ring_end *reader = &shm->reader;
    ring_free(reader);
    barrier_full(); /* pairs with the one in reserve_when_tight() */
    if (LOAD_RELAXED(reader->ring->starved) && atomic_exchange(&reader->ring->starved, 0))
        ring_if_asleep(shm);
    if (shm->fenceless && !shm->alert &&
        reader->at.slots - shm->slots_when_armed >= SLOTS_TO_GO_ALERT) {
        shm->alert = true;
        STORE_RELAXED(reader->ring->alertness, ALERT);
        pipe_has_news(&shm->pipe); /* it is not armed any more */
    }
}

static COLD bool fail_input(struct shm *shm, bool garbled)
{
    pipe_fail(&shm->pipe, garbled ? FAIL(WEFT_E_PROTOCOL, "the peer has garbled the shared ring")
                                  : fail_with(WEFT_E_PEER_DIED));
    return false;
}

/* Lines up the short chunks that wait, as a stream has them, for the owner to take in a run. */
static NOINLINE bool gather(struct shm *shm, size_t length)
{
    size_t index = shm->reader.at.slots % RING_SLOTS;
    const struct slot *slot = &shm->reader.ring->slots[index];
    const struct slot *end = slot + min_size(SHM_GATHER, RING_SLOTS - index);
    uint32_t number = shm->reader.at.slots + 1;
    uint8_t *to = shm->gathered;
    for (;; number++) {
        memcpy(to, slot->bytes, RING_INLINE);
        to += length;
        if (++slot == end || !slot_holds(slot, number + 1, &length) || length > RING_INLINE)
            break;
    }
    shm->reader.at.slots = number;
    shm->pipe.in = shm->gathered;
    shm->pipe.in_length = (size_t)(to - shm->gathered);
    return true;
}

/* A look can be left out only if another will follow, and an empty ring would end nothing. */
static ALWAYS_INLINE bool may_skip_look(const struct shm *shm)
{
    return !shm->skipped && shm->pipe.source.state == SOURCE_HOT && !shm->hung_up;
}

/* The wait holds up nothing: the caller first takes its events, and no other source may be busy. */
static ALWAYS_INLINE bool peek_for_answer(struct shm *shm, size_t *length)
{
    const struct loop *loop = shm->pipe.host.loop;
    if (loop->hurried && may_skip_look(shm)) {
        shm->skipped = true;
        return false;
    }
    shm->hushed = true;
    if (loop->hurried || !loop_has_one_source(loop))
        return ring_peek(&shm->reader, length);
    hush_wait(shm->hush);
    bool answered = ring_peek(&shm->reader, length);
    shm->hush = hush_after(shm->hush, answered);
    return answered;
}

static bool fill(struct pipe *pipe, size_t need)
{
    struct shm *shm = shm_of(pipe);
    size_t length = 0;
    bool was_behind = shm->behind;
    if (UNLIKELY(pipe->in_length))
        return fail_input(shm, true); /* what belongs together is in one chunk */
    if (UNLIKELY(ring_should_free(&shm->reader)))
        free_room(shm);
    shm->behind = shm->run == 1 && !shm->hushed ? peek_for_answer(shm, &length)
                                                : ring_peek(&shm->reader, &length);
    if (!shm->behind)
        return UNLIKELY(shm->hung_up) && fail_input(shm, false);
    /* A side that answered the last chunk will answer this one. Its line can come meanwhile. */
    if (shm->run && pipe->room)
        prefetch_for_writing(pipe->room);
    shm->run = 0;
    shm->hushed = shm->skipped = false;
    if (UNLIKELY(length < need || length > RING_MAX_CHUNK))
        return fail_input(shm, true);
    if (was_behind && length <= RING_INLINE)
        return gather(shm, length);
    pipe->in = ring_place(&shm->reader, length);
    pipe->in_length = length;
    ring_advance(&shm->reader, length);
    return true;
}

/* ---- Life cycle ---- */

static void close_pipe(struct pipe *pipe)
{
    struct shm *shm = shm_of(pipe);
    shm_end_meeting(shm);
    loop_remove_source(pipe->host.loop, &pipe->source);
    loop_close_watch(pipe->host.loop, &shm->socket);
    if (shm->rings)
        munmap(shm->rings, SHM_SIZE);
    free(shm);
}

static const struct pipe_ops shm_ops = {
    .reserve = reserve,
    .commit = commit,
    .commit_room = commit_room,
    .drained = drained,
    .fill = fill,
    .share = share,
    .close = close_pipe,
};

struct shm *shm_create(const struct pipe_host *host)
{
    struct shm *shm = malloc(sizeof *shm);
    if (!shm)
        return NULL;
    *shm = (struct shm){
        .pipe = { .ops = &shm_ops,
                  .max_payload = MAX_PAYLOAD,
                  .source = { .in_memory = true, .serve = host->serve, .arm = arm },
                  .host = *host },
        .socket = { .fd = -1 },
    };
    loop_add_source(host->loop, &shm->pipe.source);
    return shm;
}

static bool is_same_user(int socket)
{
    struct ucred peer;
    return fd_peer(socket, &peer) && peer.uid == geteuid();
}

int shm_open_rings(struct shm *shm, int memfd, bool dialler, bool fenceless)
{
    void *rings = NULL;
    int status = memory_map(memfd, SHM_SIZE, true, &rings);
    if (status < 0)
        return status;
    madvise(rings, SHM_SIZE, MADV_DONTFORK);
    shm->rings = rings;
    shm->writer.ring = &shm->rings[!dialler];
    shm->reader.ring = &shm->rings[dialler];
    shm->fenceless = fenceless;
    shm->socket.ready = on_socket;
    shm->pipe.same_user = is_same_user(shm->socket.fd);
    shm->pipe.open = true;
    pipe_has_news(&shm->pipe);
    return 0;
}
