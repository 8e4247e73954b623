/* SPDX-License-Identifier: BSD-3-Clause */
/* A first-in, first-out ring of fixed-size entries that grows on demand. The caller locks. */
#ifndef COMPAT_RING_H
#define COMPAT_RING_H

#include <stdbool.h>
#include <stddef.h>

struct ring {
    unsigned char *slots;
    size_t entry_size;
    size_t capacity; /* 0, or a power of two */
    size_t first;    /* the slot of the oldest entry */
    size_t count;
};

/* An empty ring, which holds no memory yet. */
#define RING_OF(type) ((struct ring){ .entry_size = sizeof(type) })

/* Makes room for `total` entries in all; false if memory is short. Entries may move. */
bool ring_reserve(struct ring *ring, size_t total);

/* Frees the memory and leaves the ring empty and usable. */
void ring_free(struct ring *ring);

/* The entry at `index`, where 0 is the oldest. */
static inline void *ring_at(const struct ring *ring, size_t index)
{
    return ring->slots + ((ring->first + index) & (ring->capacity - 1)) * ring->entry_size;
}

/* Appends an entry for the caller to fill in; null if memory is short. Entries may move. */
static inline void *ring_push(struct ring *ring)
{
    if (ring->count == ring->capacity && !ring_reserve(ring, ring->count + 1))
        return NULL;
    return ring_at(ring, ring->count++);
}

/* Takes the oldest entry, which stays readable until the next push; null if there is none. */
static inline void *ring_pop(struct ring *ring)
{
    if (ring->count == 0)
        return NULL;
    void *entry = ring_at(ring, 0);
    ring->first = (ring->first + 1) & (ring->capacity - 1);
    ring->count--;
    return entry;
}

/* Removes the entries for which `matches` is true, and keeps the order of the others. */
void ring_remove_if(struct ring *ring, bool (*matches)(const void *entry, const void *key),
                    const void *key);

#endif
