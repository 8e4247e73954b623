/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An eventfd for a program's event loop: readable from event_fd_signal() until event_fd_clear().
 * The descriptor is created lazily, so there is no system call until the program asks for it. A
 * zeroed struct is valid and unsignalled. The caller serialises all calls.
 */
#ifndef COMPAT_EVENT_FD_H
#define COMPAT_EVENT_FD_H

#include <stdbool.h>

struct event_fd {
    int fd;
    bool has_fd;
    bool signalled;
};

/* Returns the descriptor, creating it on first use; -1 with errno set if that fails. */
int event_fd_get(struct event_fd *event_fd);

/* Each call is a new edge, for programs that use EPOLLET. */
void event_fd_signal(struct event_fd *event_fd);

void event_fd_clear(struct event_fd *event_fd);

/* Whether the program has set O_NONBLOCK on the descriptor. */
bool event_fd_is_nonblocking(const struct event_fd *event_fd);

void event_fd_close(struct event_fd *event_fd);

#endif
