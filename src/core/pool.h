/* SPDX-License-Identifier: BSD-3-Clause */
/* Receives that many connections share. pool.c has what all kinds of pool have in common. */
#pragma once

#include "core/context.h"

enum pool_kind {
    POOL_POSTED,  /* the program posts the receives */
    POOL_FIXED,   /* it posts buffers of its own, all of one size, and lends them: pool_fixed.c */
    POOL_FITTING, /* it lends each message a buffer of that message's size: pool_fitting.c */
    POOL_PLACING, /* the program names each message's buffers as it arrives: pool_placing.c */
};

/* Lets an adapter take receives from the pool in advance. */
struct pool_srq {
    void (*refill)(struct pool_srq *srq); /* there are receives that no message waits for */
    void (*close)(struct pool_srq *srq);  /* puts back those it took, and frees the tap */
};

struct fixed_buffers {
    uint8_t *memory;
    size_t size, stride, count;
    bool *lent;
};

struct pool {
    struct context *context;
    enum pool_kind kind;
    uint32_t claimed; /* counts the receives that it has handed out in turn */
    uint32_t offered; /* and those that have joined `receives` */
    struct fifo receives;
    struct list waiters; /* connections that found none, served in turn */
    struct timer wake_up;
    struct pool_srq *srq;

    union { /* by kind */
        struct fixed_buffers fixed;
        struct lender *lender;
        struct {
            int (*place)(weft_placement *placement, void *user);
            void *place_user;
        };
    };

    size_t users;
    weft_pool *handle;
    struct list member;
};

/* Whether its buffers are its own, and come back by weft_pool_release(). */
static inline bool pool_lends(const struct pool *pool)
{
    return pool->kind == POOL_FIXED || pool->kind == POOL_FITTING;
}

/* The length of `receives`, unless the pool fits its buffers. */
static inline uint32_t pool_count_receives(const struct pool *pool)
{
    return pool->offered - pool->claimed;
}

/* Null if there is none. */
static inline struct op *pool_take_oldest(struct pool *pool)
{
    pool->claimed += pool->receives.head != NULL;
    return op_of(fifo_pop(&pool->receives));
}

/* A connection with a pool is new; and it will claim no more receives, which may be said twice. */
void pool_join(struct conn *conn);
void pool_leave(struct conn *conn);

/* Takes back a receive whose event will never be given. Safe in the middle of anything. */
void pool_put_back(struct pool *pool, struct op *receive);

/* A count that changes whenever the connection's turn at its pool comes nearer. */
uint32_t pool_progress(const struct conn *conn);

/* Fails if a connection with this pool, which may be null, cannot use that transport. */
int pool_check_transport(const struct pool *pool, const struct transport_ops *transport);

/* Gives new receives to the connections that wait for one. It calls their transports. */
void pool_serve_waiters(struct pool *pool);

/* For POOL_PLACING: offers each waiting message to the program's function again. */
void pool_place_waiters(struct pool *pool);
