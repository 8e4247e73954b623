/* SPDX-License-Identifier: BSD-3-Clause */
/* What lies behind mapped memory, and so how writes to it become durable. */
#pragma once

#include <stddef.h>

enum storage {
    STORAGE_NONE,
    STORAGE_FILE, /* by msync() */
    STORAGE_PMEM, /* by storage_persist() */
};

/* Fails with WEFT_E_NOT_DURABLE rather than find STORAGE_NONE. */
int storage_find(const void *data, size_t length, enum storage *storage);

/* Whether libpmem2 can be used. */
int storage_check_pmem(void);

/* Writes the CPU's caches back to persistent memory. */
void storage_persist(const void *data, size_t length);
