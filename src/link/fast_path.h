/* SPDX-License-Identifier: BSD-3-Clause */
/* The part of links that api/post.c calls by name, so that the compiler inlines it into each post.
 */
#pragma once

#include "core/conn.h"

enum { FAST_PATH_LIMIT = 16 * KIB };

/* The `start` slot of links, cut down to shm and to operations of up to FAST_PATH_LIMIT bytes. */
unsigned link_start_fast(struct conn *conn, const struct work_request *wr, struct op *record);

/* Prefetches the ring's next cache line while a send is being checked. Needs `has_fast_path`. */
void link_prepare_start(const struct conn *conn);
