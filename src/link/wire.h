/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Frames, and their encoding in wire version 2; docs/protocol.md explains them. The engine works on
 * struct frame alone, so version 1 is only another encoding, in wire_v1.c.
 */
#pragma once

#include <string.h>

#include "base/compiler.h"
#include "weft.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "integers are sent as they are");

#define WIRE_MAGIC "WEFT"

enum {
    WIRE_OLDEST_VERSION = 1, /* also the version of every handshake */
    WIRE_VERSION = 2,
    WIRE_WINDOW = 256 * KIB, /* the wide window: what may wait on one connection */
    WIRE_MIN_WINDOW = 16 * KIB,
    WIRE_MAX_WINDOW = 4 * MIB, /* keeps version 1 under 2^16 unacknowledged operations */
    WIRE_OP_COST = 128,        /* what an operation costs of the window, on top of its payload */
    WIRE_MAX_REPLIES = 128,    /* unanswered reads, atomics and flushes of a connection */
    WIRE_WIDE_REPLIES = 4096,  /* the same with a wide window, since version 2 */
    WIRE_MAX_CONNECTS = 1024,  /* unanswered connects of a link */
    WIRE_MAX_CHANNELS = 1 << 20,
    WIRE_MAX_PAYLOAD = MIB,
    WIRE_MIN_FRAGMENT = 4 * KIB, /* the least payload in the first frame of a longer operation */
    WIRE_MIN_HEADER = 8,
    WIRE_MAX_HEADER = 64,
    WIRE_NAME_SIZE = 8,
};

/* The first bytes that each side sends. */
struct hello {
    char magic[4];
    uint16_t oldest_version, newest_version;
    uint32_t features; /* none is defined; unknown bits are ignored */
    uint32_t window;
};

/* The first frame of an operation has its enum weft_type as its type. */
enum frame_type {
    FRAME_LAST_OP = WEFT_FLUSH,
    FRAME_DATA = 16, /* more of the operation's payload */
    FRAME_REPLY,     /* answers the oldest operation that awaits a reply */
    FRAME_ACK,
    FRAME_FIN, /* no more operations follow */

    FRAME_FIRST_CONTROL = 32, /* types from here on are always taken whole */
    FRAME_CLOSE = FRAME_FIRST_CONTROL,
    FRAME_CONNECT,
    FRAME_ACCEPT,
    FRAME_REJECT,
    FRAME_CANCEL,
    FRAME_RETIRE,  /* the listener is gone, so new connects need a new link */
    FRAME_RECEIPT, /* since version 2: bytes are arriving; `argument` CLOSEs are confirmed */
    FRAME_REVOKE,  /* since version 2: the region with the key `argument` is closed */

    FRAME_TRY = 48, /* this and the next two are the handshake */
    FRAME_OFFER,
    FRAME_USE,
};

enum frame_flags {
    FRAME_HAS_ACCESS = 1 << 0,
    FRAME_WANT_ACK = 1 << 1,
    FRAME_HAS_ARGUMENT = 1 << 2, /* on an operation, the argument is its immediate */
    FRAME_HAS_CREDIT = 1 << 5,
    FRAME_HAS_DONE = 1 << 6,
    FRAME_HAS_LONG_LENGTH = 1 << 7, /* used only by the encoder and the decoder */
    FRAME_OPTIONAL_FIELDS = FRAME_HAS_ACCESS | FRAME_HAS_ARGUMENT | FRAME_HAS_CREDIT |
                            FRAME_HAS_DONE | FRAME_HAS_LONG_LENGTH,

    /* The meaning of bits 3 and 4 depends on the frame's type. */
    FRAME_DURABLE = 1 << 3,   /* a flush */
    FRAME_PLACED = 1 << 3,    /* a write: its bytes went by direct access */
    FRAME_BUSY = 1 << 3,      /* an ACK: the target is working on unacknowledged operations */
    FRAME_NO_DIRECT = 1 << 3, /* a connect or an accept: the sender must see every access */
    FRAME_SOLICITED = 1 << 4, /* a message: a send, or a write with an immediate */
    FRAME_PROBE = 1 << 4,     /* a connect */
    FRAME_MAY_FAIL = 1 << 4,  /* any other access: it gets a reply, with a status if refused */
};

/* The bits of an ACK's or a FIN's argument. */
enum window_flags {
    WINDOW_FLAG_RECALL = 1 << 0, /* the window is narrow again; the peer must confirm */
    WINDOW_FLAG_RECALLED =
        1 << 1,                /* confirms a recall: all sent under the wide window precedes this */
    WINDOW_FLAG_WIDE = 1 << 2, /* the window is wide, until a recall */
};

/* What the frame's receiver may send. Both fields are totals since the connection began. */
struct credit {
    uint64_t limit;    /* the total cost of its operations */
    uint64_t receives; /* this many of its messages have a receive, and need no credit */
};

/* A frame's header, decoded. The fields from `done` on are valid only if their flag is set. */
struct frame {
    uint32_t type, flags; /* 8 bits each on the wire */
    uint32_t channel;     /* the receiver's id for the connection */
    uint32_t length;      /* of the payload */

    uint32_t done;     /* the acknowledgement: operations that the sender has carried out */
    uint32_t argument; /* an immediate or a status */
    uint32_t key;      /* this and the next three fields go with FRAME_HAS_ACCESS */
    uint64_t address;
    uint64_t value;   /* the operation's whole length, or an atomic's operand */
    uint64_t compare; /* only for a compare-swap */
    struct credit credit;
};

/* The payload of a CONNECT or an ACCEPT begins with this. The private data follows. */
struct conn_params {
    uint32_t channel; /* the sender's id for the connection */
    uint32_t domain;
};

enum { WIRE_MAX_CONTROL = sizeof(struct conn_params) + WEFT_MAX_PRIVATE_DATA };

_Static_assert(sizeof(struct hello) == 16, "no padding");

static inline bool op_has_payload(unsigned type)
{
    return type == WEFT_SEND || type == WEFT_WRITE;
}

static inline bool op_has_reply(unsigned type)
{
    return !op_has_payload(type) && type != WEFT_ATOMIC_WRITE;
}

/* On a message, the bit of FRAME_MAY_FAIL is FRAME_SOLICITED. */
static inline bool access_may_fail(const struct frame *frame)
{
    return (frame->flags & (FRAME_MAY_FAIL | FRAME_HAS_ARGUMENT)) == FRAME_MAY_FAIL;
}

/* Each copies one field at the unaligned pointer `at`, and advances it. */
#define WIRE_PUT(at, type, value) (memcpy(at, &(type){ value }, sizeof(type)), (at) += sizeof(type))
#define WIRE_GET(at, field) (memcpy(&(field), at, sizeof(field)), (at) += sizeof(field))

/* ---- Version 2 ---- */

static ALWAYS_INLINE unsigned frame_wire_flags(const struct frame *frame)
{
    return frame->flags | (frame->length > UINT16_MAX ? FRAME_HAS_LONG_LENGTH : 0U);
}

static ALWAYS_INLINE size_t frame_header_size(unsigned type, unsigned flags)
{
    size_t size = WIRE_MIN_HEADER;
    if (!(flags & FRAME_OPTIONAL_FIELDS))
        return size;
    size += flags & FRAME_HAS_DONE ? 4 : 0;
    size += flags & FRAME_HAS_ARGUMENT ? 4 : 0;
    size += flags & FRAME_HAS_LONG_LENGTH ? 4 : 0;
    size += flags & FRAME_HAS_CREDIT ? 16 : 0;
    return size + (flags & FRAME_HAS_ACCESS ? (type == WEFT_COMPARE_SWAP ? 28 : 20) : 0);
}

/* `flags` are from frame_wire_flags(). */
static ALWAYS_INLINE void frame_encode(const struct frame *frame, unsigned flags, uint8_t *to)
{
    WIRE_PUT(to, uint32_t, frame->type | flags << 8 | frame->length << 16);
    WIRE_PUT(to, uint32_t, frame->channel);
    if (!(flags & FRAME_OPTIONAL_FIELDS))
        return;
    if (flags & FRAME_HAS_DONE)
        WIRE_PUT(to, uint32_t, frame->done);
    if (flags & FRAME_HAS_ARGUMENT)
        WIRE_PUT(to, uint32_t, frame->argument);
    if (flags & FRAME_HAS_LONG_LENGTH)
        WIRE_PUT(to, uint32_t, frame->length);
    if (flags & FRAME_HAS_CREDIT) {
        WIRE_PUT(to, uint64_t, frame->credit.limit);
        WIRE_PUT(to, uint64_t, frame->credit.receives);
    }
    if (flags & FRAME_HAS_ACCESS) {
        WIRE_PUT(to, uint32_t, frame->key);
        WIRE_PUT(to, uint64_t, frame->address);
        WIRE_PUT(to, uint64_t, frame->value);
        if (frame->type == WEFT_COMPARE_SWAP)
            WIRE_PUT(to, uint64_t, frame->compare);
    }
}

/* Decodes the first WIRE_MIN_HEADER bytes, which tell how many follow. Returns the first word. */
static ALWAYS_INLINE uint32_t frame_decode_start(struct frame *frame, const uint8_t *from)
{
    uint32_t word = 0;
    uint32_t channel = 0;
    WIRE_GET(from, word);
    WIRE_GET(from, channel);
    compiler_barrier(); /* use only the copies: the peer can still change the ring */
    frame->type = word & UINT8_MAX;
    frame->flags = word >> 8 & UINT8_MAX;
    frame->length = word >> 16;
    frame->channel = channel;
    return word;
}

/* Decodes the start, and returns whether the frame has `type` and no flags outside `flags`. */
static ALWAYS_INLINE bool frame_decode_start_if(struct frame *frame, const uint8_t *from,
                                                unsigned type, unsigned flags)
{
    uint32_t word = frame_decode_start(frame, from);
    frame->type = type; /* constants let the compiler drop the tests for other frames */
    frame->flags &= flags;
    return (word & UINT16_MAX & ~(flags << 8)) == type;
}

/* Decodes the optional fields. `from` points to the start of the header. */
static ALWAYS_INLINE void frame_decode_rest(struct frame *frame, const uint8_t *from)
{
    unsigned flags = frame->flags;
    from += WIRE_MIN_HEADER;
    if (flags & FRAME_HAS_DONE)
        WIRE_GET(from, frame->done);
    if (flags & FRAME_HAS_ARGUMENT)
        WIRE_GET(from, frame->argument);
    if (flags & FRAME_HAS_LONG_LENGTH)
        WIRE_GET(from, frame->length);
    if (flags & FRAME_HAS_CREDIT)
        WIRE_GET(from, frame->credit);
    if (flags & FRAME_HAS_ACCESS) {
        WIRE_GET(from, frame->key);
        WIRE_GET(from, frame->address);
        WIRE_GET(from, frame->value);
        if (frame->type == WEFT_COMPARE_SWAP)
            WIRE_GET(from, frame->compare);
    }
    compiler_barrier(); /* use only the copies: the peer can still change the ring */
}

/* ---- Version 1 ---- */

/* In version 1, `done` has 16 bits, and every frame of a connection has `done` and credit. */
enum { V1_DONE_MASK = UINT16_MAX, V1_ALWAYS_PRESENT = FRAME_HAS_DONE | FRAME_HAS_CREDIT };

size_t frame_v1_header_size(unsigned type, unsigned flags);
void frame_v1_encode(const struct frame *frame, uint8_t *to);

/* Call it after frame_decode_start(). `window` is from the peer's hello. */
void frame_v1_decode_rest(struct frame *frame, const uint8_t *from, uint32_t window);
