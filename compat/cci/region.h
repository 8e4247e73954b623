/* SPDX-License-Identifier: BSD-3-Clause */
/* Registered memory. A handle's 32 bytes say all about it, since programs copy and send them. */
#ifndef CCI_REGION_H
#define CCI_REGION_H

#include "ring.h"

#include <cci.h>
#include <weft.h>

struct region_table {
    struct ring slots; /* pointers to every region ever made; unused ones are used again */
    struct region *unused;
    uint32_t serial; /* of the latest registration */
};

struct region_table region_table_new(void);

/* After the context is closed. */
void region_table_free(struct region_table *table);

/* False unless the handle is registered here and holds those bytes. */
bool region_find_local(const struct region_table *table, cci_rma_handle_t *handle, uint64_t offset,
                       uint64_t length, weft_buffer *buffer);

/* False unless the handle holds those bytes and has `right`: CCI_FLAG_READ or CCI_FLAG_WRITE. */
bool region_find_remote(cci_rma_handle_t *handle, uint64_t offset, uint64_t length, int right,
                        weft_remote *remote);

#endif
