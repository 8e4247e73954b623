/* SPDX-License-Identifier: BSD-3-Clause */
/* Regions, and the one place that decides whether an access to one is allowed. */
#pragma once

#include "core/context.h"

enum { ACCESS_RIGHTS = WEFT_ALLOW_READ | WEFT_ALLOW_WRITE | WEFT_ALLOW_ATOMIC };

/*
 * What a region permits. A peer that maps the region gets a copy, so this layout is part of the
 * wire.
 */
struct extent {
    uint64_t address, length;
    uint32_t key, rights, domain, reserved;
};

/*
 * Registered memory. A region lives in its context's `by_key` until weft_region_close(). Operations
 * hold only its handle, and check that before each use, so closing it never waits for them. The
 * context's lock guards it.
 */
struct region {
    struct extent extent;
    uint8_t *data;
    enum storage storage;
    bool mappable;      /* peers can be given the backing's memfd */
    bool is_share;      /* made by weft_region_share(), so its key is fixed */
    bool links_only;    /* the RDMA adapter could not register it */
    bool in_page_cache; /* file-backed; only found out if the context has an adapter */
    struct backing *backing;
    void *adapter; /* its registration with an RDMA adapter, if it has one */
    struct context *context;
    weft_region *handle;
};

/* Counts an access that this process carries out for a peer. */
static inline void regions_count_access(struct regions *regions)
{
    regions->accesses++;
}

/* Counts bytes that the peer at the end of `route` has read or written. */
static inline void regions_count_bytes(struct regions *regions, struct route *route,
                                       struct access_counters bytes)
{
    regions->accessed.read += bytes.read;
    regions->accessed.written += bytes.written;
    route->accessed.read += bytes.read;
    route->accessed.written += bytes.written;
}

static inline bool region_is_open(const weft_region *handle)
{
    return handle && handle_is_open(handle);
}

static inline struct durable_region region_as_durable(const struct region *region)
{
    return (struct durable_region){ region->handle, region->backing, region->extent.key,
                                    region->storage };
}

static inline bool extent_holds(const struct extent *extent, uint64_t address, uint64_t length)
{
    return length <= extent->length && address - extent->address <= extent->length - length;
}

/* Whether a buffer of this process lies in the region. */
static inline bool region_holds(const struct region *region, weft_buffer buffer)
{
    const struct extent local = { (uintptr_t)region->data, region->extent.length };
    return extent_holds(&local, (uintptr_t)buffer.data, buffer.length);
}

/* The region's `address_offset` option. */
static inline uint64_t region_offset(const struct region *region)
{
    return region->extent.address - (uintptr_t)region->data;
}

/* The right that a read, a write or an atomic needs. */
static ALWAYS_INLINE uint32_t right_for(unsigned type)
{
    if (type == WEFT_WRITE || type == WEFT_ATOMIC_WRITE)
        return WEFT_ALLOW_WRITE;
    return type == WEFT_READ ? WEFT_ALLOW_READ : WEFT_ALLOW_ATOMIC;
}

/*
 * Checks an access of `length` bytes at `address`, by a connection of `domain`. Returns the
 * operation's status, and records no error text.
 */
static ALWAYS_INLINE int extent_check(const struct extent *extent, uint32_t domain, unsigned type,
                                      unsigned flags, uint64_t address, uint64_t length)
{
    if (UNLIKELY(extent->domain && extent->domain != domain))
        return WEFT_E_DOMAIN;
    if (type == WEFT_FLUSH && flags & WEFT_DURABLE && !(extent->rights & WEFT_ALLOW_DURABLE))
        return WEFT_E_NOT_DURABLE;
    if (type == WEFT_FLUSH)
        return extent_holds(extent, address, 1) ? 0 : WEFT_E_RANGE;
    if (UNLIKELY(!(extent->rights & right_for(type))))
        return WEFT_E_RIGHTS;
    if (type == WEFT_WRITE || type == WEFT_READ)
        return LIKELY(extent_holds(extent, address, length)) ? 0 : WEFT_E_RANGE;
    if (UNLIKELY(address % sizeof(uint64_t)))
        return WEFT_E_ALIGNMENT;
    return LIKELY(extent_holds(extent, address, sizeof(uint64_t))) ? 0 : WEFT_E_RANGE;
}

/*
 * Carries out an atomic operation on a checked word. Returns the old value, except for an atomic
 * write.
 */
static inline uint64_t word_apply(void *word, unsigned type, uint64_t operand, uint64_t compare)
{
    uint64_t *target = word;
    if (type == WEFT_FETCH_ADD)
        return __atomic_fetch_add(target, operand, __ATOMIC_SEQ_CST);
    if (type == WEFT_COMPARE_SWAP)
        __atomic_compare_exchange_n(target, &compare, operand, false, __ATOMIC_SEQ_CST,
                                    __ATOMIC_SEQ_CST);
    else
        __atomic_store_n(target, operand, __ATOMIC_RELEASE);
    return compare;
}
