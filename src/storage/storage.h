/* SPDX-License-Identifier: BSD-3-Clause */
/* What lies behind a region's memory, and so how writes to it become durable. */
#pragma once

#include "storage/file.h"

enum storage {
    STORAGE_NONE,
    STORAGE_FILE, /* made durable by msync() */
    STORAGE_PMEM, /* made durable by storage_persist() */
};

/* The part of a region that one mapping of a file holds. */
struct segment {
    struct segment *next;
    uint8_t *start, *end;
    struct file *file;
    uint64_t offset; /* of `start` in the file */
    bool in_window;  /* see file_window_covers() */
    bool writable;
};

/*
 * Finds out what the memory is. It never reports STORAGE_NONE, but fails with WEFT_E_NOT_DURABLE.
 * Only STORAGE_FILE has segments, which the caller frees with storage_release().
 */
int storage_find(uint8_t *data, size_t length, enum storage *storage, struct segment **segments);
void storage_release(struct segment *segments);

/* Whether any of the memory is a writable mapping of a file in the kernel's page cache. */
bool storage_has_page_cache(const uint8_t *data, size_t length);

/* Fails unless libpmem2 can be used. */
int storage_check_pmem(void);

/* Writes the CPU's caches back to persistent memory. */
void storage_persist(const void *data, size_t length);
