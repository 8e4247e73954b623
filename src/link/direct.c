/* SPDX-License-Identifier: BSD-3-Clause */
/* Offering regions to a peer, and mapping the regions that the peer offers. */
#include "link/direct.h"

#include <sys/mman.h>

#include "base/memory.h"

enum { WRITING_RIGHTS = WEFT_ALLOW_WRITE | WEFT_ALLOW_ATOMIC };

_Static_assert(sizeof(struct region_offer) <= PIPE_MAX_SHARE, "an offer fits share()");

/* Wire version 1 has no epoch, so a peer could go on writing after its connection was closed. */
static bool has_direct_access(const struct link *link)
{
    return link->pipe->same_user && link->version != WIRE_OLDEST_VERSION;
}

/* ---- The target ---- */

static size_t find_free_slot(const _Atomic uint16_t *generations)
{
    size_t slot = 0;
    while (slot < MAX_MAPPINGS && LOAD_RELAXED(generations[slot]) % 2)
        slot++;
    return slot;
}

/* Sends the region's memfd to the peer. If that fails now, the next access tries again. */
void direct_offer(struct link *link, const struct region *region)
{
    uint32_t key = region->extent.key;
    if (!has_direct_access(link) || link->offered.count == MAX_MAPPINGS ||
        map_get(&link->offered, key))
        return;
    _Atomic uint16_t *generations = link->pipe->own_status->generations;
    size_t slot = find_free_slot(generations);
    if (slot == MAX_MAPPINGS || map_put(&link->offered, key, (void *)&generations[slot]) < 0)
        return;
    const struct region_offer offer = { .extent = region->extent,
                                        .offset = region->backing->offset,
                                        .slot = (uint16_t)slot,
                                        .generation = ++generations[slot] };
    if (link->pipe->ops->share(link->pipe, &offer, sizeof offer, region->backing->fd))
        return;
    /* Undo it: if failed offers advanced the generation, it could wrap round unseen by the peer. */
    generations[slot]--;
    map_remove(&link->offered, key);
}

/* A full barrier: a peer that sees any later change of the memory also sees the slot freed. */
static void free_direct_slot(_Atomic uint16_t *slot)
{
    atomic_fetch_add(slot, 1);
}

/* Freeing the slot stops the access. The REVOKE frame only lets the peer free its mapping. */
bool direct_revoke(struct link *link, const struct region *region)
{
    struct frame revoke = { .type = FRAME_REVOKE, .argument = region->extent.key };
    _Atomic uint16_t *slot = map_remove(&link->offered, region->extent.key);
    if (!slot)
        return false;
    free_direct_slot(slot);
    link_send_control(link, revoke, NULL, 0, NULL, 0);
    return true;
}

/* The peer can write any numbers there, so they are used only for statistics. */
void direct_collect_counts(struct link *link)
{
    if (!link->ready || !has_direct_access(link))
        return;
    const struct direct_status *peer = link->pipe->peer_status;
    struct access_counters now = { __atomic_load_n(&peer->bytes_read, __ATOMIC_RELAXED),
                                   __atomic_load_n(&peer->bytes_written, __ATOMIC_RELAXED) };
    struct access_counters more = { now.read - link->collected.read,
                                    now.written - link->collected.written };
    regions_count_bytes(&link->context->regions, link->route, more);
    link->collected = now;
}

/* ---- The initiator ---- */

static void unmap_region(struct mapping *mapping)
{
    if (!mapping)
        return;
    size_t skip = (uintptr_t)mapping->data % memory_page_size();
    munmap(mapping->data - skip, skip + mapping->extent.length);
    free(mapping);
}

static void forget_mapping(struct link *link, uint32_t key)
{
    link->recent = NULL;
    unmap_region(map_remove(&link->mappings, key));
}

/*
 * The mapping is kept if it is valid: a later offer with the same key may have overtaken the
 * REVOKE.
 */
void direct_unmap_revoked(struct link *link, uint32_t key)
{
    const struct mapping *mapping = map_get(&link->mappings, key);
    if (mapping && !mapping_is_valid(mapping))
        forget_mapping(link, key);
}

/*
 * An offer may overtake the REVOKE that makes room for it, so drop revoked mappings. False if full.
 */
static bool make_room_for_mapping(struct link *link)
{
    const struct map *all = &link->mappings;
    for (size_t i = 0; all->count == MAX_MAPPINGS && i < all->capacity; i++)
        direct_unmap_revoked(link, all->entries[i].key);
    return all->count < MAX_MAPPINGS;
}

/* On any failure, the region is reached through the pipe. */
static void map_region(struct link *link, const struct region_offer *offer, int fd)
{
    const struct extent *extent = &offer->extent;
    size_t skip = offer->offset % memory_page_size();
    void *pages = NULL;
    struct mapping *mapping = malloc(sizeof *mapping);
    if (!mapping || memory_map(fd, offer->offset - skip, skip + extent->length,
                               extent->rights & WRITING_RIGHTS, &pages) < 0) {
        free(mapping);
        return;
    }
    madvise(pages, skip + extent->length, MADV_DONTFORK);
    *mapping = (struct mapping){ .extent = *extent,
                                 .data = (uint8_t *)pages + skip,
                                 .slot = &link->pipe->peer_status->generations[offer->slot],
                                 .generation = offer->generation,
                                 .counts = link->pipe->own_status };
    /* The region's REVOKE may have overtaken the offer. */
    if (!mapping_is_valid(mapping) || map_put(&link->mappings, extent->key, mapping) < 0)
        unmap_region(mapping);
}

/* The last check keeps a word that is aligned at the target aligned in the mapping. */
static bool is_well_formed(const struct region_offer *offer)
{
    const struct extent *extent = &offer->extent;
    return extent->key && extent->length && extent->length <= MAX_OP_LENGTH &&
           offer->offset <= MAX_OP_LENGTH && offer->slot < MAX_MAPPINGS &&
           (extent->address - offer->offset) % sizeof(uint64_t) == 0;
}

void direct_on_offer(void *owner, const void *message, size_t length, int fd)
{
    struct link *link = owner;
    struct region_offer offer;
    if (length < sizeof offer || fd < 0 || !has_direct_access(link))
        return;
    memcpy(&offer, message, sizeof offer);
    forget_mapping(link, offer.extent.key);
    if (is_well_formed(&offer) && make_room_for_mapping(link))
        map_region(link, &offer, fd);
}

NOINLINE void direct_gather(uint8_t *to, struct cursor *from, size_t length)
{
    struct sink sink = sink_into((struct cursor){ to, length }, length);
    while (sink.left) {
        size_t part = min_size(sink.left, cursor_span(from));
        sink_put(&sink, from->data, part);
        cursor_advance(from, part);
    }
}

void direct_forget_all(struct link *link)
{
    size_t position = 0;
    direct_collect_counts(link);
    while (link->offered.count) /* closing a region will not find this link any more */
        free_direct_slot(map_take_any(&link->offered, &position));
    while (link->mappings.count)
        unmap_region(map_take_any(&link->mappings, &position));
    map_free(&link->mappings);
    map_free(&link->offered);
}
