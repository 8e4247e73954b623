/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Bounce buffers: registered memory through which other buffers are copied. They are cut from
 * blocks, each for one size class, and reused, so that steady traffic registers nothing.
 */
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/error.h"
#include "verbs/memory.h"

#define TRIM_PERIOD (5 * SECOND)

enum {
    MIN_BOUNCE = 256,
    MAX_PER_BLOCK = 64,
    MIN_BLOCK = 16 * KIB,
    MAX_BLOCK = 256 * KIB,
    BLOCKS_PER_LIMIT = 64,
    KEPT_BYTES = 512 * KIB, /* of idle blocks, for good */
};

struct bounce_block {
    struct list member;
    struct domain *domain;
    struct ibv_mr *mr;
    uint8_t *bytes;
    size_t length, count, in_use;
    unsigned size_class;
    bool was_used; /* since the last trim */
    struct staging buffers[];
};

/* 256, 384, 512, 768 and so on: a third is wasted at most. */
static size_t size_of_class(unsigned size_class)
{
    return (size_t)(size_class % 2 ? MIN_BOUNCE / 2 * 3 : MIN_BOUNCE) << size_class / 2;
}

static unsigned class_of(size_t length)
{
    unsigned size_class = 0;
    while (size_of_class(size_class) < length)
        size_class++;
    return size_class;
}

size_t bounce_size(size_t length)
{
    return size_of_class(class_of(length));
}

/* ---- Blocks ---- */

static void free_block(struct bounce_block *block)
{
    struct adapter *adapter = block->domain->adapter;
    for (size_t i = 0; i < block->count; i++)
        list_remove(&block->buffers[i].spare);
    adapter->bounce_bytes -= block->length;
    adapter->idle_bounce_bytes -= block->length;
    list_remove(&block->member);
    ibv_dereg_mr(block->mr);
    munmap(block->bytes, block->length);
    free(block);
}

void bounce_free_idle(struct adapter *adapter)
{
    LIST_FOR_EACH (node, &adapter->bounce_blocks)
        if (!CONTAINER_OF(node, struct bounce_block, member)->in_use)
            free_block(CONTAINER_OF(node, struct bounce_block, member));
}

static void trim(struct timer *timer);

static void plan_trim(struct adapter *adapter)
{
    if (adapter->idle_bounce_bytes > KEPT_BYTES && !timer_running(&adapter->bounce_trim))
        loop_start_timer(&adapter->context->loop, &adapter->bounce_trim, TRIM_PERIOD, trim);
}

/* The memory of a burst goes back to the system. */
static void trim(struct timer *timer)
{
    struct adapter *adapter = CONTAINER_OF(timer, struct adapter, bounce_trim);
    LIST_FOR_EACH (node, &adapter->bounce_blocks) {
        struct bounce_block *block = CONTAINER_OF(node, struct bounce_block, member);
        if (!block->in_use && !block->was_used)
            free_block(block);
        else
            block->was_used = false;
    }
    plan_trim(adapter);
}

static size_t buffers_per_block(const struct adapter *adapter, size_t size)
{
    size_t wanted = min_size(MAX_BLOCK, adapter->lock_limit / BLOCKS_PER_LIMIT);
    return max_size(1, min_size(MAX_PER_BLOCK, max_size(wanted, MIN_BLOCK) / size));
}

/* A mapping of its own, so that no other data shares the pinned pages. */
static int pin_block(struct bounce_block *block)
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

static int add_block(struct domain *domain, unsigned size_class)
{
    struct adapter *adapter = domain->adapter;
    size_t size = size_of_class(size_class), count = buffers_per_block(adapter, size);
    if (adapter->bounce_bytes + count * size > adapter->lock_limit / 2)
        bounce_free_idle(adapter); /* the rest is for regions and queues */
    struct bounce_block *block = malloc(sizeof *block + count * sizeof *block->buffers);
    if (!block)
        return fail_with(WEFT_E_NO_MEMORY);
    *block = (struct bounce_block){
        .domain = domain, .length = count * size, .count = count, .size_class = size_class
    };
    int status = pin_block(block);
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
    unsigned size_class = class_of(length);
    struct list *spare = &domain->spare_bounces[size_class];
    int status = list_empty(spare) ? add_block(domain, size_class) : 0;
    if (status < 0)
        return status;
    struct staging *taken = CONTAINER_OF(spare->prev, struct staging, spare); /* the warmest */
    list_remove(&taken->spare);
    if (!taken->block->in_use++)
        domain->adapter->idle_bounce_bytes -= taken->block->length;
    taken->holders = 1;
    taken->budget = budget;
    budget->used += taken->size;
    *bounce = taken;
    return 0;
}

void bounce_put_back(struct staging *bounce)
{
    struct bounce_block *block = bounce->block;
    struct adapter *adapter = block->domain->adapter;
    list_append(&block->domain->spare_bounces[block->size_class], &bounce->spare);
    block->was_used = true;
    if (--block->in_use)
        return;
    adapter->idle_bounce_bytes += block->length;
    plan_trim(adapter);
}
