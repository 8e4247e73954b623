/* SPDX-License-Identifier: BSD-3-Clause */
/* Prints the drop-ins' warnings, in the form of the engine's. */
#include "log.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <weft.h>

/* A call can be refused before Weft is open, so the engine cannot be asked for its level. */
static bool is_log_on(void)
{
    const char *level = secure_getenv("WEFT_LOG");

    return level && level[strspn(level, " \t")] && !strcasestr(level, "off");
}

void log_warn(const char *format, ...)
{
    char text[2 * WEFT_TEXT_SIZE];
    int error = errno, cancel_state;
    va_list arguments;

    if (!is_log_on())
        return;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    dprintf(STDERR_FILENO, "weft[%d] warn: %s\n", getpid(), text);
    pthread_setcancelstate(cancel_state, NULL);
    errno = error;
}
