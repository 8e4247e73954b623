/* SPDX-License-Identifier: BSD-3-Clause */
/* Writes log lines to stderr, or to the file in PSP_DEBUG_OUT. */
#include "log.h"

#include <errno.h>
#include <fcntl.h>
#include <pscom.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <unistd.h>
#include <weft.h>

static _Atomic int threshold = LOG_ERROR;
static _Atomic uint64_t packed_name; /* a socket's 8-byte name, as one atomic word */
static int log_fd = STDERR_FILENO;

void pscom_set_debug(int level)
{
    threshold = level;
}

void log_set_name(const char *name)
{
    uint64_t packed = 0;
    memcpy(&packed, name, strnlen(name, sizeof packed));
    packed_name = packed;
}

void log_redirect(const char *path)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (fd >= 0)
        log_fd = fd;
    else
        log_line(LOG_ERROR, "PSP_DEBUG_OUT names %s, which cannot be opened: %s", path,
                 strerror(errno));
}

void log_line(enum log_level level, const char *format, ...)
{
    char text[2 * WEFT_TEXT_SIZE];
    uint64_t name = packed_name;
    int error = errno;
    va_list arguments;

    if ((int)level > threshold)
        return;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (name)
        dprintf(log_fd, "<PSP:%.8s:%s>\n", (const char *)&name, text);
    else
        dprintf(log_fd, "<PSP:p%d:%s>\n", getpid(), text);
    errno = error;
}
