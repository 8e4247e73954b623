/* SPDX-License-Identifier: BSD-3-Clause */
/* Asks the kernel about this process's mappings, its virtual memory areas (VMAs). */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/compiler.h"
#include "weft.h"

struct vma {
    uintptr_t start, end;
    uint64_t offset; /* of `start` in the file */
    uint64_t inode;
    dev_t device;
    int protection; /* PROT_READ and PROT_WRITE */
    bool shared;
    char path[PATH_MAX];
};

/* Returns 0 to go on, or a status to stop with. */
typedef int vma_visitor(const struct vma *vma, void *user);

/*
 * Visits the mappings under `length` bytes at `data`, in rising order. Fails with WEFT_E_INVALID at
 * the first byte that is not mapped, and with WEFT_E_SYSTEM or WEFT_E_NO_FILES if /proc cannot be
 * read. Before Linux 6.11, the cost grows with the number of lower mappings.
 */
int vma_walk(const void *data, size_t length, vma_visitor *visit, void *user);

/* Whether vma_walk() has failed because /proc cannot be read. */
static inline bool vma_is_unreadable(int status)
{
    return status == WEFT_E_SYSTEM || status == WEFT_E_NO_FILES;
}

/* Whether the mapping was made with MAP_SYNC. Slow: the kernel walks all lower page tables. */
bool vma_is_map_sync(const struct vma *vma);
