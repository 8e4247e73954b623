/* SPDX-License-Identifier: BSD-3-Clause */
/* The log's file. Nothing here knows of the network. */
#include "log.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

bool log_header_is_sound(const struct log_header *header)
{
    return header->magic == LOG_MAGIC && header->length <= LOG_CAPACITY;
}

static size_t size_of_file(int fd, const char *path)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))
        errx(1, "%s is not a regular file", path);
    return (size_t)status.st_size;
}

static struct log *map_log(int fd, const char *path, int protection)
{
    size_t size = size_of_file(fd, path);
    struct log *log = mmap(NULL, sizeof *log, protection, MAP_SHARED, fd, 0);
    if (log == MAP_FAILED)
        err(1, "cannot map %s", path);
    if (size < sizeof log->header || !log_header_is_sound(&log->header) ||
        (log->header.length > 0 && size < sizeof *log))
        errx(1, "%s is not a log, or was cut short", path);
    return log;
}

const struct log *log_open_to_read(const char *path)
{
    int fd = open(path, O_RDONLY | O_NONBLOCK); /* a named pipe would block */
    if (fd < 0)
        err(1, "cannot open %s", path);
    return map_log(fd, path, PROT_READ);
}

static void sync_file_and_name(int fd, const char *path)
{
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    int folder = open(dirname(copy), O_RDONLY | O_DIRECTORY);
    if (folder < 0 || fsync(fd) != 0 || fsync(folder) != 0)
        err(1, "cannot store %s", path);
    close(folder);
}

/* Each step is safe to repeat, since the last run may have been killed at any of them. */
struct log *log_open(const char *path)
{
    const struct log_header empty = { .magic = LOG_MAGIC };
    int fd = open(path, O_RDWR | O_CREAT, 0666); /* stays open, for the lock */
    if (fd < 0)
        err(1, "cannot open %s", path);
    if (flock(fd, LOCK_EX | LOCK_NB) != 0)
        err(1, "cannot lock %s; is another program using it?", path);
    if (size_of_file(fd, path) == 0 && write(fd, &empty, sizeof empty) != sizeof empty)
        err(1, "cannot write %s", path);
    struct log *log = map_log(fd, path, PROT_READ | PROT_WRITE);

    /* With the space reserved, a full disk is an error now and not a SIGBUS later. */
    errno = posix_fallocate(fd, 0, sizeof *log);
    if (errno != 0)
        err(1, "no room for %s", path);
    sync_file_and_name(fd, path);
    return log;
}

static void make_durable(void *data, size_t length)
{
    size_t into_page = (uintptr_t)data % (size_t)sysconf(_SC_PAGESIZE);
    if (msync((char *)data - into_page, into_page + length, MS_SYNC) != 0)
        err(1, "cannot store the log");
}

void log_append(struct log *log, const char *records, size_t length)
{
    uint64_t end = log->header.length;
    if (length > LOG_CAPACITY - end)
        errx(1, "the log is full; start another");
    memcpy(log->records + end, records, length);
    make_durable(log->records + end, length);
    log->header.length = end + length;
    make_durable(&log->header, sizeof log->header);
}
