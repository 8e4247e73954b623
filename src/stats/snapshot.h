/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A snapshot: a context's state as rows of weft_stat. It is built on demand, so traffic pays
 * nothing.
 */
#pragma once

#include "core/route.h"

struct context;

#define SNAPSHOT_END 0 /* the kind of the last row, which shows that the snapshot is complete */

struct snapshot {
    weft_stat *rows; /* the first is the context's row; the caller frees them */
    size_t count, capacity;
    uint64_t number; /* counts the context's snapshots, from 1 */
};

int snapshot_take(struct context *context, struct snapshot *snapshot);

/* For transports: adds a row for the route, unless the snapshot has one. */
int snapshot_add_route(struct snapshot *snapshot, struct route *route);
