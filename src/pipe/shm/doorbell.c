/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Waking the reader of a shm ring.
 *
 * The writer stores a mark and then loads the reader's state. A reader that wants to sleep stores
 * READER_ASLEEP and then loads the mark. Each side needs a full fence between its store and its
 * load, or both could miss the other's store. A busy reader saves the writer that fence: it
 * publishes READER_FENCELESS, and calls barrier_processes() (membarrier) before it next sleeps.
 * While a reader sleeps often, both sides use ordinary fences.
 *
 * There are two doorbells:
 * - The *socket doorbell* is one byte on the Unix socket. It always works.
 * - The *message doorbell* is an eventfd that the reader passes to the writer once its program's
 *   threads sleep for messages. It is cheaper, and can wake just those threads. It serves only for
 *   *plain messages*: sends that need no action from the reader until its program polls.
 *
 * The eventfd is used backwards: the writer rings by reading it, and the reader waits for an edge
 * of EPOLLOUT. A hostile peer could make a write block, but not a read with RWF_NOWAIT.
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

/* A send that fails on a full socket loses no wake-up, because earlier doorbells are unread. */
NOINLINE void shm_wake_peer(struct shm *shm)
{
    _Atomic uint32_t *shared = &shm->writer.ring->reader_state;
    shm->has_sent_work = false;
    /* Orders the published marks before the load of the state; pairs with shm_arm(). */
    barrier_full();
    uint32_t state = LOAD_RELAXED(*shared);
    /* The exchange fails only if the reader changed its state; it then checks the ring. */
    if (state >= READER_ASLEEP && atomic_compare_exchange_strong(shared, &state, READER_AWAKE))
        shm_send(shm, "", SHM_DOORBELL_LENGTH, -1);
}

/* A raw system call, because libc's preadv2() can fall back to a call that blocks. */
static bool ring_message_doorbell(int fd)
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
        /* Orders the published marks before the load of the state; pairs with shm_arm(). */
        barrier_full();
        if (LOAD_RELAXED(*shared) != READER_ASLEEP ||
            !atomic_compare_exchange_strong(shared, &asleep, READER_NOTIFIED) ||
            ring_message_doorbell(shm->peer_doorbell))
            return;
        /* The kernel is older than 5.8, or the peer has tampered with the eventfd. */
        fd_close(&shm->peer_doorbell);
    }
    shm_wake_peer(shm);
}

/*
 * A message doorbell is only an optimisation. So this closes `fd`, and returns -1, unless most of
 * the process's descriptors are still free.
 */
static int keep_if_fds_plentiful(int fd)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || (rlim_t)fd >= limit.rlim_cur / 4)
        fd_close(&fd);
    return fd;
}

void shm_take_doorbell(struct shm *shm, int fd)
{
    fd_close(&shm->peer_doorbell);
    shm->peer_doorbell = keep_if_fds_plentiful(FD_OPEN(fcntl(fd, F_DUPFD_CLOEXEC, 0)));
}

/* ---- The reader ---- */

/*
 * Asks for a doorbell. Returns true if the loop must call barrier_processes() before it checks the
 * ring, because the writer has not been fencing.
 */
bool shm_arm(struct source *source)
{
    struct shm *shm = shm_of(pipe_of(source));
    if (!shm->pipe.open)
        return false;
    bool was_fenceless = shm->fenceless;
    shm->fenceless = false;
    shm->chunks_read = 0;
    STORE_RELAXED(shm->reader.ring->reader_state, READER_ASLEEP);
    barrier_full(); /* Orders the store of the state before the loop's next load of the mark. */
    return was_fenceless;
}

static void shm_on_doorbell(struct watch *watch, uint32_t events)
{
    (void)events;
    pipe_schedule(&CONTAINER_OF(watch, struct shm, doorbell)->pipe);
}

/* Creates this side's message doorbell. If that fails, the peer goes on using the socket. */
static void send_message_doorbell(struct shm *shm)
{
    const uint8_t message[SHM_DOORBELL_FD_LENGTH] = { 0 };
    struct watch *doorbell = &shm->doorbell;
    int fd = keep_if_fds_plentiful(FD_OPEN(eventfd(0, EFD_SEMAPHORE | EFD_NONBLOCK | EFD_CLOEXEC)));
    *doorbell = (struct watch){ .fd = fd, .ready = shm_on_doorbell };
    if (fd >= 0 && (eventfd_write(fd, INT64_MAX) < 0 ||
                    loop_watch(shm->pipe.host.loop, doorbell, EPOLLOUT | EPOLLET) < 0 ||
                    !shm_send(shm, message, sizeof message, fd)))
        loop_close_watch(shm->pipe.host.loop, doorbell);
}

void shm_move(struct source *source, struct wait_set *first, struct wait_set *only)
{
    struct shm *shm = shm_of(pipe_of(source));
    struct loop *loop = shm->pipe.host.loop;
    if (!shm->pipe.open)
        return;
    if ((first || only) && shm->doorbell.fd < 0 && pipe_is_shm(&shm->pipe))
        send_message_doorbell(shm);
    int status = loop_move_watch(loop, &shm->socket, first, WAKE_HOME_FIRST);
    if (status == 0)
        status = only ? loop_move_watch(loop, &shm->doorbell, only, WAKE_HOME_ONLY)
                      : loop_move_watch(loop, &shm->doorbell, first, WAKE_HOME_FIRST);
    if (status < 0)
        pipe_fail(&shm->pipe, status);
}
