/* SPDX-License-Identifier: BSD-3-Clause */
/* Allocations that fail on demand: the test program stands in for malloc(), its kin and mmap(). */
#ifndef RELIABILITY_SHORTAGE_H
#define RELIABILITY_SHORTAGE_H

#include <stdatomic.h>
#include <stdbool.h>

/* It may lie in shared memory, for another process to end it. */
struct shortage {
    atomic_long allowance; /* how many allocations succeed before one fails */
    atomic_bool lasting;   /* those after it fail too */
    atomic_bool struck;    /* one has failed */
};

/* Applies to all threads of this process. Null ends it. */
void shortage_impose(struct shortage *shortage);

#endif
