/* SPDX-License-Identifier: BSD-3-Clause */
/* The slow paths of the ring: growing it, and removing entries from its middle. */
#include "ring.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { SMALLEST_CAPACITY = 4 };

bool ring_reserve(struct ring *ring, size_t total)
{
    if (total <= ring->capacity)
        return true;
    if (total > SIZE_MAX / 2)
        return false;

    size_t capacity = SMALLEST_CAPACITY;
    while (capacity < total)
        capacity *= 2;
    unsigned char *slots = reallocarray(ring->slots, capacity, ring->entry_size);
    if (!slots)
        return false;

    /* Move the wrapped entries to follow the old end. They fit: the capacity at least doubled. */
    if (ring->first + ring->count > ring->capacity) {
        size_t wrapped = ring->first + ring->count - ring->capacity;
        memcpy(slots + ring->capacity * ring->entry_size, slots, wrapped * ring->entry_size);
    }
    ring->slots = slots;
    ring->capacity = capacity;
    return true;
}

void ring_free(struct ring *ring)
{
    free(ring->slots);
    *ring = (struct ring){ .entry_size = ring->entry_size };
}

void ring_remove_if(struct ring *ring, bool (*matches)(const void *entry, const void *key),
                    const void *key)
{
    size_t kept = 0;

    for (size_t i = 0; i < ring->count; i++) {
        if (!matches(ring_at(ring, i), key))
            memmove(ring_at(ring, kept++), ring_at(ring, i), ring->entry_size);
    }
    ring->count = kept;
}
