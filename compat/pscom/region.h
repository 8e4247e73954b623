/* SPDX-License-Identifier: BSD-3-Clause */
/* Registered memory regions, and their remote keys. */
#ifndef PSCOM_REGION_H
#define PSCOM_REGION_H

#include "request.h"

/* A remote key. pscom_rkey_buffer_pack() hands out these very bytes. */
struct PSCOM_rkey {
    uint64_t magic;
    uintptr_t token; /* table slot and random bits; sent as the xheader's `memh` */
    uintptr_t start;
    uint64_t length;
};

/*
 * A region is in the table from pscom_mem_register() to pscom_mem_deregister(), which waits until
 * `users` is 0 and then frees it. The library's lock guards `users` and `callbacks`.
 */
struct PSCOM_memh {
    struct PSCOM_rkey key;
    unsigned users; /* puts and gets in flight in the region */
    void (*callbacks[PSCOM_RMA_OP_COUNT])(pscom_request_t *request);
};

/* An empty region covers everything: that is how MPI makes a dynamic window. Needs no lock. */
static inline bool key_covers(const struct PSCOM_rkey *key, const void *address, size_t length)
{
    uintptr_t offset = (uintptr_t)address - key->start;
    return !key->length || (offset <= key->length && length <= key->length - offset);
}

/*
 * How many bytes of an operation must be inside the region. Only the program's callback knows where
 * the data of an accumulate go, so only the start address is checked.
 */
static inline size_t extent_of(pscom_rma_op_t operation, size_t length)
{
    return operation == PSCOM_RMA_ACCUMULATE ? 0 : length;
}

/* Adds a region to the table, and gives it its token. False with errno set on failure. */
bool region_insert(struct PSCOM_memh *region);
void region_remove(const struct PSCOM_memh *region);

/* The registered region with this token, or null. */
struct PSCOM_memh *region_find(const void *token);

/* Counts the request as a user of the region, until request_complete() calls region_release(). */
void region_hold(struct request *request, struct PSCOM_memh *region);
NOINLINE void region_release(struct request *request);

#endif
