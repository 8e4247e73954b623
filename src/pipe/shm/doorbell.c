/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Waking the reader of a shm pipe.
 *
 * A writer publishes and then reads the reader's state; a reader that wants to sleep stores
 * READER_ASLEEP and then looks at the ring. Each needs a full fence between its two steps, or both
 * could miss the other. A busy reader takes the writer's fence on itself: it says READER_FENCELESS,
 * and pays with barrier_processes() when it next sleeps. With one that sleeps often, both fence.
 *
 * The doorbell is a byte on the socket. A reader whose threads sleep for messages also hands out a
 * *message doorbell*, which costs less and can wake just them. That is an eventfd which counts
 * down: the writer reads it, and the reader waits for the edge of EPOLLOUT. The peer could make a
 * write block, but not a read with RWF_NOWAIT.
 */
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/fd.h"
#include "pipe/shm/shm.h"

/* ---- The writer ---- */

/* A doorbell that does not fit the socket is not missed: those before it are still unread. */
NOINLINE void shm_wake_peer(struct shm *shm)
{
    _Atomic uint32_t *shared = &shm->writer.ring->reader_state;
    shm->has_sent_work = false;
    barrier_full(); /* orders what was published before the look at the reader's state */
    uint32_t state = LOAD_RELAXED(*shared);
    /* If the state changes meanwhile, the reader looks at the ring after that. */
    if (state >= READER_ASLEEP && atomic_compare_exchange_strong(shared, &state, READER_AWAKE))
        shm_send(shm, "", SHM_DOORBELL_LENGTH, -1);
}

/* The system call is made bare, since libc's falls back on one that blocks. */
static bool ring_for_messages(int fd)
{
    eventfd_t count = 0;
    struct iovec buffer = { &count, sizeof count };
    return syscall(SYS_preadv2, fd, &buffer, 1, -1L, 0L, RWF_NOWAIT) > 0;
}

NOINLINE void shm_wake_peer_after_posts(struct shm *shm)
{
    _Atomic uint32_t *shared = &shm->writer.ring->reader_state;
    uint32_t asleep = READER_ASLEEP;
    if (!shm->has_sent_work && shm->peer_doorbell >= 0) {
        barrier_full(); /* as above */
        if (LOAD_RELAXED(*shared) != READER_ASLEEP ||
            !atomic_compare_exchange_strong(shared, &asleep, READER_NOTIFIED) ||
            ring_for_messages(shm->peer_doorbell))
            return;
        fd_close(&shm->peer_doorbell); /* before Linux 5.8, or the peer has spoilt it */
    }
    shm_wake_peer(shm);
}

/* A doorbell only saves time, so it is kept only while most descriptors are free. */
static int keep_if_plentiful(int fd)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || (rlim_t)fd >= limit.rlim_cur / 4)
        fd_close(&fd);
    return fd;
}

void shm_take_doorbell(struct shm *shm, int fd)
{
    fd_close(&shm->peer_doorbell);
    shm->peer_doorbell = keep_if_plentiful(FD_OPEN(fcntl(fd, F_DUPFD_CLOEXEC, 0)));
}

/* ---- The reader ---- */

bool shm_arm(struct source *source)
{
    struct shm *shm = shm_of(pipe_of(source));
    if (!shm->pipe.open)
        return false;
    bool was_fenceless = shm->fenceless;
    shm->fenceless = false;
    shm->chunks_read = 0;
    STORE_RELAXED(shm->reader.ring->reader_state, READER_ASLEEP);
    barrier_full(); /* before the look at the ring that follows arming */
    return was_fenceless;
}

static void on_doorbell(struct watch *watch, uint32_t events)
{
    (void)events;
    pipe_schedule(&CONTAINER_OF(watch, struct shm, doorbell)->pipe);
}

/* Without it, the socket serves. */
static void hand_out_doorbell(struct shm *shm)
{
    const uint8_t note[SHM_DOORBELL_NOTE_LENGTH] = { 0 };
    struct watch *doorbell = &shm->doorbell;
    int fd = keep_if_plentiful(FD_OPEN(eventfd(0, EFD_SEMAPHORE | EFD_NONBLOCK | EFD_CLOEXEC)));
    *doorbell = (struct watch){ .fd = fd, .ready = on_doorbell };
    if (fd >= 0 && (eventfd_write(fd, INT64_MAX) < 0 ||
                    loop_watch(shm->pipe.host.loop, doorbell, EPOLLOUT | EPOLLET) < 0 ||
                    !shm_send(shm, note, sizeof note, fd)))
        loop_close_watch(shm->pipe.host.loop, doorbell);
}

void shm_move(struct source *source, struct wait_set *first, struct wait_set *only)
{
    struct shm *shm = shm_of(pipe_of(source));
    struct loop *loop = shm->pipe.host.loop;
    if (!shm->pipe.open)
        return;
    if ((first || only) && shm->doorbell.fd < 0 && pipe_is_shm(&shm->pipe))
        hand_out_doorbell(shm);
    int status = loop_move_watch(loop, &shm->socket, first, WAKE_HOME_FIRST);
    if (status == 0)
        status = only ? loop_move_watch(loop, &shm->doorbell, only, WAKE_HOME_ONLY)
                      : loop_move_watch(loop, &shm->doorbell, first, WAKE_HOME_FIRST);
    if (status < 0)
        pipe_fail(&shm->pipe, status);
}
