/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A hash table of spans. A span's level is the smallest n for which its length is at most 2^n. The
 * span is stored under the aligned cell of 2^n bytes in which it starts. A span that contains an
 * address therefore starts in that address's cell or in the previous cell, so a search takes two
 * lookups for each level in use.
 */
#include "verbs/span_index.h"

enum { LEVELS = 64 };

static unsigned span_level(const struct span *span)
{
    return span->length > 1 ? LEVELS - (unsigned)__builtin_clzll(span->length - 1) : 0;
}

/* Never 0, which the map reserves. Cells whose keys collide share a chain. */
static uint32_t cell_key(unsigned level, uint64_t cell)
{
    return (uint32_t)((cell * LEVELS + level) % UINT32_MAX) + 1;
}

static uint32_t span_key(const struct span *span)
{
    return cell_key(span_level(span), span->start >> span_level(span));
}

int span_index_add(struct span_index *index, struct span *span)
{
    struct span *first = map_get(&index->cells, span_key(span));
    index->levels |= UINT64_C(1) << span_level(span);
    span->next = first ? first->next : NULL;
    if (!first)
        return map_put(&index->cells, span_key(span), span);
    first->next = span;
    return 0;
}

void span_index_remove(struct span_index *index, struct span *span)
{
    struct map_entry *entry = map_probe(&index->cells, span_key(span));
    struct span *before = entry->value;
    if (before != span) {
        while (before->next != span)
            before = before->next;
        before->next = span->next;
    } else if (span->next) {
        entry->value = span->next;
    } else {
        map_remove(&index->cells, entry->key);
    }
    if (!index->cells.count)
        index->levels = 0;
}

static struct span *find_in_cell(const struct span_index *index, uint32_t key, uintptr_t address,
                                 size_t length)
{
    struct span *span = map_get(&index->cells, key);
    while (span && (length > span->length || address - span->start > span->length - length))
        span = span->next;
    return span;
}

struct span *span_index_find(const struct span_index *index, const void *data, size_t length)
{
    uintptr_t address = (uintptr_t)data;
    struct span *span = NULL;
    for (uint64_t levels = index->levels; levels && !span; levels &= levels - 1) {
        unsigned level = (unsigned)__builtin_ctzll(levels);
        span = find_in_cell(index, cell_key(level, address >> level), address, length);
        if (!span)
            span = find_in_cell(index, cell_key(level, (address >> level) - 1), address, length);
    }
    return span;
}
