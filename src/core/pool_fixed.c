/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * POOL_FIXED: buffers of one size in one mapping. Each buffer that is not lent is a posted receive.
 */
#include <sys/mman.h>

#include "base/error.h"
#include "core/pool_kinds.h"

enum { DEFAULT_LEND_COUNT = 1024 };

static size_t index_of(const struct fixed_buffers *fixed, const void *data)
{
    return ((uintptr_t)data - (uintptr_t)fixed->memory) / fixed->stride;
}

void fixed_set_lent(struct pool *pool, const void *data, bool lent)
{
    pool->fixed.lent[index_of(&pool->fixed, data)] = lent;
}

bool fixed_is_lent(const struct pool *pool, const void *data)
{
    const struct fixed_buffers *fixed = &pool->fixed;
    size_t index = index_of(fixed, data);
    return index < fixed->count && data == fixed->memory + index * fixed->stride &&
           fixed->lent[index];
}

/* Posts at the front: the buffer used last is still in the cache, and the rest stay untouched. */
int fixed_post(struct pool *pool, void *data)
{
    if (op_cache_reserve(&pool->context->ops) < 0)
        return WEFT_E_NO_MEMORY;
    fixed_set_lent(pool, data, false);
    struct op *receive = pool_make_receive(pool, data, pool->fixed.size);
    fifo_push_front(&pool->receives, &receive->completion.node);
    pool->offered++;
    return 0;
}

int fixed_open(struct pool *pool, const weft_pool_options *options)
{
    size_t size = options->lend_size;
    size_t count = options->lend_count ? options->lend_count : DEFAULT_LEND_COUNT;
    if (size > MAX_OP_LENGTH / count)
        return FAIL(WEFT_E_INVALID, "%zu buffers of %zu bytes are larger than any memory", count,
                    size);
    size_t stride = round_up(size + 1, CACHE_LINE); /* a zero byte follows a message */
    uint8_t *memory =
        mmap(NULL, stride * count, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return fail_errno("map the pool's buffers");
    pool->fixed =
        (struct fixed_buffers){ memory, size, stride, count, calloc(count, sizeof(bool)) };
    int status = pool->fixed.lent ? 0 : fail_with(WEFT_E_NO_MEMORY);
    for (size_t index = count; status == 0 && index > 0; index--)
        status = fixed_post(pool, memory + (index - 1) * stride);
    return status;
}

void fixed_close(struct pool *pool)
{
    if (pool->fixed.memory)
        munmap(pool->fixed.memory, pool->fixed.stride * pool->fixed.count);
    free(pool->fixed.lent);
}
