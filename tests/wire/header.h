/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Reads a frame's header in either wire version. The numbers come from docs/protocol.md and not
 * from src/link/wire.h, so that a change there cannot hide.
 */
#ifndef WIRE_HEADER_H
#define WIRE_HEADER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { SEND = 1, WRITE = 3, COMPARE_SWAP = 7, DATA = 16, ACK = 18, RECEIPT = 38, TRY = 48 };
enum { EXTENDED = 1, WANT_ACK = 2, ARGUMENT = 4, CREDIT = 32, DONE = 64, LONG_LENGTH = 128 };
enum { SHORTEST_HEADER = 8 };

/* A field that the frame lacks is 0. */
struct header {
    size_t size; /* of the header on the wire */
    bool has_done;
    uint64_t type, channel, length, done, argument, key, address, value, compare;
    uint64_t flags;   /* without those that only announce `done`, credit or a long length */
    uint64_t granted; /* version 1 only; in version 2, credit is the sender's choice */
};

/* Needs only the frame's first two bytes. */
size_t header_size(const uint8_t *frame, int version);

struct header header_read(const uint8_t *frame, int version);

#endif
