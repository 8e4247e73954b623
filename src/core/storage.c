/* SPDX-License-Identifier: BSD-3-Clause */
/* Telling persistent memory, files and plain memory apart, from the kernel's list of mappings. */
#include "core/storage.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/error.h"

struct mapping {
    uintptr_t start, end;
    enum storage storage;
    bool shared;
};

/* libpmem2's own switch, with which its users try out their programs on ordinary memory. */
static bool pmem_is_emulated(void)
{
    const char *forced = secure_getenv("PMEM2_FORCE_GRANULARITY");
    return forced && (strcasecmp(forced, "CACHE_LINE") == 0 ||
                      strcasecmp(forced, "CACHELINE") == 0 || strcasecmp(forced, "BYTE") == 0);
}

static bool is_on_storage(const char *path, unsigned long device_major)
{
    struct stat file;
    struct statfs system;
    /* A file that has lost its name, or a memfd. Memory has no device number. */
    if (stat(path, &file) < 0 || statfs(path, &system) < 0)
        return device_major != 0;
    if (!S_ISREG(file.st_mode))
        return S_ISBLK(file.st_mode);
    return system.f_type != TMPFS_MAGIC && system.f_type != RAMFS_MAGIC &&
           system.f_type != HUGETLBFS_MAGIC;
}

static const char *next_field(const char *at)
{
    at += strcspn(at, " ");
    return at + strspn(at, " ");
}

/* "start-end perms offset major:minor inode path". False for any other line. */
static bool parse_range(const char *line, struct mapping *mapping)
{
    char *rest = NULL;
    uintptr_t start = strtoumax(line, &rest, 16);
    if (*rest != '-')
        return false;
    *mapping = (struct mapping){ .start = start, .end = strtoumax(rest + 1, NULL, 16) };
    return true;
}

static void classify(const char *line, struct mapping *mapping)
{
    const char *permissions = next_field(line);
    const char *device = next_field(next_field(permissions));
    const char *path = next_field(next_field(device));
    mapping->shared = strcspn(permissions, "s") == strlen("rwx");
    if (!mapping->shared)
        return;
    if (strncmp(path, "/dev/dax", strlen("/dev/dax")) == 0 || pmem_is_emulated())
        mapping->storage = STORAGE_PMEM;
    else if (is_on_storage(path, strtoul(device, NULL, 16)))
        mapping->storage = STORAGE_FILE;
}

/* Reads on to the end of the mapping that holds `address`. False if there is none. */
static bool read_mapping(FILE *maps, uintptr_t address, struct mapping *mapping)
{
    char *line = NULL;
    size_t size = 0;
    bool inside = false;
    bool complete = false;
    while (!complete && getline(&line, &size, maps) > 0) {
        line[strcspn(line, "\n")] = '\0';
        if (!inside && parse_range(line, mapping) && address < mapping->end) {
            if (address < mapping->start)
                break;
            inside = true;
            classify(line, mapping);
        }
        complete = inside && strncmp(line, "VmFlags:", strlen("VmFlags:")) == 0;
    }
    /* "sf" is MAP_SYNC: the file system needs no call for the data to be found after a crash. */
    if (complete && mapping->shared && strstr(line, " sf") && storage_check_pmem() == 0)
        mapping->storage = STORAGE_PMEM;
    free(line);
    return inside;
}

static enum storage storage_of(FILE *maps, uintptr_t start, uintptr_t end)
{
    struct mapping first = { 0 };
    if (!read_mapping(maps, start, &first))
        return STORAGE_NONE;
    for (struct mapping next = first; next.end < end;)
        if (!read_mapping(maps, next.end, &next) || next.storage != first.storage)
            return STORAGE_NONE;
    return first.storage;
}

int storage_find(const void *data, size_t length, enum storage *storage)
{
    FILE *maps = fopen("/proc/self/smaps", "re");
    if (!maps)
        return fail_errno("read /proc/self/smaps to tell whether the memory is durable");
    errno = 0;
    *storage = storage_of(maps, (uintptr_t)data, (uintptr_t)data + length);
    bool ran_short = errno == ENOMEM; /* getline() marks no error on the stream for that */
    (void)fclose(maps);
    if (ran_short && *storage == STORAGE_NONE)
        return fail_with(WEFT_E_NO_MEMORY);
    if (*storage == STORAGE_NONE)
        return FAIL(WEFT_E_NOT_DURABLE,
                    "the memory at %p cannot be durable; register persistent memory, or a "
                    "MAP_SHARED mapping of a file that is not on tmpfs",
                    data);
    return *storage == STORAGE_PMEM ? storage_check_pmem() : 0;
}
