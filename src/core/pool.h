/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Receives that many connections share.
 * A pool that lends posts its own buffers, and one that places makes a receive for each message.
 */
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

    uint32_t claimed; /* counts the receives that it has handed out in turn */

    int (*place)(weft_placement *placement, void *user); /* null unless it places */
    void *place_user;

    uint8_t *buffers; /* null unless it lends */
    size_t size, stride, count;
    bool *lent;

    size_t users;
    weft_pool *handle;
    struct list member;
};

/* Null if there is none. */
static inline struct op *pool_take_oldest(struct pool *pool)
{
    pool->claimed += pool->receives.head != NULL;
    return op_of(fifo_pop(&pool->receives));
}

/* Takes back a receive whose event will never be given. Safe in the middle of anything. */
void pool_put_back(struct pool *pool, struct op *receive);

/* Fails if a connection with this pool, which may be null, cannot use that transport. */
int pool_check_transport(const struct pool *pool, const struct transport_ops *transport);

void pool_destroy_all(struct context *context);
