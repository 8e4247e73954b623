/* SPDX-License-Identifier: BSD-3-Clause */
/* Memory as the adapter sees it. Each domain is a protection domain. */
#pragma once

#include "core/region.h"
#include "verbs/adapter.h"
#include "verbs/span_index.h"

enum {
    BOUNCE_CLASSES = 25,
    MAX_BOUNCE = MIB, /* above this, a copy costs as much as a registration */
};

struct domain {
    struct list member;
    struct adapter *adapter;
    uint32_t number;
    struct ibv_pd *pd;
    struct span_index regions;
    struct list spare_bounces[BOUNCE_CLASSES];
};

/*
 * Registered memory that operations hold while the adapter has them: a bounce buffer, a region's
 * local key, or a registration for one operation.
 */
struct staging {
    struct ibv_mr *mr;
    uint8_t *copy; /* where the bytes are, if not in the operation's buffers */
    size_t size;
    struct budget *budget; /* that pays for `size` */
    size_t holders;
    struct bounce_block *block; /* of a bounce buffer; otherwise `copy` is from malloc() */
    struct list spare;
};

/* A region's `adapter`. */
struct enrolment {
    struct span span;
    struct domain *domain;
    struct ibv_mr *mr;
    bool writable;
    bool lacks_local_key; /* the adapter has refused one */
    struct staging *local_key;
    struct list member; /* of the adapter's `local_keys` */
};

/* ---- memory.c ---- */

/* Makes it on first use. It lasts as long as the adapter. */
int domain_get(struct adapter *adapter, uint32_t number, struct domain **domain);
void domain_destroy_all(struct adapter *adapter);

/* Registers memory, giving up idle registrations if need be. Null and errno if it fails. */
struct ibv_mr *memory_pin(struct domain *domain, void *data, size_t length, unsigned access);

/* Gives up all locked memory that no operation holds. False if there was none. */
bool memory_reclaim(struct adapter *adapter);

int memory_enrol(struct transport *transport, struct region *region);
void memory_revoke(struct transport *transport, struct region *region);

/*
 * A second registration of a region, without remote rights, for buffers that lie in the region but
 * do not name it. Their operations must survive its closing, which ends the first registration at
 * once. Null if there is no locked memory to spare.
 */
struct staging *memory_local_key(struct enrolment *enrolment);

/* Takes over `mr` and `copy`, with one holder. Null if memory has run out; they are freed then. */
struct staging *staging_new(struct ibv_mr *mr, void *copy, struct budget *budget);

/* Takes away one holder. */
void staging_drop(struct staging *staging);

/* ---- bounce.c ---- */

/* The size of the bounce buffer for `length` bytes, which is at most MAX_BOUNCE. */
size_t bounce_size(size_t length);

/* Gives one with one holder, paid for by `budget`. */
int bounce_take(struct domain *domain, size_t length, struct budget *budget,
                struct staging **bounce);
void bounce_put_back(struct staging *bounce);

/* Frees the blocks that are not in use. */
void bounce_free_idle(struct adapter *adapter);
