/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The memory behind a region. All shares of a region, in different contexts, point to one backing.
 * So no lock guards it, and once its region exists only the reference count changes.
 */
#pragma once

#include "storage/storage.h"

struct backing {
    _Atomic size_t references;
    uint8_t *data;
    size_t length;
    bool allocated;           /* Weft allocated `data`, and frees it */
    int fd;                   /* the memfd that holds `data`, if peers may map it; otherwise -1 */
    uint64_t offset;          /* of `data` in that file */
    struct segment *segments; /* the mapped files, for STORAGE_FILE */
};

/* Describes the program's memory, with one reference. Null if memory has run out. */
struct backing *backing_create(void *data, size_t length);

/* Gives new, zeroed memory to a backing that has no `data`. */
int backing_allocate(struct backing *backing);

/* Checks that the memory is a shared mapping of the program's `memfd`, and seals that file. */
int backing_use_memfd(struct backing *backing, int64_t memfd);

void backing_hold(struct backing *backing);

/* Drops a reference. The region that held it must already be closed to peers. */
void backing_release(struct backing *backing);
