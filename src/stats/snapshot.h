/* SPDX-License-Identifier: BSD-3-Clause */
/* A context's state as rows of weft_stat. It is counted when asked for, so traffic pays nothing. */
#pragma once

#include "core/route.h"

struct context;

#define SNAPSHOT_END 0 /* the kind of a last row, which tells a whole census from a cut one */

struct snapshot {
    weft_stat *rows; /* the context's first; the caller frees them */
    size_t count, capacity;
    uint64_t number; /* among those of its context, from 1 */
};

int snapshot_take(struct context *context, struct snapshot *snapshot);

/* For transports: gives the route a row, unless it has one. */
int snapshot_add_route(struct snapshot *snapshot, struct route *route);
