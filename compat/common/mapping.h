/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Checks that memory is accessible locally, as an adapter's registration does by pinning it. Weft's
 * own registration checks only the access that is granted to peers.
 */
#ifndef COMPAT_MAPPING_H
#define COMPAT_MAPPING_H

#include <stdbool.h>
#include <stddef.h>

/*
 * Whether the whole range is mapped readable, and also writable if `writing`. Does not touch the
 * memory, and takes tens of microseconds. Returns true if /proc is not available.
 */
bool mapping_allows(const void *data, size_t length, bool writing);

#endif
