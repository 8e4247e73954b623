/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Releasing registered memory: when its last reference goes, when bounce blocks stay idle, and on
 * demand when locked memory runs out.
 */
#include <stdlib.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "verbs/memory.h"

#define TRIM_PERIOD (5 * SECOND)

enum { KEPT_BYTES = 512 * KIB }; /* idle bounce blocks are trimmed only above this total */

static void free_bounce_block(struct bounce_block *block)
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
            free_bounce_block(CONTAINER_OF(node, struct bounce_block, member));
}

static void trim_idle_blocks(struct timer *timer);

static void schedule_trim(struct adapter *adapter)
{
    if (adapter->idle_bounce_bytes > KEPT_BYTES && !timer_running(&adapter->bounce_trim))
        loop_start_timer(&adapter->context->loop, &adapter->bounce_trim, TRIM_PERIOD,
                         trim_idle_blocks);
}

/* Frees the blocks that were unused for a whole period, which returns the memory of a burst. */
static void trim_idle_blocks(struct timer *timer)
{
    struct adapter *adapter = CONTAINER_OF(timer, struct adapter, bounce_trim);
    LIST_FOR_EACH (node, &adapter->bounce_blocks) {
        struct bounce_block *block = CONTAINER_OF(node, struct bounce_block, member);
        if (!block->in_use && !block->was_used)
            free_bounce_block(block);
        else
            block->was_used = false;
    }
    schedule_trim(adapter);
}

static void bounce_put_back(struct staging *bounce)
{
    struct bounce_block *block = bounce->block;
    struct adapter *adapter = block->domain->adapter;
    list_append(&block->domain->spare_bounces[block->size_class], &bounce->spare);
    block->was_used = true;
    if (--block->in_use)
        return;
    adapter->idle_bounce_bytes += block->length;
    schedule_trim(adapter);
}

void staging_unref(struct staging *staging)
{
    if (--staging->refs)
        return;
    staging->budget->used -= staging->size;
    if (staging->block) {
        bounce_put_back(staging);
        return;
    }
    ibv_dereg_mr(staging->mr);
    free(staging->copy);
    free(staging);
}

void memory_drop_local_key(struct registration *registration)
{
    if (registration->local_key)
        staging_unref(registration->local_key);
    registration->local_key = NULL;
    list_remove(&registration->member);
}

bool memory_reclaim(struct adapter *adapter)
{
    size_t before = adapter->bounce_bytes + adapter->budgets[FOR_LOCAL_KEYS].used;
    bounce_free_idle(adapter);
    LIST_FOR_EACH (node, &adapter->local_keys) {
        struct registration *registration = CONTAINER_OF(node, struct registration, member);
        if (registration->local_key->refs == 1)
            memory_drop_local_key(registration);
    }
    return adapter->bounce_bytes + adapter->budgets[FOR_LOCAL_KEYS].used < before;
}
