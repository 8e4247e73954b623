/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The descriptors that Weft owns. A child of fork() closes them all, so that it cannot keep its
 * parent's links alive. None is 0, 1 or 2, where a stray print of the program's would reach it.
 */
#pragma once

#include <sys/socket.h>

#include "base/compiler.h"

/* Evaluates `call`, which opens a descriptor or gives -1 and errno, with fork() held off. */
#define FD_OPEN(call) (fd_begin_open(), fd_end_open(call))

void fd_begin_open(void);
int fd_end_open(int fd);

/* Between these two, what another library opens also stays above the standard descriptors. */
void fd_reserve_stdio(void);
void fd_release_stdio(void);

/* For a descriptor that another library opens and closes. The first can give -1 and errno. */
int fd_track(int fd);
void fd_untrack(int fd);

/* Closes `*fd` unless it is negative, and makes it so. Keeps errno. */
void fd_close(int *fd);

/* Who is at the other end of a Unix socket. False if this process's namespaces hide the user. */
bool fd_peer(int fd, struct ucred *peer);

/* A non-blocking eventfd, or -1 and errno; and how to raise and lower it. */
int fd_open_event(void);
void fd_signal(int fd);
void fd_clear(int fd);
