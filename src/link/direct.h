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
void direct_forget_all(struct link *link);

/* A violation is for the target to find and report. */
static ALWAYS_INLINE bool direct_allows(const struct channel *channel,
                                        const struct mapping *mapping, unsigned type,
                                        unsigned flags, uint64_t address, size_t length)
{
    return !(flags & (WEFT_IMMEDIATE | WEFT_DURABLE)) && !LOAD_ACQUIRE(*mapping->revoked) &&
           extent_check(&mapping->extent, channel->peer_domain, type, flags, address, length) == 0;
}

/* Null unless the region is mapped, and allows the operation. */
static ALWAYS_INLINE const struct mapping *direct_find(const struct channel *channel, unsigned type,
                                                       unsigned flags, weft_remote remote,
                                                       size_t length)
{
    const struct mapping *mapping = map_get(&channel->link->mappings, remote.key);
    return mapping && direct_allows(channel, mapping, type, flags, remote.address, length) ? mapping
                                                                                           : NULL;
}

static inline uint8_t *direct_place(const struct mapping *mapping, uint64_t address)
{
    return mapping->data + (address - mapping->extent.address);
}

static ALWAYS_INLINE void direct_write(uint8_t *to, struct cursor *from, size_t length)
{
    for (size_t part = 0; length; to += part, length -= part) {
        part = min_size(length, cursor_span(from));
        copy_last_byte_last(to, cursor_data(from), part);
        from->offset += part;
    }
}

/* Carries out `length` bytes of an operation. False if what it read may be from a closed region. */
static ALWAYS_INLINE bool direct_apply(const struct mapping *mapping, unsigned type,
                                       uint64_t address, struct cursor *cursor, size_t length,
                                       uint64_t operand, uint64_t compare)
{
    uint8_t *remote = direct_place(mapping, address);
    if (type == WEFT_WRITE) {
        direct_write(remote, cursor, length);
        return true;
    }
    if (type == WEFT_FLUSH || type == WEFT_READ) {
        barrier_full(); /* the writes before it leave this core's store buffer */
        cursor_scatter(cursor, remote, length);
    } else {
        uint64_t old = word_apply(remote, type, operand, compare);
        cursor_scatter(cursor, (const uint8_t *)&old, length);
    }
    barrier_loads(); /* the data is read before the word that vouches for it */
    return !LOAD_RELAXED(*mapping->revoked);
}
