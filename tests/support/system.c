/* SPDX-License-Identifier: BSD-3-Clause */
/* What this process uses, as the kernel sees it; and files to test with. */
#include "harness.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

size_t count_entries(const char *directory)
{
    DIR *stream = opendir(directory);
    if (!stream)
        fail_at(__FILE__, __LINE__, "%s: %s", directory, strerror(errno));
    size_t count = 0;
    for (const struct dirent *entry; (entry = readdir(stream));)
        count += strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
    closedir(stream);
    return count;
}

size_t count_descriptors(void)
{
    return count_entries("/proc/self/fd") - 1; /* less the open directory */
}

size_t count_threads(void)
{
    return count_entries("/proc/self/task") - (UNDER_QEMU ? 1 : 0); /* qemu adds a thread */
}

size_t count_mappings(const char *name)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    assert_non_null(maps);
    size_t count = 0;
    for (char line[1024]; fgets(line, sizeof(line), maps);)
        count += strstr(line, name) != NULL;
    fclose(maps);
    return count;
}

size_t proc_number(const char *path, const char *field)
{
    FILE *file = fopen(path, "re");
    if (!file)
        fail_at(__FILE__, __LINE__, "%s: %s", path, strerror(errno));
    size_t length = strlen(field);
    char line[256];
    bool found = false;
    while (!found && fgets(line, sizeof(line), file))
        found = strncmp(line, field, length) == 0 && line[length] == ':';
    fclose(file);
    if (!found)
        fail_at(__FILE__, __LINE__, "%s has no %s", path, field);
    return strtoull(line + length + 1, NULL, 10);
}

size_t resident_bytes(void)
{
    return proc_number("/proc/self/smaps_rollup", "Rss") * KIB;
}

int64_t cpu_time_us(void)
{
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return used.tv_sec * SECOND + used.tv_nsec / 1000;
}

void limit_descriptors(size_t limit)
{
    struct rlimit limits;
    assert_return_code(getrlimit(RLIMIT_NOFILE, &limits), errno);
    limits.rlim_cur = limit;
    assert_return_code(setrlimit(RLIMIT_NOFILE, &limits), errno);
}

void need_descriptors(size_t limit)
{
    struct rlimit limits;
    assert_return_code(getrlimit(RLIMIT_NOFILE, &limits), errno);
    if (limits.rlim_max < limit)
        skip_because("the hard limit on descriptors is too low");
    limit_descriptors(limit);
}

void *shared_new(size_t length)
{
    void *data = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(data, MAP_FAILED);
    return data;
}

bool run_program(const char *argv[])
{
    pid_t pid;
    int status;
    return posix_spawnp(&pid, argv[0], NULL, NULL, (char **)argv, environ) == 0 &&
           TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) == pid && status == 0;
}

static bool is_on_storage(const char *directory)
{
    struct statfs system;
    return statfs(directory, &system) == 0 && system.f_type != TMPFS_MAGIC &&
           system.f_type != RAMFS_MAGIC;
}

int storage_file(size_t length)
{
    static const char *const directories[] = { SCRATCH_DIR, "/var/tmp" };
    for (size_t i = 0; i < COUNT_OF(directories); i++) {
        char path[4096];
        snprintf(path, sizeof(path), "%s/weft-test-XXXXXX", directories[i]);
        int fd = is_on_storage(directories[i]) ? mkostemp(path, O_CLOEXEC) : -1;
        if (fd < 0)
            continue;
        assert_return_code(unlink(path), errno);
        assert_return_code(ftruncate(fd, (off_t)length), errno);
        return fd;
    }
    skip_because("neither the build directory nor /var/tmp is on storage");
}

size_t dirty_bytes(const void *data)
{
    char start[32];
    char line[512];
    snprintf(start, sizeof(start), "%08" PRIxPTR "-", (uintptr_t)data);
    FILE *maps = fopen("/proc/self/smaps", "re");
    assert_non_null(maps);
    do
        assert_non_null(fgets(line, sizeof(line), maps));
    while (strncmp(line, start, strlen(start)) != 0);

    size_t dirty = 0;
    while (fgets(line, sizeof(line), maps) && !strstr(line, "VmFlags:"))
        if (strstr(line, "_Dirty:"))
            dirty += strtoull(strchr(line, ':') + 1, NULL, 10) * KIB;
    fclose(maps);
    return dirty;
}

void *map_shared(int fd, size_t length)
{
    void *data = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (data == MAP_FAILED)
        fail_at(__FILE__, __LINE__, "mmap: %s", strerror(errno));
    return data;
}
