/* SPDX-License-Identifier: BSD-3-Clause */
/* The log that WEFT_LOG switches on. */
#pragma once

#include "base/compiler.h"

enum log_level { LOG_OFF, LOG_WARN, LOG_INFO, LOG_DEBUG, LOG_LEVELS };

struct log {
    enum log_level level; /* the most detailed level that is printed */
};

extern const char *const log_level_names[LOG_LEVELS];

/* Prints one line on standard error, if `level` is switched on. */
void log_line(const struct log *log, enum log_level level, const char *format, ...) PRINTF(3, 4);
