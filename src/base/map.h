/* SPDX-License-Identifier: BSD-3-Clause */
/* A hash table from non-zero 32-bit keys to pointers. Empty when zeroed. */
#pragma once

#include "base/compiler.h"

struct map_entry {
    uint32_t key; /* 0 if the entry is free */
    void *value;
};

struct map {
    struct map_entry *entries;
    size_t capacity; /* 0 or a power of two, at least twice `count` */
    size_t count;
};

/* `key` must be new, and `value` not null. */
int map_put(struct map *map, uint32_t key, void *value);

/* Returns the value, or null. Other entries may move to lower indices, or wrap round. */
void *map_remove(struct map *map, uint32_t key);

/* Removes and returns any value, or null. Start `*position` at 0, and keep it between calls. */
void *map_take_any(struct map *map, size_t *position);

void map_free(struct map *map);

/* Multiplying spreads consecutive keys, which would otherwise form one long cluster. */
static inline size_t map_home(const struct map *map, uint32_t key)
{
    return (size_t)(key * UINT64_C(0x9e3779b97f4a7c15) >> 32) & (map->capacity - 1);
}

/* The entry that holds `key`, or the free entry where it would go. `capacity` must not be 0. */
static inline struct map_entry *map_probe(const struct map *map, uint32_t key)
{
    size_t at = map_home(map, key);
    while (map->entries[at].key != key && map->entries[at].key)
        at = (at + 1) & (map->capacity - 1);
    return &map->entries[at];
}

static inline void *map_get(const struct map *map, uint32_t key)
{
    return map->count ? map_probe(map, key)->value : NULL;
}
