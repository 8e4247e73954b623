/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What each side of a shm pipe publishes for direct access (link/direct.h). The other side sees it
 * at once, ahead of the bytes in the pipe. The layout is part of the wire.
 */
#pragma once

#include "base/compiler.h"

enum { MAX_MAPPINGS = 1024 }; /* of a link; further regions are reached through the pipe */

struct direct_status {
    /* How many CLOSE frames this side has sent. */
    _Alignas(2 * CACHE_LINE) _Atomic uint32_t epoch;
    /* What it has done in the other's regions. Plain, so that counting is one add to memory. */
    _Alignas(2 * CACHE_LINE) uint64_t bytes_read;
    uint64_t bytes_written;
    /* A slot for each region that it has offered: odd while in use, advanced to revoke it. */
    _Alignas(2 * CACHE_LINE) _Atomic uint16_t generations[MAX_MAPPINGS];
};
