/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Memory for buffers and regions. Everything that is not lent to Weft, including the gaps between
 * blocks, is poisoned. That memory also holds guard bytes, since the sanitizer does not see what
 * the kernel writes.
 */
#include "fuzz.h"

#include <sanitizer/asan_interface.h>

enum { ARENA_SIZE = 4 * MIB, GAP = CACHE_LINE, GUARD_BYTE = 0, LENT_BYTE = 0xa5 };

static _Alignas(CACHE_LINE) uint8_t arena[ARENA_SIZE];
static size_t used;

static bool is_filled(const uint8_t *data, size_t length, uint8_t byte)
{
    return !length || (data[0] == byte && memcmp(data, data + 1, length - 1) == 0);
}

struct block block_lend(size_t length, enum use use)
{
    size_t size = GAP + round_up(length, GAP);
    if (size + GAP > ARENA_SIZE - used)
        return (struct block){ 0 };
    struct block block = { arena + used + GAP, length, use };
    __asan_poison_memory_region(arena + used, size + GAP);
    __asan_unpoison_memory_region(block.data, length);
    memset(block.data, LENT_BYTE, length);
    if (use == USE_NONE)
        __asan_poison_memory_region(block.data, round_up(length, GAP));
    used += size;
    return block;
}

void block_take_back(struct block *block)
{
    if (!block->data)
        return;
    __asan_unpoison_memory_region(block->data, block->length);
    REQUIRE(block->use == USE_WRITE || is_filled(block->data, block->length, LENT_BYTE));
    memset(block->data, GUARD_BYTE, block->length);
    __asan_poison_memory_region(block->data, round_up(block->length, GAP));
    block->data = NULL;
}

void arena_check(void)
{
    __asan_unpoison_memory_region(arena, used + GAP);
    REQUIRE(is_filled(arena, used + GAP, GUARD_BYTE));
    used = 0;
}
