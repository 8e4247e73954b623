/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A route describes how a peer is reached. All connections of a link share one, by reference count,
 * so it can outlive the link.
 */
#pragma once

#include <stdlib.h>

#include "weft.h"

/* Operations that have succeeded; see weft_conn_info. */
struct counters {
    uint64_t operations, bytes, received, received_bytes;
};

static inline void counters_add(struct counters *sum, const struct counters *more)
{
    sum->operations += more->operations;
    sum->bytes += more->bytes;
    sum->received += more->received;
    sum->received_bytes += more->received_bytes;
}

/* Bytes of this side's regions that peers have read and written. */
struct access_counters {
    uint64_t read, written;
};

struct route {
    size_t references;
    size_t requests;       /* connection requests from this route that are not answered yet */
    const char *transport; /* static; null until one is chosen */
    const char *stalled;   /* static; the reason to give if a connect times out now, or null */
    char why[WEFT_TEXT_SIZE];
    char failure[WEFT_TEXT_SIZE]; /* a connection's `reason` may point here */
    char local[WEFT_ADDRESS_SIZE];
    char peer[WEFT_ADDRESS_SIZE];

    struct counters past; /* sums over connections that were freed */
    struct access_counters accessed;
    uint64_t errors;
    uint64_t snapshot; /* the number of the latest snapshot that included the route */
    size_t row;        /* the route's row in that snapshot */
};

static inline struct route *route_hold(struct route *route)
{
    route->references++;
    return route;
}

static inline void route_release(struct route *route)
{
    if (route && --route->references == 0)
        free(route);
}
