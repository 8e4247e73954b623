/* SPDX-License-Identifier: BSD-3-Clause */
/* The texts of errors. */
#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const char *const status_texts[] = {
#define STATUS_TEXT(name, value, text) [-(value)] = (text),
    WEFT_STATUSES(STATUS_TEXT)
#undef STATUS_TEXT
};

static _Thread_local const char *last_error;
static _Thread_local char composed[WEFT_TEXT_SIZE];

const char *weft_strerror(int status)
{
    return status == WEFT_OK || status_is_error(status) ? status_texts[-status] : "unknown status";
}

const char *weft_last_error(void)
{
    return last_error ? last_error : "no call has failed";
}

void error_record(const char *format, ...)
{
    char text[sizeof composed]; /* an argument may be the previous text */
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    last_error = memcpy(composed, text, sizeof text);
}

void error_record_status(int status)
{
    last_error = weft_strerror(status);
}
