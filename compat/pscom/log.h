/* SPDX-License-Identifier: BSD-3-Clause */
/* Lines for the user, in pscom's format. None of this needs the lock. */
#ifndef PSCOM_LOG_H
#define PSCOM_LOG_H

/* The values of PSP_DEBUG from which on a line appears. */
enum log_level { LOG_ALWAYS, LOG_ERROR, LOG_WARNING, LOG_INFO };

/* Keeps errno. */
__attribute__((cold, noinline, format(printf, 2, 3))) void log_line(enum log_level level,
                                                                    const char *format, ...);

/* Lines begin with this name from now on. */
void log_set_name(const char *name);

/* Appends lines to this file rather than to stderr. */
void log_redirect(const char *path);

#endif
