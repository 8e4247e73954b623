/* SPDX-License-Identifier: BSD-3-Clause */
/* TCP sockets: opening and tuning them, reading their statistics, and naming their errors. */
#pragma once

#include "base/address.h"

/* Both return a non-blocking descriptor, or an error. `shared` is as in weft_listen_options. */
int socket_listen(const struct endpoints *choices, bool shared, union endpoint *bound);
int socket_connect(const union endpoint *to);

/* Returns a descriptor, or WEFT_E_AGAIN if no connection is pending. Works for Unix sockets too. */
int socket_accept(int listener);

/* Disables Nagle's algorithm, and sets keepalive to detect a silent host within `peer_timeout`. */
void socket_tune(int fd, int64_t peer_timeout);

/* Selects the cheapest congestion control, since there is no congestion within one host. */
void socket_tune_for_one_host(int fd);

/* Widens the first receive window. Within one host, a wider window only costs cache misses. */
void socket_tune_for_network(int fd);

/* The bytes that the kernel would send in `time` microseconds, at one congestion window per RTT. */
size_t socket_bytes_in(int fd, int64_t time);

/* Sets TCP_NOTSENT_LOWAT: the kernel accepts no more while it holds `bytes` of unsent data. */
void socket_limit_unsent(int fd, size_t bytes);

/*
 * Record and return Weft's error for an errno value: from connect(), or from a connected socket,
 * where 0 stands for the end of the stream.
 */
int socket_connect_error(int error, const union endpoint *to);
int socket_broken_error(int error);

/* Bytes that the peer's kernel has not acknowledged. */
size_t socket_backlog(int fd);

/*
 * Returns how long the peer's kernel has been silent, if a retransmission or a probe is unanswered;
 * otherwise 0. A stopped process does not count as silent, because its kernel still answers.
 */
int64_t socket_silence(int fd);
