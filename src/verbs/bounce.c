/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Allocating bounce buffers: registered memory through which unregistered buffers are copied. They
 * are cut from blocks, each of one size class, and reused, so that steady traffic needs no
 * registration. reclaim.c takes the buffers back and frees the blocks.
 */
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/error.h"
#include "verbs/memory.h"

enum {
    MIN_BOUNCE = 256,
    MAX_PER_BLOCK = 64,
    MIN_BLOCK = 16 * KIB,
    MAX_BLOCK = 256 * KIB,
    BLOCKS_PER_LIMIT = 64, /* a block aims at 1/64 of RLIMIT_MEMLOCK */
};

/* Sizes go 256, 384, 512, 768 and so on, so at most a third of a buffer is wasted. */
static size_t size_of_class(unsigned size_class)
{
    return (size_t)(size_class % 2 ? MIN_BOUNCE / 2 * 3 : MIN_BOUNCE) << size_class / 2;
}

static unsigned size_class_of(size_t length)
{
    unsigned size_class = 0;
    while (size_of_class(size_class) < length)
        size_class++;
    return size_class;
}

size_t bounce_size(size_t length)
{
    return size_of_class(size_class_of(length));
}

/* ---- Blocks ---- */

static size_t buffers_per_block(const struct adapter *adapter, size_t size)
{
    size_t wanted = min_size(MAX_BLOCK, adapter->lock_limit / BLOCKS_PER_LIMIT);
    return max_size(1, min_size(MAX_PER_BLOCK, max_size(wanted, MIN_BLOCK) / size));
}

/* Each block is a separate mapping, so that no other data shares its pinned pages. */
static int map_and_pin_block(struct bounce_block *block)
{
    block->bytes =
        mmap(NULL, block->length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block->bytes == MAP_FAILED)
        return fail_with(WEFT_E_NO_MEMORY);
    block->mr = memory_pin(block->domain, block->bytes, block->length, IBV_ACCESS_LOCAL_WRITE);
    if (block->mr)
        return 0;
    int status = device_error(errno, "register a buffer");
    munmap(block->bytes, block->length);
    return status;
}

static int add_bounce_block(struct domain *domain, unsigned size_class)
{
    struct adapter *adapter = domain->adapter;
    size_t size = size_of_class(size_class), count = buffers_per_block(adapter, size);
    if (adapter->bounce_bytes + count * size > adapter->lock_limit / 2)
        bounce_free_idle(adapter); /* leave half the limit for regions and queues */
    struct bounce_block *block = malloc(sizeof *block + count * sizeof *block->buffers);
    if (!block)
        return fail_with(WEFT_E_NO_MEMORY);
    *block = (struct bounce_block){
        .domain = domain, .length = count * size, .count = count, .size_class = size_class
    };
    int status = map_and_pin_block(block);
    if (status < 0) {
        free(block);
        return status;
    }
    for (size_t i = 0; i < count; i++) {
        block->buffers[i] = (struct staging){
            .mr = block->mr, .copy = block->bytes + i * size, .size = size, .block = block
        };
        list_append(&domain->spare_bounces[size_class], &block->buffers[i].spare);
    }
    list_append(&adapter->bounce_blocks, &block->member);
    adapter->bounce_bytes += block->length;
    adapter->idle_bounce_bytes += block->length;
    return 0;
}

/* ---- Buffers ---- */

int bounce_take(struct domain *domain, size_t length, struct budget *budget,
                struct staging **bounce)
{
    unsigned size_class = size_class_of(length);
    struct list *spare = &domain->spare_bounces[size_class];
    int status = list_empty(spare) ? add_bounce_block(domain, size_class) : 0;
    if (status < 0)
        return status;
    /* The buffer that was freed last is the most likely to be in the cache. */
    struct staging *taken = CONTAINER_OF(spare->prev, struct staging, spare);
    list_remove(&taken->spare);
    if (!taken->block->in_use++)
        domain->adapter->idle_bounce_bytes -= taken->block->length;
    taken->refs = 1;
    taken->budget = budget;
    budget->used += taken->size;
    *bounce = taken;
    return 0;
}
