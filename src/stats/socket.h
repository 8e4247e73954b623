/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The stats socket, through which weft_inspect() reads a context's state. It is an abstract Unix
 * socket, so it leaves no file behind. A client of the same user, or root, is sent a snapshot and
 * then the end of the stream. Any other client gets just the end. Nothing is ever read from a
 * client.
 */
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include "base/clock.h"

struct context;

/* The full name is "weft-stat/PID/CONTEXT/RANDOM". */
#define STATS_SOCKET_NAME "weft-stat"

/* Any local user can connect, so accepts are limited to one in this interval. */
#define STATS_ACCEPT_INTERVAL (10 * MILLISECOND)

/* A context works without its stats socket, so a failure is only logged. */
void stats_socket_open(struct context *context);
void stats_socket_close(struct context *context);

/* Makes the abstract address for `name`, and returns its size. */
socklen_t stats_socket_address(const char *name, struct sockaddr_un *address);
