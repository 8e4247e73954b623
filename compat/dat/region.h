/* SPDX-License-Identifier: BSD-3-Clause */
/* Protection zones, and the local and remote memory regions in them. */
#ifndef DAT_REGION_H
#define DAT_REGION_H

#include "ia.h"

/* A zone is a domain of Weft, named by the object's number. */
struct pz {
    struct object base;
};

/* Its context is the object's number, and its RMR context the key of `region`. */
struct lmr {
    struct object base; /* its users are the RMRs bound to it */
    struct pz *pz;
    weft_region *region;
    DAT_LMR_PARAM param;
};

#define KNOWN_PRIVILEGES ((unsigned)DAT_MEM_PRIV_ALL_FLAG | DAT_IB_MEM_PRIV_REMOTE_ATOMIC)
#define REMOTE_CHANGES ((unsigned)DAT_MEM_PRIV_REMOTE_WRITE_FLAG | DAT_IB_MEM_PRIV_REMOTE_ATOMIC)

/* Opens memory to the peers of a zone's endpoints, as far as the privileges allow. */
DAT_RETURN pz_expose(const struct pz *pz, DAT_VADDR address, DAT_VLEN length,
                     DAT_MEM_PRIV_FLAGS privileges, weft_region **region, DAT_RMR_CONTEXT *key);

static inline void *pointer_to(DAT_VADDR address)
{
    return (void *)(uintptr_t)address;
}

static inline struct lmr *lmr_of_segment(const struct ia *ia, const DAT_LMR_TRIPLET *segment)
{
    return find_in_slot(ia->context, slot_numbered(segment->lmr_context), KIND_LMR);
}

static inline bool lmr_holds(const struct lmr *lmr, const DAT_LMR_TRIPLET *segment)
{
    DAT_VADDR offset = segment->virtual_address - lmr->param.registered_address;

    return offset <= lmr->param.length && segment->segment_length <= lmr->param.length - offset;
}

#endif
