/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How DAT's qualifiers, immediates and private data travel. A connected endpoint with an ordinary
 * qualifier does just what stock DAPL's cma provider does; the others put a preamble before their
 * private data.
 */
#ifndef DAT_WIRE_H
#define DAT_WIRE_H

#include <dat2/udat.h>
#include <stdbool.h>
#include <weft.h>

enum {
    PREAMBLE_SIZE = 32, /* keeps the data behind it aligned as by malloc() */
    MAX_PRIVATE_DATA = WEFT_MAX_PRIVATE_DATA - PREAMBLE_SIZE,
};

/* Either way. Weft sends an immediate in network byte order, and stock DAPL in the host's. */
static inline uint32_t swap_immediate(uint32_t immediate)
{
    return htonl(immediate);
}

struct bytes {
    void *data;
    size_t length;
};

/* Room for private data and what goes before it. */
struct envelope {
    unsigned char bytes[WEFT_MAX_PRIVATE_DATA];
};

/* Checks the two arguments that give private data, of which the size is at `position`. */
DAT_RETURN private_data_set(struct bytes *private_data, DAT_COUNT size, void *data, int position);

/* What a request says, and the answer of a datagram endpoint. */
struct greeting {
    DAT_CONN_QUAL qualifier;
    uint32_t datagram_number; /* of the endpoint that speaks; 0 for a connected one */
    struct bytes private_data;
};

/* The result points into `envelope`, or is the private data itself. */
struct bytes greeting_pack(const struct greeting *greeting, struct envelope *envelope);

/* Without a preamble, the qualifier is `port`. */
struct greeting greeting_unpack(const weft_event *event, uint16_t port);

/* A program's rejection starts with DAT's version, which tells it from a provider's empty one. */
struct bytes rejection_pack(struct bytes private_data, struct envelope *envelope);

/* For a WEFT_CLOSED event: whether the peer's program rejected, and with what. */
bool rejection_unpack(const weft_event *event, struct bytes *private_data);

#endif
