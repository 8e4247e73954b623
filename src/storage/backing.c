/* SPDX-License-Identifier: BSD-3-Clause */
/* Allocating a region's memory or finding it in the program's memfd, and freeing it. */
#include "storage/backing.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/memory.h"

/*
 * Whether a region may keep a descriptor. Direct access only saves time, so the last quarter of
 * RLIMIT_NOFILE is left to the program and to links. The lowest free number shows how many are in
 * use.
 */
static bool can_spare(int fd)
{
    struct rlimit limit;
    int next = FD_OPEN(fcntl(fd, F_DUPFD_CLOEXEC, 0));
    bool spare = next >= 0 && getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
                 (rlim_t)next < limit.rlim_cur - limit.rlim_cur / 4;
    fd_close(&next);
    return spare;
}

/* ---- Allocated memory ---- */

static size_t allocated_size(const struct backing *backing)
{
    return round_up(backing->length, memory_page_size());
}

/* Without a memfd the region still works; peers just cannot map it. */
int backing_allocate(struct backing *backing)
{
    size_t size = allocated_size(backing);
    /*
     * Overcommit accounting ignores a memfd, so let the kernel check the size on a private mapping.
     */
    void *mapping = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED)
        return memory_fail_to_map("allocate the region");
    backing->data = mapping;
    backing->allocated = true;
    int fd = memory_create("weft-region", size);
    if (fd < 0 || !can_spare(fd) || memory_map(fd, 0, size, true, &mapping) < 0) {
        fd_close(&fd);
        return 0;
    }
    munmap(backing->data, size);
    backing->data = mapping;
    backing->fd = fd;
    return 0;
}

static void free_allocated(const struct backing *backing)
{
    size_t size = allocated_size(backing);
    /* A peer may keep its mapping for a while, so free the pages explicitly. */
    if (backing->fd >= 0)
        fallocate(backing->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, (off_t)size);
    munmap(backing->data, size);
}

/* ---- The program's memfd ---- */

struct search {
    struct backing *backing;
    struct stat file;
};

/* The first mapping gives the offset, and each later one must continue it. */
static int find_in_file(const struct vma *vma, void *user)
{
    const struct search *search = user;
    struct backing *backing = search->backing;
    uintptr_t data = (uintptr_t)backing->data;
    uint64_t offset = vma->offset + data - vma->start;
    if (!vma->shared || vma->device != search->file.st_dev || vma->inode != search->file.st_ino)
        return FAIL(WEFT_E_INVALID,
                    "the memory from 0x%" PRIxPTR " to 0x%" PRIxPTR " is not a shared mapping of "
                    "the file that 'memfd' names; map that file with MAP_SHARED",
                    vma->start, vma->end);
    if (vma->start > data && offset != backing->offset)
        return FAIL(WEFT_E_INVALID,
                    "the mapping at 0x%" PRIxPTR " does not continue the one before it in the file "
                    "that 'memfd' names; register each as a region of its own",
                    vma->start);
    backing->offset = offset;
    if (offset + backing->length > (uint64_t)search->file.st_size)
        return FAIL(WEFT_E_INVALID, "the memory reaches past the end of the file that 'memfd' "
                                    "names; make the file longer with ftruncate()");
    return 0;
}

/* Forbids shrinking: a peer that touched a truncated page would get SIGBUS. */
static int seal_memfd(int fd)
{
    int seals = fcntl(fd, F_GET_SEALS);
    if (seals >= 0 && (seals & F_SEAL_SHRINK || fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) == 0))
        return 0;
    return FAIL(WEFT_E_INVALID,
                "the file that 'memfd' names cannot be sealed against shrinking; make it with "
                "memfd_create() and MFD_ALLOW_SEALING, and add F_SEAL_SHRINK before F_SEAL_SEAL; "
                "or set 'memfd' to 0");
}

int backing_use_memfd(struct backing *backing, int64_t memfd)
{
    struct search search = { .backing = backing };
    int fd = (int)memfd;
    if (fd != memfd || fstat(fd, &search.file) < 0)
        return FAIL(WEFT_E_INVALID,
                    "'memfd' is %" PRId64 ", which is no open descriptor; set it "
                    "to one, or to 0 for none",
                    memfd);
    int status = vma_walk(backing->data, backing->length, find_in_file, &search);
    if (vma_is_unreadable(status))
        return 0; /* the offset is unknown, so peers go through the pipe */
    if (status == 0)
        status = seal_memfd(fd);
    if (status < 0)
        return status;
    backing->fd = FD_OPEN(fcntl(fd, F_DUPFD_CLOEXEC, 0));
    if (backing->fd >= 0 && !can_spare(backing->fd))
        fd_close(&backing->fd);
    return 0;
}

/* ---- Life cycle ---- */

struct backing *backing_create(void *data, size_t length)
{
    struct backing *backing = malloc(sizeof *backing);
    if (backing)
        *backing = (struct backing){ .references = 1, .data = data, .length = length, .fd = -1 };
    return backing;
}

void backing_hold(struct backing *backing)
{
    atomic_fetch_add(&backing->references, 1);
}

void backing_release(struct backing *backing)
{
    if (!backing || atomic_fetch_sub(&backing->references, 1) > 1)
        return;
    if (backing->allocated)
        free_allocated(backing);
    storage_release(backing->segments);
    fd_close(&backing->fd);
    free(backing);
}
