/* SPDX-License-Identifier: BSD-3-Clause */
/* Opening and closing receive pools, and giving them buffers. */
#include "api/api.h"
#include "api/sized.h"
#include "base/error.h"
#include "core/pool_kinds.h"
#include "core/validate.h"

/* ---- Giving a pool buffers ---- */

static int post_to_pool(struct pool *pool, const weft_op *ops, int count)
{
    int status = post_check_batch(ops, count);
    int posted = 0;
    if (pool_lends(pool))
        return FAIL(WEFT_E_STATE, "the pool lends buffers of its own; use weft_pool_release()");
    if (pool->kind == POOL_PLACING && count > 0)
        return FAIL(WEFT_E_STATE, "the pool's place function names the buffers; post no receives");
    if (pool->kind == POOL_PLACING && status == 0)
        pool_place_waiters(pool);
    for (struct op *receive = NULL; status == 0 && posted < count; posted++) {
        status = validate_pool_receive(pool->context, &ops[posted], false, &receive);
        if (status < 0)
            break;
        pool_mark_as_own(pool, receive);
        fifo_push(&pool->receives, &receive->completion.node);
        pool->offered++;
    }
    pool_serve_waiters(pool);
    return posted ? posted : status;
}

static int release_buffer(struct pool *pool, void *data)
{
    if (!data)
        return FAIL_NULL("data");
    struct loan *loan = pool->kind == POOL_FITTING ? fitting_find(pool, data) : NULL;
    int status = 0;
    if (loan && loan->is_lent)
        fitting_take_back(pool, loan);
    else if (pool->kind == POOL_FIXED && fixed_is_lent(pool, data))
        status = fixed_post(pool, data);
    else
        return FAIL(WEFT_E_INVALID, "the pool has not lent that buffer, or has it back already");
    pool_serve_waiters(pool);
    return status;
}

int weft_pool_post(weft_pool *pool, const weft_op *ops, int count)
{
    struct pool *self = handle_lock(pool, HANDLE_POOL);
    if (!self)
        return handle_error(pool, HANDLE_POOL);
    return context_leave(self->context, post_to_pool(self, ops, count));
}

FLATTEN int weft_pool_release(weft_pool *pool, void *data)
{
    struct pool *self = handle_lock(pool, HANDLE_POOL);
    if (!self)
        return handle_error(pool, HANDLE_POOL);
    return context_leave(self->context, release_buffer(self, data));
}

/* ---- Life cycle ---- */

static void destroy_pool(struct pool *pool)
{
    if (pool->srq)
        pool->srq->close(pool->srq);
    while (pool->receives.head)
        op_free(&pool->context->ops, op_of(fifo_pop(&pool->receives)));
    if (pool->kind == POOL_FIXED)
        fixed_close(pool);
    else if (pool->kind == POOL_FITTING)
        fitting_close(pool);
    timer_stop(&pool->wake_up);
    handle_close(pool->handle);
    list_remove(&pool->member);
    free(pool);
}

static int open_kind(struct pool *pool, const weft_pool_options *options)
{
    if (options->place && (options->lend_size || options->lend_total))
        return FAIL(WEFT_E_INVALID, "a pool either lends or places; set 'lend_size' or 'place'");
    if (options->place_late && !options->place)
        return FAIL(WEFT_E_INVALID, "'place_late' is for a pool that places; set 'place' too");
    if (options->lend_share && !options->lend_total)
        return FAIL(WEFT_E_INVALID, "'lend_share' is a share of 'lend_total'; set that too");
    if (options->lend_total) {
        pool->kind = POOL_FITTING;
        return fitting_open(pool, options);
    }
    if (options->lend_size) {
        pool->kind = POOL_FIXED;
        return fixed_open(pool, options);
    }
    pool->kind = options->place ? POOL_PLACING : POOL_POSTED;
    pool->place = options->place;
    pool->place_user = options->user;
    pool->places_late = options->place_late;
    return 0;
}

static int create_pool(struct context *context, const weft_pool_options *options,
                       weft_pool **handle)
{
    weft_pool_options chosen;
    int status = sized_read(&chosen, sizeof chosen, options);
    if (status < 0)
        return status;
    struct pool *pool = calloc(1, sizeof *pool);
    if (!pool)
        return fail_with(WEFT_E_NO_MEMORY);
    pool->context = context;
    list_init(&pool->waiters);
    list_append(&context->pools, &pool->member);
    pool->handle = handle_open(HANDLE_POOL, pool, context->lock);
    status = pool->handle ? open_kind(pool, &chosen) : WEFT_E_NO_MEMORY;
    if (status < 0)
        destroy_pool(pool);
    else
        *handle = pool->handle;
    return status;
}

void pool_destroy_all(struct context *context)
{
    LIST_FOR_EACH (node, &context->pools)
        destroy_pool(CONTAINER_OF(node, struct pool, member));
}

int weft_pool_open(weft_context *context, const weft_pool_options *options, weft_pool **pool)
{
    struct context *owner = handle_lock(context, HANDLE_CONTEXT);
    if (!owner)
        return handle_error(context, HANDLE_CONTEXT);
    return context_leave(owner, pool ? create_pool(owner, options, pool) : FAIL_NULL("pool"));
}

int weft_pool_close(weft_pool *pool)
{
    struct pool *self = handle_lock(pool, HANDLE_POOL);
    if (!self)
        return handle_error(pool, HANDLE_POOL);
    struct context *context = self->context;
    if (self->users)
        return context_leave(context,
                             FAIL(WEFT_E_BUSY, "connections still use the pool; close them first"));
    destroy_pool(self);
    return context_leave(context, 0);
}
