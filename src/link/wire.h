/* SPDX-License-Identifier: BSD-3-Clause */
/* The wire format of a link, version 1. docs/protocol.md explains it. */
#pragma once

#include "base/compiler.h"
#include "weft.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the structs below are sent as they are");

#define WIRE_MAGIC "WEFT"

enum {
    WIRE_VERSION = 1,
    WIRE_WINDOW = 256 * KIB, /* what this side offers each connection */
    WIRE_MIN_WINDOW = 16 * KIB,
    WIRE_MAX_WINDOW = 4 * MIB, /* so that fewer than 2^16 requests are ever unacknowledged */
    WIRE_REQUEST_COST = 128,   /* of the window, on top of the payload */
    WIRE_MAX_REPLIES = 128,    /* unanswered reads, atomics and flushes of a connection */
    WIRE_MAX_CONNECTS = 1024,  /* unanswered connects of a link */
    WIRE_MAX_CHANNELS = 1 << 20,
    WIRE_MAX_PAYLOAD = MIB,
    WIRE_SHORT_PAYLOAD = 32, /* up to here, a payload is taken in one piece with its header */
    WIRE_NAME_SIZE = 8,
};

/* The first bytes each way. */
struct hello {
    char magic[4];
    uint16_t oldest_version, newest_version;
    uint32_t features; /* none is defined; unknown bits are ignored */
    uint32_t window;
};

/* A request's type is its enum weft_type. */
enum frame_type {
    FRAME_LAST_REQUEST = WEFT_FLUSH,
    FRAME_DATA = 16, /* more of the request's payload */
    FRAME_REPLY,     /* to the oldest unanswered read, atomic or flush */
    FRAME_ACK,
    FRAME_FIN, /* no more requests follow */

    FRAME_FIRST_CONTROL = 32, /* from here on, a frame is taken in one piece */
    FRAME_CLOSE = FRAME_FIRST_CONTROL,
    FRAME_CONNECT,
    FRAME_ACCEPT,
    FRAME_REJECT,
    FRAME_CANCEL,
    FRAME_RETIRE, /* the listener is gone; dial afresh */

    FRAME_TRY = 48, /* the handshake */
    FRAME_OFFER,
    FRAME_USE,
};

enum frame_flags {
    FRAME_EXTENDED = 1 << 0, /* a struct access follows */
    FRAME_WANT_ACK = 1 << 1,
    FRAME_IMMEDIATE = 1 << 2,
    FRAME_DURABLE = 1 << 3,
    FRAME_PROBE = 1 << 4,   /* on a connect */
    FRAME_CULPRIT = 1 << 5, /* on a close: its payload names the request that failed */
};

/* Packed, since frames are written in place at any offset of a pipe's buffer. */
struct PACKED frame {
    uint8_t type, flags;
    uint16_t done;     /* the receiver's requests that the sender has carried out */
    uint32_t channel;  /* the receiver's id for the connection */
    uint64_t granted;  /* the cost of the receiver's requests that the sender has started */
    uint32_t length;   /* of the payload */
    uint32_t argument; /* an immediate or a status */
};

struct PACKED access {
    uint64_t address;
    uint64_t value; /* the whole length, or an atomic's operand */
    uint32_t key;
    uint32_t reserved;
};

/* As much of it is sent as header_size() says. */
struct PACKED header {
    struct frame frame;
    struct access access;
    uint64_t compare;
};

/* Comes before the private data of a connect or an accept. */
struct introduction {
    uint32_t channel; /* the sender's id */
    uint32_t domain;
};

enum { WIRE_MAX_CONTROL = sizeof(struct introduction) + WEFT_MAX_PRIVATE_DATA };

_Static_assert(sizeof(struct hello) == 16 && sizeof(struct frame) == 24 &&
                   sizeof(struct header) == 56,
               "no padding");

static inline size_t header_size(unsigned type, unsigned flags)
{
    if (!(flags & FRAME_EXTENDED))
        return sizeof(struct frame);
    return type == WEFT_COMPARE_SWAP ? sizeof(struct header) : offsetof(struct header, compare);
}

static inline bool request_has_payload(unsigned type)
{
    return type == WEFT_SEND || type == WEFT_WRITE;
}

static inline bool request_has_reply(unsigned type)
{
    return !request_has_payload(type) && type != WEFT_ATOMIC_WRITE;
}
