/* SPDX-License-Identifier: BSD-3-Clause */
/* Sets up two new network namespaces, "near" and "far", joined by a path (see path.h). */
#ifndef WEFT_BENCH_HOSTS_H
#define WEFT_BENCH_HOSTS_H

#include "path.h"

enum { EXIT_SKIPPED = 77 };

/* Reads the round trip and the rate from a name such as "10ms-1000Mbit", or ends the program. */
struct path parse_path(const char *name);

/*
 * Moves this process to the near namespace, and returns a descriptor of the far one. Ends the
 * program with EXIT_SKIPPED if the system allows no namespaces or no tun devices.
 */
int make_hosts(const struct path *path);

#endif
