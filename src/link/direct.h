/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Direct access. When a peer of the same user first reaches an allocated region through the pipe,
 * it is handed the region's memfd. From then on it does the checks and the copying itself.
 */
#pragma once

#include "base/barrier.h"
#include "core/region.h"
#include "link/channel.h"

enum {
    DIRECT_STEP = MIB,   /* a longer copy takes turns with other work */
    MAX_MAPPINGS = 1024, /* of a link; further regions are reached through the pipe */
};

struct mapping {
    struct extent extent;
    uint8_t *data;
    _Atomic uint32_t *revoked;
};

/* ---- The target ---- */

void direct_offer(struct link *link, const struct region *region);
void direct_revoke(struct link *link, const struct region *region);

/* ---- The initiator ---- */

void direct_take_note(void *owner, const void *note, size_t length, int fd);
void direct_unmap_revoked(struct link *link, uint32_t key);
void direct_forget_all(struct link *link);

/*
 * Null unless the region is mapped and allows the operation; a violation is for the target to find
 * and report. The target's epoch runs ahead while it has closed a connection that this side has not
 * heard of, and that may be this one.
 */
static ALWAYS_INLINE const struct mapping *direct_find(const struct channel *channel,
                                                       const struct work_request *request)
{
    struct link *link = channel->link;
    const struct mapping *mapping = link->recent;
    if (!mapping || mapping->extent.key != request->remote.key) {
        mapping = link->recent = map_get(&link->mappings, request->remote.key);
        if (!mapping)
            return NULL;
    }
    bool allowed = !(request->flags & WEFT_DURABLE) && !LOAD_ACQUIRE(*mapping->revoked) &&
                   pipe_peer_epoch(link->pipe) == link->closes_seen &&
                   extent_check(&mapping->extent, channel->peer_domain, request->type,
                                request->flags, request->remote.address, request->length) == 0;
    return LIKELY(allowed) ? mapping : NULL;
}

void direct_gather(uint8_t *to, struct cursor *from, size_t length);

/*
 * Carries out `length` bytes of an operation, from `offset` on. False if what it read may be from a
 * closed region.
 */
static ALWAYS_INLINE bool direct_apply(const struct mapping *mapping,
                                       const struct work_request *request, uint64_t offset,
                                       struct cursor *cursor, size_t length)
{
    uint8_t *remote = mapping->data + (request->remote.address - mapping->extent.address) + offset;
    if (request->type == WEFT_WRITE && LIKELY(cursor->length == length)) {
        copy_ordered(remote, cursor->data, length);
        cursor->length = 0;
        return true;
    }
    struct cursor rest = *cursor; /* a copy, so that the caller's can stay in registers */
    if (request->type == WEFT_WRITE) {
        direct_gather(remote, &rest, length);
    } else if (request->type == WEFT_FLUSH || request->type == WEFT_READ) {
        barrier_full(); /* the writes before it leave this core's store buffer */
        cursor_scatter(&rest, remote, length);
    } else {
        uint64_t old = word_apply(remote, request->type, request->operand, request->compare);
        cursor_scatter(&rest, (const uint8_t *)&old, length);
    }
    *cursor = rest;
    barrier_loads(); /* the data is read before the word that vouches for it */
    return request->type == WEFT_WRITE || !LOAD_RELAXED(*mapping->revoked);
}
