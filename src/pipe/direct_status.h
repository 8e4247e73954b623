/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The state that each side of a shm pipe publishes for direct access (link/direct.h). It is in
 * shared memory outside the ring, so the peer sees a change before any frame that is still in the
 * ring. The layout is part of the wire protocol.
 */
#pragma once

#include "base/compiler.h"

enum { MAX_MAPPINGS = 1024 }; /* per link; further regions are accessed through the pipe */

struct direct_status {
    /* The number of CLOSE frames that this side has sent or queued. */
    _Alignas(2 * CACHE_LINE) _Atomic uint32_t epoch;
    /* Bytes of this side's direct accesses. Not atomic, so that counting is one add to memory. */
    _Alignas(2 * CACHE_LINE) uint64_t bytes_read;
    uint64_t bytes_written;
    /* One slot per region that this side has offered: odd while valid, incremented to revoke. */
    _Alignas(2 * CACHE_LINE) _Atomic uint16_t generations[MAX_MAPPINGS];
};
