/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The files under durable regions. Each has one record, which all regions and contexts of the
 * process share.
 *
 * Linux reports a write-back error once to each open file description, and then marks the lost
 * pages clean. So syncs of a file are serialised, and the first failure is remembered for the life
 * of the record. The record also opens the file anew, so that the program's own fsync() cannot
 * consume the error.
 */
#pragma once

#include <pthread.h>

#include "storage/vma.h"

struct file {
    dev_t device;
    uint64_t inode;
    size_t references;
    bool dax;
    /*
     * A PROT_NONE mapping of the file's first page, which keeps Weft's own open file description
     * alive. Null if the file could not be opened.
     */
    uint8_t *anchor;
    pthread_mutex_t syncing;
    _Atomic bool failed;
    char path[]; /* as the first mapping gave it */
};

/* Takes a reference to the file of a shared mapping. WEFT_E_NOT_DURABLE if it is not on storage. */
int file_open(const struct vma *vma, struct file **file);
void file_hold(struct file *file);
void file_release(struct file *file);

/*
 * Whether syncing a window also syncs this mapping. The path must match, because files in different
 * btrfs subvolumes can show the same device and inode.
 */
bool file_window_covers(const struct file *file, const struct vma *vma);

/* A temporary mapping of a file. One msync() of it covers many regions, even if they are closed. */
struct window {
    uint8_t *mapping; /* null if there is none */
    size_t length;
    size_t skip; /* the bytes at the start that need no sync */
};

/* Maps the file from offset `start` to `end`. `data` is where an open region maps `start`. */
struct window file_map_window(const struct file *file, uint8_t *data, uint64_t start, uint64_t end);

/*
 * These two block, may run on any thread, and record no error text. They return WEFT_E_STORAGE if
 * any sync of the file has ever failed.
 *
 * file_sync_window() also unmaps the window. Without a mapping, it only checks for errors.
 * file_sync_memory() syncs the program's own mapping, and returns WEFT_E_NO_REGION if that is gone.
 */
int file_sync_window(struct file *file, struct window *window);
int file_sync_memory(struct file *file, uint8_t *data, size_t length);

void file_unmap_window(struct window *window);
