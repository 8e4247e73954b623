/* SPDX-License-Identifier: BSD-3-Clause */
/* What Weft is measured against. Both processes open the same endpoints, in the same order. */
#ifndef WEFT_BENCH_RIVALS_H
#define WEFT_BENCH_RIVALS_H

#include "../traffic.h"

enum transport { SHM, TCP };

/*
 * UCX's defaults can be five times slower than its best, so it has several setups for messages of
 * up to `size` bytes. Opens the one with that number, from 0. Returns null after the last.
 */
struct endpoint *open_ucx(enum transport transport, size_t size, int setup);

struct endpoint *open_libfabric(enum transport transport);

/* A Unix stream socket takes the place of shm. */
struct endpoint *open_socket(enum transport transport, bool dials);

/* Prints the versions in use, as "about" lines of figures.py. */
void describe_ucx(void);
void describe_libfabric(void);

/*
 * A library may complete a short message before an earlier long one, so each operation in the
 * window has a flag.
 */
struct completions {
    bool sends[MAX_WINDOW], receives[MAX_WINDOW];
};

/* Advances `count` over the operations that have completed in order, and clears their flags. */
static inline void count_done(bool *done, uint64_t *count)
{
    for (; done[*count % MAX_WINDOW]; ++*count)
        done[*count % MAX_WINDOW] = false;
}

#endif
