/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A descriptor for a program's event loop, readable while the beacon is lit. It costs no system
 * call until the program asks for it. All zero is a dark beacon. The caller locks.
 */
#ifndef COMPAT_BEACON_H
#define COMPAT_BEACON_H

#include <stdbool.h>

struct beacon {
    int fd;
    bool has_fd;
    bool lit;
};

/* The descriptor, made on first use; -1 with errno set if that fails. Programs only poll it. */
int beacon_fd(struct beacon *beacon);

/* Each call is a new edge, for programs that use EPOLLET. */
void beacon_light(struct beacon *beacon);

void beacon_clear(struct beacon *beacon);

/* Whether the program has set O_NONBLOCK on the descriptor. */
bool beacon_is_nonblocking(const struct beacon *beacon);

void beacon_close(struct beacon *beacon);

#endif
