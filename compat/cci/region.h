/* SPDX-License-Identifier: BSD-3-Clause */
/* Registered memory. Programs copy and send handles, so a handle's 32 bytes are self-contained. */
#ifndef CCI_REGION_H
#define CCI_REGION_H

#include "ring.h"

#include <cci.h>
#include <weft.h>

/*
 * An endpoint's regions, guarded by its lock. A deregistered region goes to the free list, and is
 * freed only with the table, so a stale handle can still be read and rejected.
 */
struct region_table {
    struct ring slots;     /* pointers to every region, indexed by slot */
    struct region *unused; /* the free list */
    uint32_t serial;       /* of the latest registration */
};

struct region_table region_table_new(void);

/* The endpoint's context must be closed already. */
void region_table_free(struct region_table *table);

/* Returns false unless the handle is registered in `table` and covers the range. */
bool region_find_local(const struct region_table *table, cci_rma_handle_t *handle, uint64_t offset,
                       uint64_t length, weft_buffer *buffer);

/*
 * Returns false unless the handle covers the range and grants `right`, which is CCI_FLAG_READ or
 * CCI_FLAG_WRITE.
 */
bool region_find_remote(cci_rma_handle_t *handle, uint64_t offset, uint64_t length, int right,
                        weft_remote *remote);

#endif
