/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The wire format of qualifiers, immediates and private data. A connected endpoint whose qualifier
 * is a port number uses the format of stock DAPL's cma provider. Other endpoints put a preamble
 * before their private data.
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

/* Converts in both directions. Weft sends immediates in network byte order, DAPL in host order. */
static inline uint32_t swap_immediate(uint32_t immediate)
{
    return htonl(immediate);
}

struct bytes {
    void *data;
    size_t length;
};

/* Room for private data and its preamble or rejection mark. */
struct wire_buffer {
    unsigned char bytes[WEFT_MAX_PRIVATE_DATA];
};

/* Checks and stores a call's private data. `position` is that of `size` in the call, for errors. */
DAT_RETURN private_data_set(struct bytes *private_data, DAT_COUNT size, void *data, int position);

/* The contents of a connection request, and of a datagram endpoint's accept. */
struct setup_data {
    DAT_CONN_QUAL qualifier;
    uint32_t datagram_number; /* the sender's QP number; 0 for a connected endpoint */
    struct bytes private_data;
};

/* The result points into `scratch`, or is the private data itself. */
struct bytes setup_data_pack(const struct setup_data *setup, struct wire_buffer *scratch);

/* Without a preamble, the qualifier is `port`. */
struct setup_data setup_data_unpack(const weft_event *event, uint16_t port);

/* A program's rejection starts with DAT's version; a provider's rejection is empty. */
struct bytes rejection_pack(struct bytes private_data, struct wire_buffer *scratch);

/* For a WEFT_CLOSED event: whether the peer's program rejected, and with what private data. */
bool rejection_unpack(const weft_event *event, struct bytes *private_data);

#endif
