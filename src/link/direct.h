/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Direct access. When a peer of the same user first accesses a memfd region through the shm pipe,
 * the target offers it the memfd. From then on the initiator checks and copies by itself.
 *
 * Each offer takes a slot in the target's `direct_status`, in shared memory, and is valid while the
 * slot keeps its generation. Offers travel over a socket and REVOKE frames through the ring, in no
 * fixed order, so only the slot says what is valid.
 */
#pragma once

#include "base/barrier.h"
#include "core/region.h"
#include "link/channel.h"

enum { DIRECT_STEP = MIB }; /* a longer copy is done in steps, with other work between */

/* The message that goes with a memfd. Its layout is part of the wire. */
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
    struct direct_status *counts; /* this side's byte counters, which the peer reads */
};

/* ---- The target ---- */

void direct_offer(struct link *link, const struct region *region);

/* True if the peer had the region mapped. A REVOKE frame is then queued, for the caller to push. */
bool direct_revoke(struct link *link, const struct region *region);

/*
 * Adds the bytes that the peer has accessed since the last call to the route's and context's
 * counters.
 */
void direct_collect_counts(struct link *link);

/* ---- The initiator ---- */

void direct_on_offer(void *owner, const void *message, size_t length, int fd);
void direct_unmap_revoked(struct link *link, uint32_t key);

/* Withdraws all offers, and unmaps the peer's regions. Call it before the pipe is closed. */
void direct_forget_all(struct link *link);

static ALWAYS_INLINE bool mapping_is_valid(const struct mapping *mapping)
{
    return LOAD_ACQUIRE(*mapping->slot) == mapping->generation;
}

/*
 * The mapping through which `wr` can be done, or null. A forbidden access gets null too, so that
 * the target finds and reports it.
 *
 * The target's epoch counts the CLOSE frames that it has sent. While any of those is unread, it may
 * be this connection's, so nothing goes direct.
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
    bool allowed = !(wr->flags & WEFT_DURABLE) && !channel->no_direct &&
                   mapping_is_valid(mapping) && pipe_peer_epoch(link->pipe) == link->closes_seen &&
                   extent_check(&mapping->extent, channel->peer_domain, wr->type, wr->flags,
                                wr->remote.address, wr->length) == 0;
    return LIKELY(allowed) ? mapping : NULL;
}

void direct_gather(uint8_t *to, struct cursor *from, size_t length);

/*
 * Carries out `length` bytes of an operation, from `offset` on. False if the region was closed
 * meanwhile, so that the data read cannot be trusted. The operation must then take the pipe.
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
        barrier_full(); /* earlier writes leave this core's store buffer first */
        mapping->counts->bytes_read += length;
        cursor_scatter(&rest, remote, length);
    } else {
        uint64_t old = word_apply(remote, wr->type, wr->operand, wr->compare);
        mapping->counts->bytes_written += sizeof old;
        cursor_scatter(&rest, (const uint8_t *)&old, length);
    }
    *cursor = rest;
    barrier_loads(); /* read the data before checking that the slot is still valid */
    if (wr->type == WEFT_WRITE || LIKELY(mapping_is_valid(mapping)))
        return true;
    channel->out.closed_key = mapping->extent.key;
    return false;
}

/*
 * After direct_apply() has failed, the operation must fail at the target too. Through
 * weft_region_share() its key may be valid again by then, and an atomic would be applied twice. So
 * it is sent with the key 0, which no region has.
 */
static inline void direct_forbid_repeat(struct initiator *out, struct op *record)
{
    if (LIKELY(!out->closed_key))
        return;
    if (record->remote.key == out->closed_key)
        record->remote.key = 0;
    out->closed_key = 0;
}
