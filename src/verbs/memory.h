/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Memory as the adapter sees it. Each domain is a protection domain. Buffers that are in no region
 * of the right domain are staged: copied through registered memory, or registered for the
 * operation.
 */
#pragma once

#include "core/region.h"
#include "verbs/adapter.h"

struct chunk;

struct domain {
    struct list member;
    uint32_t number;
    struct ibv_pd *pd;
    struct chunk *spare_chunks;
    struct block *blocks;
};

/* Empty when zeroed. */
struct staging {
    void *copy;          /* where the bytes are, if not in the operation's buffers */
    struct chunk *chunk; /* that holds the copy; otherwise it is from malloc() */
    struct ibv_mr *mr;   /* made for this operation */
};

/* Makes it on first use. It lasts as long as the adapter. */
int domain_get(struct adapter *adapter, uint32_t number, struct domain **domain);

/* Locks the first staging memory, so that a limit too low for any work shows at opening. */
int domain_prepare_default(struct adapter *adapter);

void domain_destroy_all(struct adapter *adapter);

int memory_enrol(struct transport *transport, struct region *region);
void memory_revoke(struct transport *transport, struct region *region);

/* Describes the buffers of `op` in at most `max_sges` entries, and returns how many. */
int stage(struct adapter *adapter, struct domain *domain, const struct op *op, bool inbound,
          struct staging *staging, struct ibv_sge *sges);

/* Brings `length` inbound bytes to the buffers. False if their region has been closed. */
bool stage_copy_back(const struct staging *staging, const struct op *op, size_t length);

void stage_release(struct domain *domain, struct staging *staging);

/* Registered scratch memory whose contents never matter. */
int stage_scratch(struct domain *domain, struct staging *staging, struct ibv_sge *sge);
