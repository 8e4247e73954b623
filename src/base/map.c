/* SPDX-License-Identifier: BSD-3-Clause */
/* Open addressing with linear probing. */
#include "base/map.h"

#include <stdlib.h>

#include "base/error.h"

enum { FIRST_CAPACITY = 8 };

static int grow_map(struct map *map)
{
    struct map grown = { .capacity = max_size(2 * map->capacity, FIRST_CAPACITY),
                         .count = map->count };
    grown.entries = calloc(grown.capacity, sizeof *grown.entries);
    if (!grown.entries)
        return fail_with(WEFT_E_NO_MEMORY);
    for (size_t i = 0; i < map->capacity; i++)
        if (map->entries[i].key)
            *map_probe(&grown, map->entries[i].key) = map->entries[i];
    free(map->entries);
    *map = grown;
    return 0;
}

int map_put(struct map *map, uint32_t key, void *value)
{
    if (2 * (map->count + 1) > map->capacity && grow_map(map) < 0)
        return WEFT_E_NO_MEMORY;
    *map_probe(map, key) = (struct map_entry){ key, value };
    map->count++;
    return 0;
}

void *map_remove(struct map *map, uint32_t key)
{
    void *value = map_get(map, key);
    if (!value)
        return NULL;
    /*
     * Backward-shift deletion: moves back each later entry that a probe could not reach past the
     * hole.
     */
    size_t mask = map->capacity - 1;
    size_t hole = (size_t)(map_probe(map, key) - map->entries);
    for (size_t at = (hole + 1) & mask; map->entries[at].key; at = (at + 1) & mask) {
        size_t home = map_home(map, map->entries[at].key);
        if (((at - home) & mask) >= ((at - hole) & mask)) {
            map->entries[hole] = map->entries[at];
            hole = at;
        }
    }
    map->entries[hole] = (struct map_entry){ 0 };
    map->count--;
    return value;
}

void *map_take_any(struct map *map, size_t *position)
{
    if (!map->count)
        return NULL;
    while (!map->entries[*position & (map->capacity - 1)].key)
        ++*position;
    return map_remove(map, map->entries[*position & (map->capacity - 1)].key);
}

void map_free(struct map *map)
{
    free(map->entries);
    *map = (struct map){ 0 };
}
