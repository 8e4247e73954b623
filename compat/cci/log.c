/* SPDX-License-Identifier: BSD-3-Clause */
/* Prints diagnostics. */
#include "log.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <weft.h>

__attribute__((format(printf, 1, 0))) static void print_line(const char *format, va_list arguments)
{
    char line[PATH_MAX + WEFT_TEXT_SIZE];

    vsnprintf(line, sizeof line, format, arguments);
    fprintf(stderr, "cci: %s\n", line);
}

void log_error(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    print_line(format, arguments);
    va_end(arguments);
}

void log_debug(const char *format, ...)
{
    const char *topics = getenv("CCI_DEBUG");
    va_list arguments;

    if (!topics || !*topics)
        return;
    va_start(arguments, format);
    print_line(format, arguments);
    va_end(arguments);
}
