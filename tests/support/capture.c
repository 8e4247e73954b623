/* SPDX-License-Identifier: BSD-3-Clause */
/* Files in memory, which give a library its configuration or capture its output. */
#include "harness.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static int real_stderr, captured_stderr;

int memory_file(void)
{
    int fd = memfd_create("test", MFD_CLOEXEC);
    assert_return_code(fd, errno);
    assert_return_code(fcntl(fd, F_SETFL, O_APPEND), errno);
    return fd;
}

int memory_file_in(const char *variable)
{
    char path[32];
    int fd = memory_file();
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    assert_return_code(setenv(variable, path, true), errno);
    return fd;
}

const char *file_text(int fd)
{
    static char text[16 * KIB];
    ssize_t length = pread(fd, text, sizeof(text) - 1, 0);
    assert_return_code(length, errno);
    text[length] = '\0';
    return text;
}

void stderr_capture(void)
{
    real_stderr = dup(STDERR_FILENO);
    captured_stderr = memory_file();
    assert_return_code(dup2(captured_stderr, STDERR_FILENO), errno);
}

const char *stderr_restore(void)
{
    assert_return_code(dup2(real_stderr, STDERR_FILENO), errno);
    const char *text = file_text(captured_stderr);
    close(captured_stderr);
    close(real_stderr);
    return text;
}
