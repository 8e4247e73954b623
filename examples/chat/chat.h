/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What the chat's server and clients say to each other.
 *
 * A client connects with CHAT_GREETING and its name as private data; a rejection has its reason as
 * text. From then on each message is a header and a body. The server fills in who sent it, and
 * passes it to all other members in one common order.
 */
#ifndef CHAT_H
#define CHAT_H

#include <stddef.h>
#include <stdint.h>

#define CHAT_GREETING "weft-chat-1 "

enum { NAME_SIZE = 32, BODY_SIZE = 64 * 1024 };

enum kind {
    LINE = 1,
    FILE_BEGINS, /* the body is its name */
    FILE_GOES_ON,
    FILE_ENDS,
    FILE_FAILS,

    /* From the server only. */
    JOINED,
    LEFT, /* the body says why, unless it was by choice */
};

struct header {
    uint32_t kind;
    uint32_t length;      /* of the body */
    char name[NAME_SIZE]; /* of the sender; no two members have the same */
};

struct message {
    struct header header;
    char body[BODY_SIZE];
};

static inline size_t size_of(const struct message *message)
{
    return sizeof message->header + message->header.length;
}

#endif
