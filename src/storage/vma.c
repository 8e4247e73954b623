/* SPDX-License-Identifier: BSD-3-Clause */
/* Reading /proc/self/maps, by the ioctl PROCMAP_QUERY or else as text. */
#include "storage/vma.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/text.h"

/* The kernel's struct procmap_query, which the headers of most distributions still lack. */
struct query {
    uint64_t size, flags, address;
    uint64_t start, end, permissions, page_size, offset, inode;
    uint32_t major, minor, name_size, build_id_size;
    uint64_t name, build_id;
};

#define MAPS "/proc/self/maps"
#define QUERY_IOCTL _IOWR('f', 17, struct query)

enum { QUERY_READABLE = 1, QUERY_WRITABLE = 2, QUERY_SHARED = 8 };

struct walk {
    uintptr_t next, end; /* what is still to be visited */
    vma_visitor *visit;
    void *user;
};

static int fail_unmapped(const struct walk *walk)
{
    return FAIL(WEFT_E_INVALID, "no memory is mapped at 0x%" PRIxPTR "; check address and length",
                walk->next);
}

static int visit_vma(struct walk *walk, const struct vma *vma)
{
    walk->next = vma->end;
    return walk->visit(vma, walk->user);
}

/* False, with errno set, if the ioctl fails. */
static bool query_vma(int fd, uintptr_t address, struct vma *vma)
{
    struct query query = { .size = sizeof query,
                           .address = address,
                           .name_size = sizeof vma->path,
                           .name = (uintptr_t)vma->path };
    vma->path[0] = '\0';
    if (ioctl(fd, QUERY_IOCTL, &query) < 0)
        return false;
    vma->start = query.start;
    vma->end = query.end;
    vma->offset = query.offset;
    vma->inode = query.inode;
    vma->device = makedev(query.major, query.minor);
    vma->protection = (query.permissions & QUERY_READABLE ? PROT_READ : 0) |
                      (query.permissions & QUERY_WRITABLE ? PROT_WRITE : 0);
    vma->shared = query.permissions & QUERY_SHARED;
    return true;
}

/* Succeeds without finishing the walk if the kernel lacks the ioctl. */
static int walk_by_query(struct walk *walk, struct vma *vma)
{
    int fd = FD_OPEN(open(MAPS, O_RDONLY | O_CLOEXEC));
    if (fd < 0)
        return fail_errno("read " MAPS);
    int status = 0;
    while (status == 0 && walk->next < walk->end) {
        if (query_vma(fd, walk->next, vma))
            status = visit_vma(walk, vma);
        else if (errno == ENOENT)
            status = fail_unmapped(walk);
        else
            break;
    }
    fd_close(&fd);
    return status;
}

/* Parses "start-end rwxs offset major:minor inode path". False for the other lines of smaps. */
static bool parse_vma(char *line, struct vma *vma)
{
    char *at = NULL;
    vma->start = strtoumax(line, &at, 16);
    if (*at != '-')
        return false;
    vma->end = strtoumax(at + 1, &at, 16);
    vma->protection = (at[1] == 'r' ? PROT_READ : 0) | (at[2] == 'w' ? PROT_WRITE : 0);
    vma->shared = at[4] == 's';
    vma->offset = strtoumax(at + strlen(" rwxs"), &at, 16);
    unsigned major = (unsigned)strtoul(at, &at, 16);
    vma->device = makedev(major, (unsigned)strtoul(at + 1, &at, 16));
    vma->inode = strtoumax(at, &at, 10);
    at[strcspn(at, "\n")] = '\0';
    text_copy(vma->path, sizeof vma->path, at + strspn(at, " "));
    return true;
}

/*
 * An early end of the list does not prove a hole: the list is empty once the main thread has
 * exited.
 */
static int walk_by_text(struct walk *walk, struct vma *vma)
{
    FILE *maps = fopen(MAPS, "re");
    if (!maps)
        return fail_errno("read " MAPS);
    char *line = NULL;
    size_t size = 0;
    int status = 0;
    while (status == 0 && walk->next < walk->end) {
        errno = ENODATA;
        if (getline(&line, &size, maps) < 0)
            status = fail_errno("find the memory in " MAPS);
        else if (parse_vma(line, vma) && vma->end > walk->next)
            status = vma->start > walk->next ? fail_unmapped(walk) : visit_vma(walk, vma);
    }
    free(line);
    (void)fclose(maps);
    return status;
}

int vma_walk(const void *data, size_t length, vma_visitor *visit, void *user)
{
    struct walk walk = { (uintptr_t)data, (uintptr_t)data + length, visit, user };
    struct vma vma;
    if (walk.end < walk.next)
        return fail_unmapped(&walk);
    int status = walk_by_query(&walk, &vma);
    return status == 0 && walk.next < walk.end ? walk_by_text(&walk, &vma) : status;
}

bool vma_is_map_sync(const struct vma *vma)
{
    FILE *maps = fopen("/proc/self/smaps", "re");
    if (!maps)
        return false;
    struct vma listed;
    char *line = NULL;
    size_t size = 0;
    bool inside = false;
    bool found = false;
    while (!found && getline(&line, &size, maps) > 0) {
        if (parse_vma(line, &listed))
            inside = listed.start <= vma->start && vma->start < listed.end;
        else
            found = inside && strncmp(line, "VmFlags:", strlen("VmFlags:")) == 0;
    }
    bool map_sync = found && strstr(line, " sf");
    free(line);
    (void)fclose(maps);
    return map_sync;
}
