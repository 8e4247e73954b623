/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What the provider sends in Weft's messages and private data. Fields are in host byte order.
 *
 * A short message is EAGER. A long one goes by rendezvous: the sender's OFFER is matched as a
 * message would be, the receiver answers with a PULL, and the PAYLOAD lands in the receive.
 */
#ifndef OFI_WIRE_H
#define OFI_WIRE_H

#include <stdint.h>

enum kind {
    /* On the ordered lane. */
    KIND_EAGER,   /* a header, then the message */
    KIND_OFFER,   /* a control with `id` and the message's `length` */
    KIND_WRITTEN, /* a control with `data` for the write that precedes it, and that write's range */
    KIND_ATOMIC,  /* a control with `id` and a range, then the operands, then the compare values */
    /* On the reply lane. */
    KIND_PULL,     /* a control with the offer's `id`, and the `length` that fits the receive */
    KIND_PAYLOAD,  /* a header, then the bytes of the oldest unanswered pull */
    KIND_RESULT,   /* a control with the atomic's `id` and an errno in `data`, then old values */
    KIND_THROTTLE, /* a header. While `data` is 1, only messages of inject size may be eager. */
};

enum header_flags {
    HEADER_TAGGED = 1 << 0,
    HEADER_HAS_DATA = 1 << 1,
    HEADER_FETCHES = 1 << 2, /* the result of the atomic must carry the old values */
};

struct header {
    uint64_t tag;
    uint32_t data;
    uint8_t kind;
    uint8_t flags;
    uint8_t datatype, op; /* of an atomic */
};

struct control {
    struct header header;
    uint64_t id;
    uint64_t length;
    uint64_t address, key;
};

/* The most atomics that an endpoint has in flight to one peer. The peer holds back any more. */
enum { ATOMICS_IN_FLIGHT = 256 };

/* The last byte is the version of this file's layouts. */
#define HELLO_MAGIC UINT32_C(0x6f666901)

enum purpose { PURPOSE_ORDERED_LANE, PURPOSE_REPLY_LANE, PURPOSE_CONNECTED_ENDPOINT };

/* The private data of a connection request. For a connected endpoint, the program's data follow. */
struct hello {
    uint32_t magic;
    uint32_t purpose;
    uint64_t name; /* of the dialling endpoint */
};

/* The private data of a rejection that means "wait for my connection, or dial again". */
#define REJECTION_CROSSED "crossed"

#endif
