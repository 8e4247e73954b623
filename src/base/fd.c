/* SPDX-License-Identifier: BSD-3-Clause */
/* A bitmap of the descriptors that Weft owns, and keeping new ones off 0, 1 and 2. */
#include "base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

static pthread_mutex_t fds_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t fork_hooks = PTHREAD_ONCE_INIT;
static uint8_t *owned;
static size_t owned_size;
static bool reserved[STDERR_FILENO + 1];
static unsigned reservations;

static uint8_t bit_of(size_t fd)
{
    return (uint8_t)(1U << fd % CHAR_BIT);
}

static void lock_fds(void)
{
    pthread_mutex_lock(&fds_mutex);
}

static void unlock_fds(void)
{
    pthread_mutex_unlock(&fds_mutex);
}

/*
 * Fills any closed standard descriptor with an O_PATH one, on which reads and writes fail with
 * EBADF just as before. Moving a new descriptor up afterwards would leave a moment in which the
 * program's stray print could reach it.
 */
static void reserve_stdio(void)
{
    reservations++;
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        int filler = fcntl(fd, F_GETFD) < 0 ? open("/", O_PATH | O_CLOEXEC) : -1;
        if (filler > STDERR_FILENO)
            close(filler); /* another thread has filled the gap */
        else if (filler >= 0)
            reserved[filler] = true;
    }
}

/* Closes the fillers when the last reservation ends. Keeps errno. */
static void release_stdio(void)
{
    int error = errno;
    if (--reservations)
        return;
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        int flags = reserved[fd] ? fcntl(fd, F_GETFL) : -1;
        if (flags >= 0 && flags & O_PATH) /* otherwise the program has used dup2() */
            close(fd);
        reserved[fd] = false;
    }
    errno = error;
}

static void close_all_in_child(void)
{
    reservations = 1; /* the child has none of the threads that held reservations */
    release_stdio();
    for (size_t fd = 0; fd < owned_size * CHAR_BIT; fd++) {
        if (owned[fd / CHAR_BIT] & bit_of(fd)) {
            owned[fd / CHAR_BIT] ^= bit_of(fd);
            close((int)fd);
        }
    }
    unlock_fds();
}

static void install_fd_fork_hooks(void)
{
    pthread_atfork(lock_fds, unlock_fds, close_all_in_child);
}

static bool track(size_t fd)
{
    if (fd / CHAR_BIT >= owned_size) {
        size_t size = 2 * (fd / CHAR_BIT + 1);
        uint8_t *grown = realloc(owned, size);
        if (!grown)
            return false;
        memset(grown + owned_size, 0, size - owned_size);
        owned = grown;
        owned_size = size;
    }
    owned[fd / CHAR_BIT] |= bit_of(fd);
    return true;
}

void fd_begin_open(void)
{
    pthread_once(&fork_hooks, install_fd_fork_hooks);
    lock_fds();
    reserve_stdio();
}

int fd_end_open(int fd)
{
    if (fd >= 0 && !track((size_t)fd)) {
        close(fd);
        fd = -1;
        errno = ENOMEM;
    }
    release_stdio();
    unlock_fds();
    return fd;
}

void fd_reserve_stdio(void)
{
    fd_begin_open();
    unlock_fds();
}

void fd_release_stdio(void)
{
    lock_fds();
    fd_end_open(-1);
}

static void untrack(int fd)
{
    owned[fd / CHAR_BIT] &= (uint8_t)~bit_of((size_t)fd);
}

int fd_track(int fd)
{
    fd_begin_open();
    bool recorded = track((size_t)fd);
    fd_end_open(-1);
    return recorded ? 0 : -1;
}

void fd_untrack(int fd)
{
    lock_fds();
    if ((size_t)fd / CHAR_BIT < owned_size)
        untrack(fd);
    unlock_fds();
}

void fd_close(int *fd)
{
    int error = errno;
    if (*fd < 0)
        return;
    lock_fds();
    untrack(*fd);
    close(*fd);
    unlock_fds();
    *fd = -1;
    errno = error;
}

int fd_open_event(void)
{
    return FD_OPEN(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC));
}

void fd_signal(int fd)
{
    eventfd_write(fd, 1);
}

void fd_clear(int fd)
{
    eventfd_t count = 0;
    eventfd_read(fd, &count);
}

static bool sees_every_user(void)
{
    char map[64] = "";
    int fd = open("/proc/self/uid_map", O_RDONLY | O_CLOEXEC);
    bool whole = fd >= 0 && read(fd, map, sizeof map - 1) > 0 && strstr(map, " 4294967295\n");
    if (fd >= 0)
        close(fd);
    return whole;
}

bool fd_peer(int fd, struct ucred *peer)
{
    enum { UNMAPPED_UID = 65534 }; /* how a user of another user namespace appears */
    socklen_t size = sizeof *peer;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, peer, &size) == 0 &&
           (peer->uid != UNMAPPED_UID || sees_every_user());
}
