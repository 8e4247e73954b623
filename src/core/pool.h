/* SPDX-License-Identifier: BSD-3-Clause */
/* Receives that many connections share. A pool that lends simply posts its own buffers. */
#pragma once

#include "core/context.h"

/* Lets an adapter take receives from the pool in advance. */
struct pool_tap {
    void (*refill)(struct pool_tap *tap); /* there are receives that no message waits for */
    void (*close)(struct pool_tap *tap);  /* puts back those it took, and frees the tap */
};

struct pool {
    struct context *context;
    struct fifo receives;
    struct list waiters; /* connections that found none, served in turn */
    struct timer wake_up;
    struct pool_tap *tap;

    uint8_t *buffers; /* null unless it lends */
    size_t size, stride, count;
    bool *lent;

    size_t users;
    weft_pool *handle;
    struct list member;
};

/* Takes back a receive whose event will never be given. Safe in the middle of anything. */
void pool_put_back(struct pool *pool, struct op *receive);

void pool_destroy_all(struct context *context);
