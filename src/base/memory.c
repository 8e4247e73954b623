/* SPDX-License-Identifier: BSD-3-Clause */
/* Sealed memfds. */
#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"

size_t memory_page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

int memory_create(const char *name, size_t size)
{
    struct rlimit limit;
    /* Going past this limit raises SIGXFSZ, even for a memfd. */
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur)
        return FAIL(WEFT_E_LIMIT, "%zu bytes of shared memory exceed ulimit -f; raise it", size);
    int fd = FD_OPEN(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
    if (fd < 0)
        return fail_errno("create a memfd");
    /*
     * With the file offset at the end, a stray write() fails, even in a peer that gets the fd as 1.
     */
    if (ftruncate(fd, (off_t)size) < 0 || lseek(fd, 0, SEEK_END) < 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0) {
        fd_close(&fd);
        return fail_errno("size and seal a memfd");
    }
    return fd;
}

void memory_drop_pages(uint8_t *start, const uint8_t *end, int advice)
{
    size_t page = memory_page_size();
    uint8_t *first = start + -(uintptr_t)start % page;
    if (first < end)
        madvise(first, (size_t)(end - first) / page * page, advice);
}

int memory_fail_to_map(const char *action)
{
    if (errno != EAGAIN)
        return fail_errno(action);
    return FAIL(WEFT_E_NO_MEMORY, "cannot %s: after mlockall() it exceeds ulimit -l; raise that",
                action);
}

/* Whether no access can raise SIGBUS. hugetlbfs can run out of pages, so only tmpfs is safe. */
static bool cannot_fault(int fd, size_t size)
{
    struct stat file;
    struct statfs system;
    int seals = fcntl(fd, F_GET_SEALS);
    return seals >= 0 && (seals & F_SEAL_SHRINK) && fstat(fd, &file) == 0 &&
           (size_t)file.st_size >= size && fstatfs(fd, &system) == 0 &&
           system.f_type == TMPFS_MAGIC;
}

int memory_map(int fd, size_t offset, size_t size, bool writable, void **mapping)
{
    if (!cannot_fault(fd, offset + size))
        return FAIL(WEFT_E_PROTOCOL, "the peer's shared memory is too small or not sealed");
    void *mapped =
        mmap(NULL, size, PROT_READ | (writable ? PROT_WRITE : 0), MAP_SHARED, fd, (off_t)offset);
    if (mapped == MAP_FAILED)
        return memory_fail_to_map("map shared memory");
    *mapping = mapped;
    return 0;
}

int random_bytes(void *bytes, size_t size)
{
    /* getrandom() gives up to 256 bytes whole or not at all. */
    while (getrandom(bytes, size, 0) < 0)
        if (errno != EINTR)
            return fail_errno("get random bytes");
    return 0;
}
