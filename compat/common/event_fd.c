/* SPDX-License-Identifier: BSD-3-Clause */
/* The lazily created eventfd. The program owns its O_NONBLOCK flag, so nothing here relies on it.
 */
#include "event_fd.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/uio.h>
#include <unistd.h>

/* Keeps off descriptors 0 to 2: a program that has closed stdout may still print to it. */
static int move_above_standard(int fd)
{
    if (fd < 0 || fd > STDERR_FILENO)
        return fd;
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(fd);
    return moved;
}

int event_fd_get(struct event_fd *event_fd)
{
    if (!event_fd->has_fd) {
        event_fd->fd = move_above_standard(eventfd(event_fd->signalled, EFD_CLOEXEC));
        event_fd->has_fd = event_fd->fd >= 0;
    }
    return event_fd->fd;
}

void event_fd_signal(struct event_fd *event_fd)
{
    event_fd->signalled = true;
    if (event_fd->has_fd)
        eventfd_write(event_fd->fd, 1);
}

/* Resets the counter without blocking, even if the program has already read the descriptor. */
static void drain_eventfd(int fd)
{
    eventfd_t count;
    struct iovec buffer = { &count, sizeof count };
    struct pollfd readable = { .fd = fd, .events = POLLIN };

    /* Older kernels refuse RWF_NOWAIT on an eventfd. */
    if (preadv2(fd, &buffer, 1, -1, RWF_NOWAIT) < 0 && errno != EAGAIN && poll(&readable, 1, 0) > 0)
        eventfd_read(fd, &count);
}

void event_fd_clear(struct event_fd *event_fd)
{
    if (event_fd->signalled && event_fd->has_fd)
        drain_eventfd(event_fd->fd);
    event_fd->signalled = false;
}

bool event_fd_is_nonblocking(const struct event_fd *event_fd)
{
    return event_fd->has_fd && (fcntl(event_fd->fd, F_GETFL) & O_NONBLOCK);
}

void event_fd_close(struct event_fd *event_fd)
{
    if (event_fd->has_fd)
        close(event_fd->fd);
    *event_fd = (struct event_fd){ 0 };
}
