/* SPDX-License-Identifier: BSD-3-Clause */
/* How a peer is reached. Connections that travel together share one, and may outlive their link. */
#pragma once

#include <stdlib.h>

#include "weft.h"

/* What has succeeded; see weft_conn_info. */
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
    size_t requests;       /* that came this way, and that the program has not answered */
    const char *transport; /* static; null until one is chosen */
    const char *stalled;   /* static; the reason for a connect that times out now, or null */
    char why[WEFT_TEXT_SIZE];
    char failure[WEFT_TEXT_SIZE]; /* can serve as the reason of a connection that holds the route */
    char local[WEFT_ADDRESS_SIZE];
    char peer[WEFT_ADDRESS_SIZE];

    struct counters past; /* of connections that were freed */
    struct access_counters accessed;
    uint64_t errors;
    uint64_t snapshot; /* the latest that counted it */
    size_t row;        /* in that one */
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
