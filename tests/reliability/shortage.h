/* SPDX-License-Identifier: BSD-3-Clause */
/* Allocations that fail on demand: the test program replaces the malloc() family and mmap(). */
#ifndef RELIABILITY_SHORTAGE_H
#define RELIABILITY_SHORTAGE_H

#include <stdatomic.h>
#include <stdbool.h>

/* A test may put this in shared memory, so that another process can end the shortage. */
struct shortage {
    atomic_long allowance; /* how many allocations succeed before one fails */
    atomic_bool lasting;   /* all later allocations fail too */
    atomic_bool struck;    /* an allocation has failed */
};

/* Applies to all threads of this process. Null ends the shortage. */
void shortage_impose(struct shortage *shortage);

#endif
