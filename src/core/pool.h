/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A pool holds receives that many connections share, like a shared receive queue (SRQ) in verbs. It
 * outlives its connections: `users` counts them. The context's lock guards it.
 */
#pragma once

#include "core/context.h"

enum pool_kind {
    POOL_POSTED,  /* the program posts the receives */
    POOL_FIXED,   /* the pool lends buffers of one size: pool_fixed.c */
    POOL_FITTING, /* the pool lends a buffer of each message's size: pool_fitting.c */
    POOL_PLACING, /* the program names each message's buffers as it arrives: pool_placing.c */
};

/* An RDMA adapter's SRQ, which takes receives from the pool before messages arrive. */
struct pool_srq {
    void (*refill)(struct pool_srq *srq); /* posts the pool's spare receives to the SRQ */
    /* Returns unused receives to the pool, and frees the SRQ. */
    void (*close)(struct pool_srq *srq);
};

struct fixed_buffers {
    uint8_t *memory;
    size_t size, stride, count;
    bool *lent;
};

struct pool {
    struct context *context;
    enum pool_kind kind;
    uint32_t claimed; /* the total of receives handed out; wraps round */
    uint32_t offered; /* the total of receives added to `receives`; wraps round */
    struct fifo receives;
    struct list waiters; /* connections that found no receive, oldest first */
    struct timer wake_up;
    struct pool_srq *srq;
    bool places_late; /* the option `place_late` */

    union { /* chosen by `kind` */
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

/* Whether the pool lends buffers of its own, which come back by weft_pool_release(). */
static inline bool pool_lends(const struct pool *pool)
{
    return pool->kind == POOL_FIXED || pool->kind == POOL_FITTING;
}

/* The length of `receives`. Not for POOL_FITTING. */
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

/* A connection joins when it is created, and leaves when it ends. Leaving twice is harmless. */
void pool_join(struct conn *conn);
void pool_leave(struct conn *conn);

/* Takes back a receive whose event will never be given. It never calls a transport. */
void pool_put_back(struct pool *pool, struct op *receive);

/* For the close timeout: a count that changes whenever the connection gets closer to a receive. */
uint32_t pool_progress(const struct conn *conn);

/* Fails if the connection's pool or its withheld rights rule the transport out. */
int conn_check_transport(const struct conn *conn, const struct transport_ops *transport);

/* Gives new receives to the connections that wait for one. It calls their transports. */
void pool_serve_waiters(struct pool *pool);

/* For POOL_PLACING: offers each waiting message to the program's function again. */
void pool_place_waiters(struct pool *pool);
