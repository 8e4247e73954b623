/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The files under durable regions: one record for each, which all regions and contexts of the
 * process share.
 *
 * Linux reports a write-back error once to each open file description, and marks the lost pages
 * clean. So syncs of a file take turns, and the first failure sticks for the life of the record.
 * The record also opens the file anew, so that the program's own fsync() cannot use up the report.
 */
#pragma once

#include <pthread.h>

#include "storage/vma.h"

struct file {
    dev_t device;
    uint64_t inode;
    size_t references;
    bool dax;
    uint8_t *anchor; /* an inaccessible mapping of the first page, through Weft's own open file
                        description; null if the file could not be opened */
    pthread_mutex_t syncing;
    _Atomic bool failed;
    char path[]; /* as the first mapping gave it */
};

/* Takes a reference to the file of a shared mapping. WEFT_E_NOT_DURABLE if it is not on storage. */
int file_open(const struct vma *vma, struct file **file);
void file_hold(struct file *file);
void file_release(struct file *file);

/*
 * Whether a window may stand in for this mapping. The path must match, because files in different
 * btrfs subvolumes can show the same device and inode.
 */
bool file_window_covers(const struct file *file, const struct vma *vma);

/* A temporary mapping, through which one msync() covers many regions, whatever becomes of them. */
struct window {
    uint8_t *mapping; /* null if there is none */
    size_t length;
    size_t skip; /* the bytes at the start that need no sync */
};

/* Maps the bytes of the file from `start` to `end`. An open region holds the first at `data`. */
struct window file_map_window(const struct file *file, uint8_t *data, uint64_t start, uint64_t end);

/*
 * Each blocks, on any thread, and records no error. They return WEFT_E_STORAGE if any sync of the
 * file has failed. The first unmaps the window; without one it only asks for errors. The second
 * takes the program's memory, and returns WEFT_E_NO_REGION if that has been unmapped.
 */
int file_sync_window(struct file *file, struct window *window);
int file_sync_memory(struct file *file, uint8_t *data, size_t length);

void file_unmap_window(struct window *window);
