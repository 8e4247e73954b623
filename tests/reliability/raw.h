/* SPDX-License-Identifier: BSD-3-Clause */
/* A client that is not Weft: a plain socket, and the frames of docs/protocol.md written by hand. */
#ifndef RELIABILITY_RAW_H
#define RELIABILITY_RAW_H

#include "fixture.h"

enum raw_type {
    RAW_CONNECT = 33,
    RAW_ACCEPT = 34,
    RAW_REJECT = 35,
    RAW_TRY = 48,
    RAW_OFFER = 49,
    RAW_USE = 50,
};

enum raw_flags { RAW_EXTENDED = 1, RAW_PROBE = 16 };

struct raw_frame {
    uint8_t type, flags;
    uint16_t done;
    uint32_t channel;
    uint64_t granted;
    uint32_t length, argument;
};

/* Follows a frame with RAW_EXTENDED. */
struct raw_access {
    uint64_t address, value;
    uint32_t key, zero;
};

/* The payload of RAW_CONNECT and RAW_ACCEPT, before the private data. */
struct raw_introduction {
    uint32_t channel, domain;
};

/* These return false if the listener has hung up. */
bool raw_send_frame(int fd, struct raw_frame frame, const void *payload);
bool raw_send_hello(int fd, uint32_t window);

/* Returns the next frame, and as much of its payload as fits. */
struct raw_frame raw_take_frame(int fd, void *payload, size_t size);

/* Dials me.address, and goes through the handshake for tcp. */
int raw_link(void);

/* Opens a connection on a link, which the server must accept. Returns the server's id for it. */
uint32_t raw_connect(int fd);

/* Reads until the listener hangs up, and closes the socket. */
void raw_await_hang_up(int fd);

#endif
