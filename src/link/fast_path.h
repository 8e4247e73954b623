/* SPDX-License-Identifier: BSD-3-Clause */
/* The part of links that api/post.c calls by name, so that the compiler inlines it into each post.
 */
#pragma once

#include "core/conn.h"

enum { FAST_PATH_LIMIT = 16 * KIB };

/*
 * The `start` of links, cut down to shm and to operations of at most FAST_PATH_LIMIT bytes; it
 * leaves the rest to the slot. The core names it, so that it is inlined into each posting function.
 */
unsigned link_start_fast(struct conn *conn, const struct work_request *wr, struct op *record);

/* Where `has_fast_path` is set: fetches the line for the next frame, while a send is checked. */
void link_prepare_start(const struct conn *conn);
