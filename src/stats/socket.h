/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How weft_inspect() sees into a context: an abstract Unix socket, which leaves no file behind. A
 * caller of the same user is sent the rows of a census, and then the end of the stream; any other
 * just the end. Nothing is ever read from a caller.
 */
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include "base/clock.h"

struct context;

/* Followed by the process's id, the context's number and a random word, each after a slash. */
#define STATS_SOCKET_NAME "weft-stat"

/* Any local user can knock, so the door opens only this often. */
#define STATS_ACCEPT_INTERVAL (10 * MILLISECOND)

/* A context works without one, so a failure is only logged. */
void stats_socket_open(struct context *context);
void stats_socket_close(struct context *context);

/* Returns the size of the address. */
socklen_t stats_socket_address(const char *name, struct sockaddr_un *address);
