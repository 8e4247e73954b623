/* SPDX-License-Identifier: BSD-3-Clause */
/* The beacon, on an eventfd whose blocking mode is the program's to choose. */
#include "beacon.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/uio.h>
#include <unistd.h>

/* A program that has closed a standard descriptor may still print to it. */
static int move_above_standard(int fd)
{
    if (fd < 0 || fd > STDERR_FILENO)
        return fd;
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(fd);
    return moved;
}

int beacon_fd(struct beacon *beacon)
{
    if (!beacon->has_fd) {
        beacon->fd = move_above_standard(eventfd(beacon->lit, EFD_CLOEXEC));
        beacon->has_fd = beacon->fd >= 0;
    }
    return beacon->fd;
}

void beacon_light(struct beacon *beacon)
{
    beacon->lit = true;
    if (beacon->has_fd)
        eventfd_write(beacon->fd, 1);
}

/* Must not block, even if the program has read the descriptor itself. */
static void drain(int fd)
{
    eventfd_t count;
    struct iovec buffer = { &count, sizeof count };
    struct pollfd readable = { .fd = fd, .events = POLLIN };

    /* Older kernels refuse RWF_NOWAIT on an eventfd. */
    if (preadv2(fd, &buffer, 1, -1, RWF_NOWAIT) < 0 && errno != EAGAIN && poll(&readable, 1, 0) > 0)
        eventfd_read(fd, &count);
}

void beacon_clear(struct beacon *beacon)
{
    if (beacon->lit && beacon->has_fd)
        drain(beacon->fd);
    beacon->lit = false;
}

bool beacon_is_nonblocking(const struct beacon *beacon)
{
    return beacon->has_fd && (fcntl(beacon->fd, F_GETFL) & O_NONBLOCK);
}

void beacon_close(struct beacon *beacon)
{
    if (beacon->has_fd)
        close(beacon->fd);
    *beacon = (struct beacon){ 0 };
}
