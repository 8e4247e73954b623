/* SPDX-License-Identifier: BSD-3-Clause */
/* An index of address ranges, which may overlap. It finds a range that contains a buffer. */
#pragma once

#include "base/map.h"

struct span {
    uintptr_t start;
    size_t length;
    struct span *next; /* the next span with the same hash key */
};

/* Empty when zeroed. */
struct span_index {
    struct map cells;
    uint64_t levels; /* bit n: there has been a span of level n since the index was last empty */
};

int span_index_add(struct span_index *index, struct span *span);
void span_index_remove(struct span_index *index, struct span *span);

/* Returns null if no single span contains the whole buffer. */
struct span *span_index_find(const struct span_index *index, const void *data, size_t length);
