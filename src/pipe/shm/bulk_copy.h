/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Copying long chunks into memory that another core reads. Between cores that share a cache,
 * ordinary stores are twice as fast as those that bypass it. Between others, each line must first
 * be taken from the reader, and bypassing is nearly three times as fast. Schedulers and hypervisors
 * move a process from one case to the other unannounced, so now and then both ways are timed.
 */
#pragma once

#include "base/compiler.h"

enum { BULK_COPY_FROM = 4 * KIB };

/* Ready when zeroed. */
struct bulk_copier {
    unsigned copies;
    int votes;    /* for bypassing, of late */
    int64_t cost; /* of the usual way, just before a trial of the other */
};

/* A later release store orders the bytes, as after memcpy(). `length` is BULK_COPY_FROM or more. */
void bulk_copy(struct bulk_copier *copier, uint8_t *to, const uint8_t *from, size_t length);
