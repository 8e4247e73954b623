/* SPDX-License-Identifier: BSD-3-Clause */
/* TCP sockets: opening them, and telling when the host at the other end has fallen silent. */
#pragma once

#include "base/address.h"

/* Each returns a non-blocking descriptor. `shared` is as in weft_listen_options. */
int socket_listen(const struct endpoints *choices, bool shared, union endpoint *bound);
int socket_connect(const union endpoint *to);

/* Returns WEFT_E_AGAIN if nobody is there. Also serves Unix sockets. */
int socket_accept(int listener);

/* Turns off Nagle's algorithm, and has the kernel give up on an idle, silent host in time. */
void socket_tune(int fd, int64_t peer_timeout);

/* Within a host nothing is congested, so the system's congestion control would only cost time. */
void socket_tune_for_one_host(int fd);

/* How many bytes the kernel would send in `time`, at its present pace. */
size_t socket_pace(int fd, int64_t time);

/* The kernel takes no more while it has `bytes` that it has not begun to send. */
void socket_limit_unsent(int fd, size_t bytes);

/* The error for `error` from connect(), or from a connected socket (0 at its end). */
int socket_connect_error(int error, const union endpoint *to);
int socket_broken_error(int error);

/* Bytes that the peer's kernel has not acknowledged. */
size_t socket_backlog(int fd);

/*
 * For how long the peer's kernel has been silent, if it has left a retransmission or a probe
 * unanswered; otherwise 0. A stopped process is not silent: its kernel still answers.
 */
int64_t socket_silence(int fd);
