/* SPDX-License-Identifier: BSD-3-Clause */
/* The shm pipe's socket, its slots (the slow paths of the rings), and its life cycle. */
#include "pipe/shm/shm.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/barrier.h"
#include "base/copy.h"
#include "base/fd.h"
#include "base/memory.h"

enum { CHUNKS_TO_GO_FENCELESS = 256 };

_Static_assert(SHM_MAX_PAYLOAD + PIPE_MAX_HEADER <= RING_MAX_CHUNK, "a chunk must fit the ring");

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

/*
 * Reads the socket's messages. A level-triggered watch stops at the first doorbell, to keep the
 * wake-up short, since epoll will report any further messages. A watch that has a home in a wait
 * set is edge-triggered there, so it reads on.
 */
static void shm_on_socket(struct watch *watch, uint32_t events)
{
    enum { MAX_MESSAGES = 64 };
    struct shm *shm = CONTAINER_OF(watch, struct shm, socket);
    ssize_t length = PIPE_MAX_SHARE, last = watch->home ? 0 : SHM_DOORBELL_LENGTH;
    (void)events;
    for (int count = 0; count < MAX_MESSAGES && length > last; count++) {
        uint8_t message[PIPE_MAX_SHARE];
        int fd = -1;
        length = shm_receive(shm, message, sizeof message, &fd);
        if (length == SHM_DOORBELL_FD_LENGTH)
            shm_take_doorbell(shm, fd);
        else if (length > SHM_DOORBELL_FD_LENGTH)
            shm->pipe.host.on_share(shm->pipe.host.owner, message, (size_t)length, fd);
        if (fd >= 0)
            close(fd);
    }
    if (length == 0) {
        shm->hung_up = true;
        loop_watch(shm->pipe.host.loop, watch, 0);
    }
    pipe_schedule(&shm->pipe);
}

static bool shm_share(struct pipe *pipe, const void *message, size_t length, int fd)
{
    return shm_send(shm_of(pipe), message, length, fd);
}

/* ---- Output ---- */

void shm_ask_for_room(struct shm *shm)
{
    if (LOAD_RELAXED(shm->writer.ring->starved))
        return;
    STORE_RELAXED(shm->writer.ring->starved, 1);
    /*
     * Orders the store of `starved` before the caller's load of `freed`. Paired with
     * shm_announce_room(): either the reader sees the flag, or the writer sees the freed space.
     */
    barrier_full();
    /* Plain messages may have filled the ring without waking the reader's engine. */
    shm_wake_peer(shm);
}

static void shm_make_room(struct shm *shm, size_t size)
{
    struct ring_end *writer = &shm->writer;
    if (!ring_within_lap(writer, size)) {
        ring_publish_end_of_lap(writer);
        shm_wake_peer(shm);
    }
    ring_update_limit(writer);
    if (!ring_within_limit(writer, size)) {
        shm_ask_for_room(shm);
        ring_update_limit(writer);
    }
    shm_track_use(shm, writer, size);
}

static uint8_t *shm_reserve(struct pipe *pipe, size_t size)
{
    if (!ring_within_limit(&shm_of(pipe)->writer, size))
        shm_make_room(shm_of(pipe), size);
    return shm_reserve_fast(pipe, size);
}

static void shm_commit(struct pipe *pipe, size_t filled, const void *tail, size_t tail_length)
{
    uint8_t *chunk = ring_next_chunk(&shm_of(pipe)->writer, filled + tail_length);
    shm_commit_fast(pipe, chunk, filled, tail, tail_length);
    if (shm_needs_doorbell(pipe))
        shm_wake_peer(shm_of(pipe));
}

/* Always true: the peer can read committed chunks even after this process has exited. */
bool shm_drained(struct pipe *pipe)
{
    (void)pipe;
    return true;
}

/* ---- Input ---- */

void shm_announce_room(struct shm *shm)
{
    _Atomic uint32_t *starved = &shm->reader.ring->starved;
    /* Orders the store of `freed` before the load of `starved`; pairs with shm_ask_for_room(). */
    barrier_full();
    if (LOAD_RELAXED(*starved) && atomic_exchange(starved, 0))
        shm_wake_peer(shm);
}

/* The reader's slow path: publishes its position, and goes fenceless if it has been busy. */
static void shm_free_room(struct shm *shm, size_t next_length)
{
    ring_free(&shm->reader);
    shm_track_use(shm, &shm->reader, next_length);
    shm_announce_room(shm);
    if (shm->can_go_fenceless && !shm->fenceless && shm->chunks_read >= CHUNKS_TO_GO_FENCELESS &&
        barrier_enable_processes()) {
        shm->fenceless = true;
        STORE_RELAXED(shm->reader.ring->reader_state, READER_FENCELESS);
        /* The new state cancels any doorbell, so the source must be armed again before a sleep. */
        pipe_schedule(&shm->pipe);
    }
}

bool shm_no_input(struct shm *shm, bool corrupt)
{
    if (corrupt)
        pipe_fail(&shm->pipe, FAIL(WEFT_E_PROTOCOL, "the peer has garbled the shared ring"));
    else if (shm->hung_up)
        pipe_fail(&shm->pipe, fail_with(WEFT_E_PEER_DIED));
    return false;
}

/*
 * Offers one chunk at a time. `need` never spans two chunks, so being asked for more while `in` is
 * not empty means that the peer wrote a truncated frame.
 */
static bool shm_fill(struct pipe *pipe, size_t need)
{
    struct shm *shm = shm_of(pipe);
    struct ring_end *reader = &shm->reader;
    if (pipe->in_length)
        return shm_no_input(shm, true);
    size_t length = ring_peek(reader);
    if (length == 0) {
        ring_begin_lap(reader);
        shm_free_room(shm, 0);
        length = ring_peek(reader);
    }
    bool is_there = length < RING_LAP;
    if (!is_there || length < need || !ring_within_lap(reader, length))
        return shm_no_input(shm, is_there);
    if (!ring_within_limit(reader, length))
        shm_free_room(shm, length);
    pipe->in = ring_next_chunk(reader, length);
    pipe->in_length = length;
    shm_skip(pipe, pipe->in, length);
    return true;
}

/* ---- Life cycle ---- */

void shm_close(struct pipe *pipe)
{
    struct shm *shm = shm_of(pipe);
    shm_end_bootstrap(shm);
    loop_remove_source(pipe->host.loop, &pipe->source);
    loop_close_watch(pipe->host.loop, &shm->socket);
    loop_close_watch(pipe->host.loop, &shm->doorbell);
    fd_close(&shm->peer_doorbell);
    timer_stop(&shm->idle.timer);
    if (shm->rings)
        munmap(shm->rings, SHM_SIZE);
    free(shm);
}

const struct pipe_ops shm_ops = {
    .reserve = shm_reserve,
    .commit = shm_commit,
    .drained = shm_drained,
    .fill = shm_fill,
    .share = shm_share,
    .close = shm_close,
};

static const struct pipe_ops shm_unopened_ops = { .close = shm_close };

struct shm *shm_create(const struct pipe_host *host)
{
    struct shm *shm = malloc(sizeof *shm);
    if (!shm)
        return NULL;
    *shm = (struct shm){
        .pipe = { .ops = &shm_unopened_ops,
                  .max_payload = SHM_MAX_PAYLOAD,
                  .source = { .in_memory = true,
                              .serve = host->serve,
                              .arm = shm_arm,
                              .move = shm_move },
                  .host = *host },
        .peer_doorbell = -1,
        .socket = { .fd = -1 },
        .doorbell = { .fd = -1 },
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
    int status = memory_map(memfd, 0, SHM_SIZE, true, &rings);
    if (status < 0)
        return status;
    madvise(rings, SHM_SIZE, MADV_DONTFORK);
    shm->rings = rings;
    shm->writer = ring_end_at_start(&shm->rings[!dialler]);
    shm->reader = ring_end_at_start(&shm->rings[dialler]);
    shm->can_go_fenceless = fenceless;
    shm->pipe.ops = shm->pipe.host.version == 1 ? &shm_v1_ops : &shm_ops;
    shm->pipe.own_status = &shm->writer.ring->status;
    shm->pipe.peer_status = &shm->reader.ring->status;
    shm->socket.ready = shm_on_socket;
    shm->pipe.same_user = is_same_user(shm->socket.fd);
    shm->pipe.open = true;
    pipe_schedule(&shm->pipe);
    return 0;
}
