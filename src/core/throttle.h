/* SPDX-License-Identifier: BSD-3-Clause */
/* Back-pressure in bytes, for a connection with the option `depth_bytes`. */
#pragma once

#include "base/compiler.h"

struct conn;

struct throttle {
    uint64_t bytes, limit;   /* of the unfinished operations */
    uint32_t depth;          /* the connection's own, which is 0 while the limit stops its posts */
    struct completion *room; /* made when a post is refused; null once queued */
};

int throttle_open(struct conn *conn, uint64_t limit);
void throttle_close(struct conn *conn);

/* An operation has been counted in `bytes`, and has not started. Stops posts at the limit. */
void throttle_check(struct conn *conn);

/* A post has found no room. Returns its error. */
int throttle_refuse(struct conn *conn);

/* An operation of `length` bytes has ended, and the connection goes on. */
void throttle_release(struct conn *conn, size_t length);
