/* SPDX-License-Identifier: BSD-3-Clause */
/* Registered memory, and the keys by which peers name it. */
#ifndef PSCOM_REGION_H
#define PSCOM_REGION_H

#include "request.h"

/* What a packed key holds. */
struct PSCOM_rkey {
    uint64_t magic;
    uintptr_t token; /* travels as the xheader's memh: a slot, and random bits */
    uintptr_t start;
    uint64_t length;
};

struct PSCOM_memh {
    struct PSCOM_rkey key;
    unsigned users; /* requests whose data lie in it */
    void (*callbacks[PSCOM_RMA_OP_COUNT])(pscom_request_t *request);
};

/* An empty region covers everything: that is how MPI makes a dynamic window. Needs no lock. */
static inline bool key_covers(const struct PSCOM_rkey *key, const void *address, size_t length)
{
    uintptr_t offset = (uintptr_t)address - key->start;
    return !key->length || (offset <= key->length && length <= key->length - offset);
}

/*
 * How many bytes of an operation must lie in the region. Only the callback knows where those of an
 * accumulate go, so just its address is checked.
 */
static inline size_t extent_of(pscom_rma_op_t operation, size_t length)
{
    return operation == PSCOM_RMA_ACCUMULATE ? 0 : length;
}

/* Null unless a region that is still registered has that token. */
struct PSCOM_memh *region_find(const void *token);

/* Keeps pscom_mem_deregister() waiting until the request ends. */
void region_hold(struct request *request, struct PSCOM_memh *region);

#endif
