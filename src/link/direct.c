/* SPDX-License-Identifier: BSD-3-Clause */
/* Handing regions to a peer, and mapping the peer's. A note is a region's extent. */
#include "link/direct.h"

#include <sys/mman.h>

#include "base/memory.h"

enum { WRITING_RIGHTS = WEFT_ALLOW_WRITE | WEFT_ALLOW_ATOMIC };

_Static_assert(sizeof(struct extent) <= PIPE_MAX_NOTE, "an extent is a note");

/* Wire version 1 has no epoch, so a peer could go on writing after its connection was closed. */
static bool has_direct_access(const struct link *link)
{
    return link->pipe->same_user && link->version != WIRE_OLDEST_VERSION;
}

/* If it cannot be passed now, the next access tries again. */
void direct_offer(struct link *link, const struct region *region)
{
    const struct extent *extent = &region->extent;
    if (!has_direct_access(link) || link->offered.count == MAX_MAPPINGS ||
        map_get(&link->offered, extent->key) || map_put(&link->offered, extent->key, link) < 0)
        return;
    if (!link->pipe->ops->share(link->pipe, extent, sizeof *extent, region->fd))
        map_remove(&link->offered, extent->key);
}

/* Only lets the peer free its mapping: the revocation word has stopped it already. */
void direct_revoke(struct link *link, const struct region *region)
{
    struct frame revoke = { .type = FRAME_REVOKE, .argument = region->extent.key };
    if (!map_remove(&link->offered, region->extent.key))
        return;
    link_send_control(link, revoke, NULL, 0, NULL, 0);
    link_push(link);
}

static void unmap(struct mapping *mapping)
{
    if (mapping && mapping->data)
        munmap(mapping->data, region_mapping_size(mapping->extent.length));
    free(mapping);
}

void direct_unmap_revoked(struct link *link, uint32_t key)
{
    link->recent = NULL;
    unmap(map_remove(&link->mappings, key));
}

/* On any failure the region is simply reached through the pipe. */
static void map(struct link *link, const struct extent *extent, int fd)
{
    void *data = NULL;
    struct mapping *mapping = malloc(sizeof *mapping);
    if (!mapping)
        return;
    size_t size = region_mapping_size(extent->length);
    int status = memory_map(fd, size, extent->rights & WRITING_RIGHTS, &data);
    *mapping = (struct mapping){ .extent = *extent, .data = data };
    if (status < 0 || map_put(&link->mappings, extent->key, mapping) < 0) {
        unmap(mapping);
        return;
    }
    madvise(data, size, MADV_DONTFORK);
    mapping->revoked = region_revoked_word(data, extent->length);
    if (LOAD_ACQUIRE(*mapping->revoked)) /* its REVOKE may have overtaken the note */
        direct_unmap_revoked(link, extent->key);
}

void direct_take_note(void *owner, const void *note, size_t length, int fd)
{
    struct link *link = owner;
    struct extent extent;
    if (length < sizeof extent)
        return;
    memcpy(&extent, note, sizeof extent);
    direct_unmap_revoked(link, extent.key);
    if (fd >= 0 && has_direct_access(link) && extent.key && extent.length <= MAX_OP_LENGTH &&
        extent.address % sizeof(uint64_t) == 0 && link->mappings.count < MAX_MAPPINGS)
        map(link, &extent, fd);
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
    while (link->mappings.count)
        unmap(map_take_any(&link->mappings, &position));
    map_free(&link->mappings);
    map_free(&link->offered);
}
