/* SPDX-License-Identifier: BSD-3-Clause */
/* The log, in pscom's format. No function here needs the lock. */
#ifndef PSCOM_LOG_H
#define PSCOM_LOG_H

/* A line appears if PSP_DEBUG is at least its level. */
enum log_level { LOG_ALWAYS, LOG_ERROR, LOG_WARNING, LOG_INFO };

/* Preserves errno. */
__attribute__((cold, noinline, format(printf, 2, 3))) void log_line(enum log_level level,
                                                                    const char *format, ...);

/* Sets the name that prefixes later lines, in place of the process id. */
void log_set_name(const char *name);

/* Appends lines to this file rather than to stderr. */
void log_redirect(const char *path);

#endif
