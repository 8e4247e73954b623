/* SPDX-License-Identifier: BSD-3-Clause */
/* Filters log messages by threshold, and passes them to the program's function or to syslog. */
#include "log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <string.h>
#include <syslog.h>
#include <unistd.h>

enum { MESSAGE_SIZE = 2 * WEFT_TEXT_SIZE };

static const struct {
    const char *name;
    int priority;
} levels[] = {
    [RPMA_LOG_LEVEL_FATAL] = { "fatal", LOG_CRIT },
    [RPMA_LOG_LEVEL_ERROR] = { "error", LOG_ERR },
    [RPMA_LOG_LEVEL_WARNING] = { "warning", LOG_WARNING },
    [RPMA_LOG_LEVEL_NOTICE] = { "notice", LOG_NOTICE },
    [RPMA_LOG_LEVEL_INFO] = { "info", LOG_INFO },
    [RPMA_LOG_LEVEL_DEBUG] = { "debug", LOG_DEBUG },
};

static _Atomic enum rpma_log_level thresholds[RPMA_LOG_THRESHOLD_MAX] = {
    [RPMA_LOG_THRESHOLD] = RPMA_LOG_LEVEL_WARNING,
    [RPMA_LOG_THRESHOLD_AUX] = RPMA_LOG_DISABLED,
};

static rpma_log_function *_Atomic program_function;

static void log_by_default(enum rpma_log_level level, const char *message)
{
    if (level <= thresholds[RPMA_LOG_THRESHOLD_AUX])
        fprintf(stderr, "rpma[%d]: %s: %s\n", gettid(), levels[level].name, message);
    /* No openlog(): the syslog name and options belong to the program. */
    syslog(LOG_LOCAL7 | levels[level].priority, "rpma: %s: %s", levels[level].name, message);
}

void log_message(enum rpma_log_level level, const char *file, int line, const char *function,
                 const char *format, ...)
{
    if (level > thresholds[RPMA_LOG_THRESHOLD])
        return;

    int saved_errno = errno;
    char message[MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    rpma_log_function *custom = program_function;
    if (custom)
        custom(level, basename(file), line, function, "%s\n", message);
    else
        log_by_default(level, message);
    errno = saved_errno;
}

static bool is_threshold(enum rpma_log_threshold threshold)
{
    return threshold == RPMA_LOG_THRESHOLD || threshold == RPMA_LOG_THRESHOLD_AUX;
}

int rpma_log_set_threshold(enum rpma_log_threshold threshold, enum rpma_log_level level)
{
    if (!is_threshold(threshold) || level < RPMA_LOG_DISABLED || level > RPMA_LOG_LEVEL_DEBUG)
        return RPMA_E_INVAL;
    thresholds[threshold] = level;
    return 0;
}

int rpma_log_get_threshold(enum rpma_log_threshold threshold, enum rpma_log_level *level)
{
    if (!is_threshold(threshold) || !level)
        return RPMA_E_INVAL;
    *level = thresholds[threshold];
    return 0;
}

int rpma_log_set_function(rpma_log_function *log_function)
{
    program_function = log_function;
    return 0;
}
