/* SPDX-License-Identifier: BSD-3-Clause */
/* The table of registered regions, in which the target of an RMA operation looks up a key. */
#include "region.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/random.h>

enum { SLOT_BITS = 20, MAX_SLOTS = 1 << SLOT_BITS, FIRST_SLOTS = 16 };

static struct {
    struct PSCOM_memh **slots;
    size_t capacity;
    size_t search_from; /* every slot below this index is in use */
} table;

struct PSCOM_memh *region_find(const void *token)
{
    size_t slot = (uintptr_t)token % MAX_SLOTS;
    struct PSCOM_memh *region = slot < table.capacity ? table.slots[slot] : NULL;
    return region && region->key.token == (uintptr_t)token ? region : NULL;
}

static bool grow_table(void)
{
    size_t capacity = table.capacity ? 2 * table.capacity : FIRST_SLOTS;
    struct PSCOM_memh **slots =
        capacity <= MAX_SLOTS ? reallocarray(table.slots, capacity, sizeof(pscom_memh_t)) : NULL;

    if (!slots) {
        errno = ENOMEM;
        return false;
    }
    table.slots = slots;
    while (table.capacity < capacity)
        slots[table.capacity++] = NULL;
    return true;
}

bool region_insert(struct PSCOM_memh *region)
{
    uintptr_t secret = 0;

    while (table.search_from < table.capacity && table.slots[table.search_from])
        table.search_from++;
    if ((table.search_from == table.capacity && !grow_table()) ||
        getrandom(&secret, sizeof secret, 0) != sizeof secret)
        return false;
    region->key.token = secret << SLOT_BITS | table.search_from;
    table.slots[table.search_from] = region;
    return true;
}

void region_remove(const struct PSCOM_memh *region)
{
    size_t slot = region->key.token % MAX_SLOTS;

    table.slots[slot] = NULL;
    table.search_from = pscom_min(table.search_from, slot);
}

void region_hold(struct request *request, struct PSCOM_memh *region)
{
    request->region = region;
    region->users++;
}

void region_release(struct request *request)
{
    request->region->users--;
    request->region = NULL;
}
