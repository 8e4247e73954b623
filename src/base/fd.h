/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The descriptors that Weft owns. A child of fork() closes them all, so that it cannot keep its
 * parent's links alive. None is 0, 1 or 2, where the program's stray print would reach it.
 */
#pragma once

#include <sys/socket.h>

#include "base/compiler.h"

/*
 * Evaluates `call`, which returns a new descriptor or -1, and tracks the descriptor. A concurrent
 * fork() waits meanwhile.
 */
#define FD_OPEN(call) (fd_begin_open(), fd_end_open(call))

void fd_begin_open(void);
int fd_end_open(int fd);

/* Between these two calls, descriptors that another library opens also stay above 2. */
void fd_reserve_stdio(void);
void fd_release_stdio(void);

/* Tracks a descriptor that another library owns. fd_track() can fail with -1 and errno. */
int fd_track(int fd);
void fd_untrack(int fd);

/* Closes `*fd` unless it is negative, and sets it to -1. Keeps errno. */
void fd_close(int *fd);

/* Gets the credentials of a Unix socket's peer. False if a user namespace hides its uid. */
bool fd_peer(int fd, struct ucred *peer);

/* Opens a non-blocking eventfd, or returns -1. fd_signal() makes it readable until fd_clear(). */
int fd_open_event(void);
void fd_signal(int fd);
void fd_clear(int fd);
