/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Copies long chunks into memory that another core will read, with ordinary or non-temporal stores.
 * If the two cores share a cache, ordinary stores are twice as fast. If not, an ordinary store must
 * first take each line from the reader, and non-temporal stores are nearly three times as fast. A
 * scheduler or hypervisor can move a process at any time, so both methods are timed periodically.
 */
#pragma once

#include "base/compiler.h"

enum { BULK_COPY_FROM = 4 * KIB };

/* The choice of method for one ring. The initial state is all zeroes. */
struct bulk_copier {
    unsigned copies;
    int votes;    /* recent trials; above 0 selects non-temporal stores */
    int64_t cost; /* of the selected method, measured just before a trial of the other */
};

/* `length` is at least BULK_COPY_FROM. A later release store publishes the bytes. */
void bulk_copy(struct bulk_copier *copier, uint8_t *to, const uint8_t *from, size_t length);
