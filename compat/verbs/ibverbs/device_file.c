/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * UCX skips a device unless its file in /dev/infiniband is a character device that it may use. So
 * these take the place of libc's functions, and answer for that one path as for /dev/null.
 */
#include "adapter.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* libc declares the path non-null, but answers a null one with EFAULT. `volatile` keeps the test.
 */
static const char *real_path(const char *volatile given)
{
    const char *path = given;

    return path && !strcmp(path, "/dev/infiniband/" DEVICE_NAME) ? "/dev/null" : path;
}

EXPORT int stat(const char *file, struct stat *buf)
{
    return fstatat(AT_FDCWD, real_path(file), buf, 0);
}

/* What a program calls in place of stat(), if it was built for a glibc before 2.33. */
EXPORT int __xstat(int version, const char *file, struct stat *buf);

int __xstat(int version, const char *file, struct stat *buf)
{
    (void)version;
    return stat(file, buf);
}

/* libc's faccessat() would first try a newer system call, which some sandboxes forbid. */
EXPORT int access(const char *name, int type)
{
    return (int)syscall(SYS_faccessat, AT_FDCWD, real_path(name), type);
}
