/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Direct access. When a peer of the same user first reaches a region in a memfd through the pipe,
 * it is handed that memfd. From then on it does the checks and the copying itself.
 *
 * Each offer takes a slot in the target's `direct_status`, and holds for as long as the slot keeps
 * its generation. Offers and REVOKE frames travel apart, so only the slot says what is valid.
 */
#pragma once

#include "base/barrier.h"
#include "core/region.h"
#include "link/channel.h"

enum { DIRECT_STEP = MIB }; /* a longer copy takes turns with other work */

/* The note that goes with a memfd. It is part of the wire. */
struct region_offer {
    struct extent extent;
    uint64_t offset; /* of the region in the file */
    uint16_t slot, generation;
    uint32_t reserved;
};

struct mapping {
    struct extent extent;
    uint8_t *data;
    const _Atomic uint16_t *slot;
    uint16_t generation;
    struct direct_status *counts; /* this side's */
};

/* ---- The target ---- */

void direct_offer(struct link *link, const struct region *region);

/* True if the peer had the region mapped. A REVOKE frame is then queued, for the caller to push. */
bool direct_revoke(struct link *link, const struct region *region);

/* Adds what the peer has counted since the last call to its route's and the context's counts. */
void direct_collect_counts(struct link *link);

/* ---- The initiator ---- */

void direct_on_offer(void *owner, const void *message, size_t length, int fd);
void direct_unmap_revoked(struct link *link, uint32_t key);

/* For both roles, before the link's pipe is closed. */
void direct_forget_all(struct link *link);

static ALWAYS_INLINE bool mapping_is_valid(const struct mapping *mapping)
{
    return LOAD_ACQUIRE(*mapping->slot) == mapping->generation;
}

/*
 * Null unless the region is mapped and allows the operation; a violation is for the target to find
 * and report. The target's epoch runs ahead while it has closed a connection that this side has not
 * heard of, and that may be this one.
 */
static ALWAYS_INLINE const struct mapping *direct_find(const struct channel *channel,
                                                       const struct work_request *wr)
{
    struct link *link = channel->link;
    const struct mapping *mapping = link->recent;
    if (!mapping || mapping->extent.key != wr->remote.key) {
        mapping = link->recent = map_get(&link->mappings, wr->remote.key);
        if (!mapping)
            return NULL;
    }
    bool allowed = !(wr->flags & WEFT_DURABLE) && mapping_is_valid(mapping) &&
                   pipe_peer_epoch(link->pipe) == link->closes_seen &&
                   extent_check(&mapping->extent, channel->peer_domain, wr->type, wr->flags,
                                wr->remote.address, wr->length) == 0;
    return LIKELY(allowed) ? mapping : NULL;
}

void direct_gather(uint8_t *to, struct cursor *from, size_t length);

/*
 * Carries out `length` bytes of an operation, from `offset` on. False if the region was closed
 * meanwhile, so that what it read cannot be trusted; the operation must then take the pipe.
 */
static ALWAYS_INLINE bool direct_apply(struct channel *channel, const struct mapping *mapping,
                                       const struct work_request *wr, uint64_t offset,
                                       struct cursor *cursor, size_t length)
{
    uint8_t *remote = mapping->data + (wr->remote.address - mapping->extent.address) + offset;
    if (wr->type == WEFT_WRITE && LIKELY(cursor->length == length)) {
        mapping->counts->bytes_written += length;
        copy_ordered(remote, cursor->data, length);
        cursor->length = 0;
        return true;
    }
    struct cursor rest = *cursor; /* a copy, so that the caller's can stay in registers */
    if (wr->type == WEFT_WRITE) {
        mapping->counts->bytes_written += length;
        direct_gather(remote, &rest, length);
    } else if (wr->type == WEFT_FLUSH || wr->type == WEFT_READ) {
        barrier_full(); /* the writes before it leave this core's store buffer */
        mapping->counts->bytes_read += length;
        cursor_scatter(&rest, remote, length);
    } else {
        uint64_t old = word_apply(remote, wr->type, wr->operand, wr->compare);
        mapping->counts->bytes_written += sizeof old;
        cursor_scatter(&rest, (const uint8_t *)&old, length);
    }
    *cursor = rest;
    barrier_loads(); /* the data is read before the slot that vouches for it */
    if (wr->type == WEFT_WRITE || LIKELY(mapping_is_valid(mapping)))
        return true;
    channel->out.closed_key = mapping->extent.key;
    return false;
}

/*
 * After direct_apply() has failed, the operation must fail at the target too. Its key may be valid
 * again by then, through weft_region_share(), and an atomic would be applied twice. No region has
 * the key 0.
 */
static inline void direct_forbid_repeat(struct initiator *out, struct op *record)
{
    if (LIKELY(!out->closed_key))
        return;
    if (record->remote.key == out->closed_key)
        record->remote.key = 0;
    out->closed_key = 0;
}
