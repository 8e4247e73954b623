/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A client of wire version 2 that is written from docs/protocol.md, and shares no code with the
 * engine. It runs in the listener's process, whose background thread answers it.
 */
#pragma once

#include "fixture.h"

enum type {
    SEND = 1,
    WRITE = 3,
    READ,
    ATOMIC_WRITE,
    FETCH_ADD,
    COMPARE_SWAP,
    FLUSH,
    DATA = 16,
    REPLY,
    ACK,
    FIN,
    CLOSE = 32,
    CONNECT,
    ACCEPT,
    REJECT,
    CANCEL,
    RETIRE,
    RECEIPT,
    REVOKE,
    TRY = 48,
    OFFER,
    USE,
};

enum flags {
    EXTENDED = 1,
    WANT_ACK = 2,
    ARGUMENT = 4,
    DURABLE = 8,
    PLACED = 8,
    BUSY = 8,
    NO_DIRECT = 8,
    SOLICITED = 16,
    PROBE = 16,
    MAY_FAIL = 16,
    CREDIT = 32,
    DONE = 64,
    LONG_LENGTH = 128,
};

enum window_flags { RECALL = 1, RECALLED = 2, WIDE = 4 };

enum { WINDOW = 256 * KIB, NARROW_WINDOW = 16 * KIB, OP_COST = 128, CLIENT_ID = 0x0a0b0c0d };

/* A little-endian number, or the bytes at `data`. A size of 0 ends a list of fields. */
struct field {
    size_t size;
    uint64_t number;
    const void *data;
};

#define NUMBER(size, value) ((struct field){ size, (uint64_t)(value) })
#define U16(value) NUMBER(2, value)
#define U32(value) NUMBER(4, value)
#define U64(value) NUMBER(8, value)
#define BYTES(bytes, size) ((struct field){ size, .data = (bytes) })
#define TEXT(text) BYTES(text, sizeof(text) - 1)
#define HEADER(type, flags, length, id) NUMBER(1, type), NUMBER(1, flags), U16(length), U32(id)
#define ACCESS(remote, value) U32((remote).key), U64((remote).address), U64(value)
#define FIELDS(...) ((const struct field[]){ __VA_ARGS__, { 0 } })

struct client {
    int fd;
    uint32_t id;     /* the listener's id for the connection */
    weft_conn *conn; /* the listener's end */
};

/* Dials me.listener, opening the listener if necessary, and completes the handshake. */
struct client client_link(uint32_t window);

/* Like client_link(), and also makes a connection that the listener accepts. */
struct client client_connect(uint32_t window);

/* Like client_connect(), for a listener whose budget has no wide window left. */
struct client client_connect_narrow(void);

#define SAY(client, ...) client_say(client, FIELDS(__VA_ARGS__))
void client_say(struct client client, const struct field *fields);

/* Asserts that the next frame has exactly these bytes. Skips a RECEIPT with no argument. */
#define HEAR(client, ...) client_hear(client, FIELDS(__VA_ARGS__), HERE)
void client_hear(struct client client, const struct field *fields, const char *file, int line);

/* Hangs up, and takes the connection's final event. */
void client_leave(struct client client);
