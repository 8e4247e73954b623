/* SPDX-License-Identifier: BSD-3-Clause */
/* An ext4 file system on a loop device. */
#include "disk.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define IMAGE (DISK_STORE "/image")

int file_on_a_small_disk(const char *store_size)
{
    mounts_isolate();
    mount_own_tmp();
    assert_true(RUN("mkdir", DISK, DISK_STORE));
    mount_tmpfs(DISK_STORE, store_size);
    if (!RUN("truncate", "-s", "16M", IMAGE) ||
        !RUN("mke2fs", "-q", "-t", "ext4", "-b", "4096", "-O", "^has_journal", IMAGE) ||
        !RUN("mount", "-n", "-o", "loop", IMAGE, DISK))
        skip_because("no file system can be mounted on a loop device");
    int fd = open(DISK_FILE, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    assert_return_code(ftruncate(fd, DISK_FILE_LENGTH), errno);
    return fd;
}
