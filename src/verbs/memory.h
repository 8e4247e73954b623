/* SPDX-License-Identifier: BSD-3-Clause */
/* Registered memory: protection domains, regions, and bounce buffers. */
#pragma once

#include "core/region.h"
#include "verbs/adapter.h"
#include "verbs/span_index.h"

enum {
    BOUNCE_CLASSES = 25,
    MAX_BOUNCE = MIB, /* above this, a copy costs as much as a registration */
};

/* The protection domain for one of the program's domain numbers. */
struct domain {
    struct list member;
    struct adapter *adapter;
    uint32_t number;
    struct ibv_pd *pd;
    struct span_index regions; /* struct registration */
    struct list spare_bounces[BOUNCE_CLASSES];
};

/*
 * Reference-counted registered memory that an operation holds while it is posted: a bounce buffer,
 * a region's local key, or a registration made for that one operation.
 */
struct staging {
    struct ibv_mr *mr;
    uint8_t *copy; /* the adapter's copy of the data; null if it uses the operation's buffers */
    size_t size;
    struct budget *budget; /* is charged `size` bytes */
    size_t refs;
    struct bounce_block *block; /* of a bounce buffer; if null, any `copy` is from malloc() */
    struct list spare;          /* in the domain's `spare_bounces`, while a bounce buffer is free */
};

/* One registered mapping, cut into `count` bounce buffers of one size class. */
struct bounce_block {
    struct list member;
    struct domain *domain;
    struct ibv_mr *mr;
    uint8_t *bytes;
    size_t length, count, in_use;
    unsigned size_class;
    bool was_used; /* since the last trim */
    struct staging buffers[];
};

/* A region's registration with the adapter. The region's `adapter` field points to it. */
struct registration {
    struct span span;
    struct domain *domain;
    struct ibv_mr *mr;
    bool writable;             /* `mr` has IBV_ACCESS_LOCAL_WRITE */
    bool lacks_local_key;      /* registering a local key has failed, and is not tried again */
    struct staging *local_key; /* see memory_local_key() */
    struct list member;        /* in the adapter's `local_keys`, while it has a local key */
};

/* ---- reclaim.c ---- */

/* Frees the bounce blocks that have no buffer in use. */
void bounce_free_idle(struct adapter *adapter);

/* Drops a reference. The last one deregisters the memory, or frees the bounce buffer for reuse. */
void staging_unref(struct staging *staging);

/* Drops the registration's own reference to its local key, if it has one. */
void memory_drop_local_key(struct registration *registration);

/* Frees idle bounce blocks and idle local keys. Returns false if there were none. */
bool memory_reclaim(struct adapter *adapter);

/* ---- memory.c ---- */

/* Creates the domain on first use. A domain lasts as long as the adapter. */
int domain_get(struct adapter *adapter, uint32_t number, struct domain **domain);
void domain_destroy_all(struct adapter *adapter);

/* Registers memory, after memory_reclaim() if need be. On failure, returns null and sets errno. */
struct ibv_mr *memory_pin(struct domain *domain, void *data, size_t length, unsigned access);

int memory_register_region(struct transport *transport, struct region *region);
void memory_deregister_region(struct transport *transport, struct region *region);

/*
 * Returns the region's local key, which is made on first use: a second registration, without remote
 * access, for buffers that lie in the region but do not name it. Their operations must survive the
 * closing of the region, which deregisters the first registration at once. Returns null if there is
 * no locked memory to spare. The caller gets no reference.
 */
struct staging *memory_local_key(struct registration *registration);

/*
 * Takes ownership of `mr` and `copy`, and returns a staging with one reference. If out of memory,
 * frees both and returns null.
 */
struct staging *staging_new(struct ibv_mr *mr, void *copy, struct budget *budget);

/* ---- bounce.c ---- */

/* The size of the bounce buffer for `length` bytes. `length` must not exceed MAX_BOUNCE. */
size_t bounce_size(size_t length);

/* Allocates a bounce buffer with one reference, and charges it to `budget`. */
int bounce_take(struct domain *domain, size_t length, struct budget *budget,
                struct staging **bounce);
