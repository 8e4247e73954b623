/* SPDX-License-Identifier: BSD-3-Clause */
/* Checks memory for local access, as pinning it does. Weft checks it only for peers' rights. */
#ifndef COMPAT_MAPPING_H
#define COMPAT_MAPPING_H

#include <stdbool.h>
#include <stddef.h>

/*
 * Whether all the bytes are mapped readable and, if asked, writable. Touches none of them, and
 * takes tens of microseconds. Without /proc it cannot tell, and returns true.
 */
bool mapping_allows(const void *data, size_t length, bool writing);

#endif
