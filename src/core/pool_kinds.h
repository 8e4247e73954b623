/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What pool.c needs of each kind of pool. An `open` that fails is followed by its `close`. A
 * `claim` is as conn_claim_receive().
 */
#pragma once

#include "core/conn.h"
#include "core/loan.h"
#include "core/pool.h"

int fixed_open(struct pool *pool, const weft_pool_options *options);
void fixed_close(struct pool *pool);
void fixed_set_lent(struct pool *pool, const void *data, bool lent);
bool fixed_is_lent(const struct pool *pool, const void *data);
/* Makes a lent buffer a receive again. */
int fixed_post(struct pool *pool, void *data);

int fitting_open(struct pool *pool, const weft_pool_options *options);
void fitting_close(struct pool *pool);
int fitting_claim(struct conn *conn, const struct arrival *arrival, struct op **receive);
/* The buffer at `data`, which may be any address; null unless it is lent or being filled. */
struct loan *fitting_find(const struct pool *pool, const void *data);
void fitting_take_back(struct pool *pool, struct loan *loan);
/* Lets in the waiting messages that there is room for. It enters their transports. */
void fitting_serve_waiters(struct pool *pool);
void fitting_leave(struct conn *conn);
uint32_t fitting_progress(const struct conn *conn);

int placing_claim(struct conn *conn, const struct arrival *arrival, struct op **receive);

/* Has the pool take the receive back if its event is dropped. */
static inline void pool_mark_as_own(const struct pool *pool, struct op *receive)
{
    receive->from_pool = true;
    receive->pool = pool->handle;
}

/* A receive into the pool's own memory. Needs op_cache_reserve(). */
static ALWAYS_INLINE struct op *pool_make_receive(const struct pool *pool, void *data,
                                                  size_t length)
{
    const struct work_request wr = { WEFT_RECV, .first = { data, length }, .count = 1,
                                     .length = length };
    struct op *receive = op_take_with_buffers(&pool->context->ops, &wr);
    pool_mark_as_own(pool, receive);
    return receive;
}
