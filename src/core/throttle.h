/* SPDX-License-Identifier: BSD-3-Clause */
/* Back-pressure in bytes, for a connection with the option `depth_bytes`. */
#pragma once

#include "base/compiler.h"

struct conn;

struct throttle {
    uint64_t bytes, limit;   /* bytes of unfinished operations, and `depth_bytes` */
    uint32_t depth;          /* the connection's configured `depth` */
    struct completion *room; /* WEFT_ROOM: allocated when a post is refused, null once queued */
};

int throttle_open(struct conn *conn, uint64_t limit);
void throttle_close(struct conn *conn);

/* Call it after adding an operation that must wait to `bytes`. At the limit, it stops posts. */
void throttle_check(struct conn *conn);

/* Returns the error for a post that found no room, and arranges for WEFT_ROOM. */
int throttle_refuse(struct conn *conn);

/*
 * Call it when an operation of `length` bytes ends. It may allow posts again, and queue WEFT_ROOM.
 */
void throttle_release(struct conn *conn, size_t length);
