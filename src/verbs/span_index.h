/* SPDX-License-Identifier: BSD-3-Clause */
/* Finds a span of addresses that holds a buffer, among spans that may overlap. */
#pragma once

#include "base/map.h"

struct span {
    uintptr_t start;
    size_t length;
    struct span *next; /* with the same key in the index */
};

/* Empty when zeroed. */
struct span_index {
    struct map cells;
    uint64_t levels; /* bit n: there has been a span of level n since the index was last empty */
};

int span_index_add(struct span_index *index, struct span *span);
void span_index_remove(struct span_index *index, struct span *span);

/* Null if no span holds all the bytes. */
struct span *span_index_find(const struct span_index *index, const void *data, size_t length);
