/* SPDX-License-Identifier: BSD-3-Clause */
/* Protection zones, and the local and remote memory regions in them. */
#ifndef DAT_REGION_H
#define DAT_REGION_H

#include "ia.h"

/* A zone is a Weft protection domain, whose id is object_number(). */
struct pz {
    struct object base;
};

/* The LMR context is object_number(), and the RMR context is the key of `region`. */
struct lmr {
    struct object base; /* `users` counts the RMRs that are bound to this LMR */
    struct pz *pz;
    weft_region *region;
    DAT_LMR_PARAM param;
};

/* What an RMR is bound to: a second Weft region over part of an LMR's memory. */
struct binding {
    struct lmr *lmr; /* null while the RMR is unbound */
    weft_region *region;
    DAT_LMR_TRIPLET segment;
    DAT_MEM_PRIV_FLAGS privileges;
    DAT_RMR_CONTEXT key;
};

struct rmr {
    struct object base;
    struct pz *pz;
    struct binding binding;
};

#define KNOWN_PRIVILEGES ((unsigned)DAT_MEM_PRIV_ALL_FLAG | DAT_IB_MEM_PRIV_REMOTE_ATOMIC)
#define REMOTE_WRITE_PRIVILEGES                                                                    \
    ((unsigned)DAT_MEM_PRIV_REMOTE_WRITE_FLAG | DAT_IB_MEM_PRIV_REMOTE_ATOMIC)

/* Registers memory in the zone's domain, with the remote rights in `privileges`. */
DAT_RETURN pz_register(const struct pz *pz, DAT_VADDR address, DAT_VLEN length,
                       DAT_MEM_PRIV_FLAGS privileges, weft_region **region, DAT_RMR_CONTEXT *key);

/* Registers the segment that `binding` names, with its privileges. `lmr` may be null, an error. */
DAT_RETURN binding_open(struct binding *binding, const struct pz *pz, struct lmr *lmr);

/* Revokes the binding, if there is one, and zeroes it. */
void binding_close(struct binding *binding);

static inline void *pointer_to(DAT_VADDR address)
{
    return (void *)(uintptr_t)address;
}

static inline struct lmr *lmr_of_segment(const struct ia *ia, const DAT_LMR_TRIPLET *segment)
{
    return object_in_slot(ia->context, slot_numbered(segment->lmr_context), KIND_LMR);
}

static inline bool lmr_covers(const struct lmr *lmr, const DAT_LMR_TRIPLET *segment)
{
    DAT_VADDR offset = segment->virtual_address - lmr->param.registered_address;

    return offset <= lmr->param.length && segment->segment_length <= lmr->param.length - offset;
}

#endif
