/* SPDX-License-Identifier: BSD-3-Clause */
/* Blocking until a descriptor is readable. */
#include "base/sleep.h"

#include <errno.h>
#include <poll.h>

#include "base/clock.h"
#include "base/fd.h"

/* The fallback for ppoll(), which fails if RLIMIT_NOFILE is below its number of descriptors. */
static enum wake_cause sleep_briefly(int loop_fd, int64_t timeout)
{
    struct timespec length =
        clock_timespec(timeout < 0 || timeout > MILLISECOND ? MILLISECOND : timeout);
    nanosleep(&length, NULL);
    return loop_fd < 0 ? WOKEN_BY_TIME : WOKEN_BY_LOOP;
}

enum wake_cause sleep_on(int event_fd, int loop_fd, int64_t timeout)
{
    /* Unlike epoll_wait(), ppoll() is not interrupted when a debugger stops the process. */
    struct pollfd fds[] = { { .fd = event_fd, .events = POLLIN },
                            { .fd = loop_fd, .events = POLLIN } };
    struct timespec limit = clock_timespec(timeout);
    if (ppoll(fds, COUNT_OF(fds), timeout < 0 ? NULL : &limit, NULL) < 0)
        return errno == EINTR ? WOKEN_BY_SIGNAL : sleep_briefly(loop_fd, timeout);
    if (fds[0].revents)
        fd_clear(event_fd);
    if (fds[1].revents)
        return WOKEN_BY_LOOP;
    return fds[0].revents ? WOKEN_BY_EVENT : WOKEN_BY_TIME;
}
