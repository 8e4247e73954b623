/* SPDX-License-Identifier: BSD-3-Clause */
/* A small disk that can run out of room, in a mount namespace of the test's own. */
#ifndef RELIABILITY_DISK_H
#define RELIABILITY_DISK_H

#include "harness.h"

#define DISK "/tmp/disk"
#define DISK_FILE DISK "/region"
#define DISK_FILE_LENGTH (8 * MIB)
#define DISK_STORE "/tmp/store"

/* Opens a sparse file on a disk of 16 MiB, whose image lies in a tmpfs of the given size. */
int file_on_a_small_disk(const char *store_size);

#endif
