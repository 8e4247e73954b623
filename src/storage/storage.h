/* SPDX-License-Identifier: BSD-3-Clause */
/* What lies behind a region's memory, and so how writes to it become durable. */
#pragma once

#include "storage/file.h"

enum storage {
    STORAGE_NONE,
    STORAGE_FILE, /* by msync() */
    STORAGE_PMEM, /* by storage_persist() */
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
 * Fails with WEFT_E_NOT_DURABLE rather than find STORAGE_NONE. Only STORAGE_FILE has segments,
 * which are for storage_release().
 */
int storage_find(uint8_t *data, size_t length, enum storage *storage, struct segment **segments);
void storage_release(struct segment *segments);

/* Whether any of the memory is a writable mapping of a file in the kernel's page cache. */
bool storage_has_page_cache(const uint8_t *data, size_t length);

/* Whether libpmem2 can be used. */
int storage_check_pmem(void);

/* Writes the CPU's caches back to persistent memory. */
void storage_persist(const void *data, size_t length);
