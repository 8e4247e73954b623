/* SPDX-License-Identifier: BSD-3-Clause */
/* Messages for the program's log function, and the error codes that go with them. */
#ifndef RPMA_LOG_H
#define RPMA_LOG_H

#include <librpma.h>
#include <weft.h>

__attribute__((cold, format(printf, 5, 6))) void log_message(enum rpma_log_level level,
                                                             const char *file, int line,
                                                             const char *function,
                                                             const char *format, ...);

#define LOG(level, ...)                                                                            \
    log_message(RPMA_LOG_LEVEL_##level, __FILE__, __LINE__, __func__, __VA_ARGS__)

/* Logs an error, and evaluates to `code`. */
#define FAIL(code, ...) (LOG(ERROR, __VA_ARGS__), (code))

/* FAIL() for a Weft call that has just returned `status`. */
#define FAIL_NATIVE(status)                                                                        \
    FAIL((status) == WEFT_E_NO_MEMORY ? RPMA_E_NOMEM : RPMA_E_PROVIDER, "%s", weft_last_error())

#endif
