/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The memory behind a region. The shares of a region have one backing between them, in different
 * contexts, so only its reference count changes once it is published.
 */
#pragma once

#include "storage/storage.h"

struct backing {
    _Atomic size_t references;
    uint8_t *data;
    size_t length;
    bool allocated;           /* by Weft, which frees it too */
    int fd;                   /* the memfd that holds it, if peers can map it; otherwise -1 */
    uint64_t offset;          /* of `data` in that file */
    struct segment *segments; /* of STORAGE_FILE */
};

/* The program's memory, with one reference. Null if memory has run out. */
struct backing *backing_create(void *data, size_t length);

/* Gives new, zeroed memory to a backing that has no `data`. */
int backing_allocate(struct backing *backing);

/* Checks that the memory is a shared mapping of the program's `memfd`, and seals that file. */
int backing_use_memfd(struct backing *backing, int64_t memfd);

void backing_hold(struct backing *backing);

/* No peer may have access any more, through the region that held this reference. */
void backing_release(struct backing *backing);
