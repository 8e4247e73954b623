/* SPDX-License-Identifier: BSD-3-Clause */
/* Printing log lines. */
#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "weft.h"

const char *const log_level_names[LOG_LEVELS] = {
    [LOG_OFF] = "off", [LOG_WARN] = "warn", [LOG_INFO] = "info", [LOG_DEBUG] = "debug"
};

void log_line(const struct log *log, enum log_level level, const char *format, ...)
{
    char text[2 * WEFT_TEXT_SIZE];
    va_list arguments;
    if (level > log->level)
        return;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    (void)dprintf(STDERR_FILENO, "weft[%d] %s: %s\n", getpid(), log_level_names[level], text);
}
