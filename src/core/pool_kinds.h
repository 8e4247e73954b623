/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The functions of each kind of pool. `close` is called even if `open` fails. `claim` returns as
 * conn_claim_receive() does.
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
/* The loan at `data`, which may be any address. Null unless that buffer is lent or being filled. */
struct loan *fitting_find(const struct pool *pool, const void *data);
void fitting_take_back(struct pool *pool, struct loan *loan);
/* Serves the waiting messages that fit now. It calls their transports. */
void fitting_serve_waiters(struct pool *pool);
void fitting_leave(struct conn *conn);
uint32_t fitting_progress(const struct conn *conn);

int placing_claim(struct conn *conn, const struct arrival *arrival, struct op **receive);

/* Makes the receive return to the pool if its event is dropped. */
static inline void pool_mark_as_own(const struct pool *pool, struct op *receive)
{
    receive->from_pool = true;
    receive->pool = pool->handle;
}

/* Makes a receive for the pool's own memory. Call op_cache_reserve() first. */
static ALWAYS_INLINE struct op *pool_make_receive(const struct pool *pool, void *data,
                                                  size_t length)
{
    const struct work_request wr = { WEFT_RECV, .first = { data, length }, .count = 1,
                                     .length = length };
    struct op *receive = op_take_with_buffers(&pool->context->ops, &wr);
    pool_mark_as_own(pool, receive);
    return receive;
}
