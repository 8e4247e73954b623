/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A TCP relay between a dialler and a listener, for tests that split, delay, record or alter the
 * byte stream. It carries one connection at a time, and moves bytes only inside relay_pass() and
 * relay_run(). Like socat, it passes on a half-close, and drops what a side has yet to send once
 * the other side refuses bytes.
 */
#ifndef TESTS_RELAY_H
#define TESTS_RELAY_H

#include "harness.h"

#define RELAY_MAX_PIECE (128 * KIB)

enum relay_side { RELAY_DIALLER, RELAY_LISTENER };

struct relay;

/* Sees each piece once, before the relay sends it on. It may alter the bytes, or sleep. */
typedef void relay_tap(enum relay_side from, uint8_t *bytes, size_t length);

/*
 * Joins each caller of the socket `listening` to a port on loopback. The relay owns the socket.
 * `tap` may be null.
 */
struct relay *relay_open(int listening, uint16_t to_port, relay_tap *tap);

/* Joins two sockets that are connected already. The relay owns both. */
struct relay *relay_join(int to_dialler, int to_listener, relay_tap *tap);

/* Forwards one piece of at most `limit` bytes, without blocking. Returns how many were sent. */
size_t relay_pass(struct relay *relay, enum relay_side from, size_t limit);

/* Forwards one piece of any size in each direction. */
void relay_pass_both(struct relay *relay);

/*
 * Carries one connection until both sides have closed, in pieces of at most these sizes. Each
 * direction has its own thread, so a tap that sleeps delays only that direction.
 */
void relay_run(struct relay *relay, size_t dialler_limit, size_t listener_limit);

/* The relay's socket to that side, or -1 while there is no connection. */
int relay_socket(const struct relay *relay, enum relay_side side);

/* Closes the connection to both sides. The relay then accepts the next caller. */
void relay_cut(struct relay *relay);

void relay_close(struct relay *relay);

#endif
