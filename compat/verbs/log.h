/* SPDX-License-Identifier: BSD-3-Clause */
/* Says in words why a call was refused or a work request failed, if WEFT_LOG is on. */
#ifndef VERBS_LOG_H
#define VERBS_LOG_H

#include <errno.h>
#include <stddef.h>

/* For an export that the headers of rdma-core 44 do not declare. */
#define EXPORT __attribute__((visibility("default")))

__attribute__((cold, format(printf, 1, 2))) void log_warn(const char *format, ...);

/* Logs the reason, and sets errno. The first is `error`, and the second a null pointer. */
#define REFUSE(error, ...) (log_warn(__VA_ARGS__), errno = (error))
#define REFUSE_NULL(error, ...) (log_warn(__VA_ARGS__), errno = (error), NULL)

/* For a call that weft0 does not offer. Both set errno to EOPNOTSUPP; the first returns that. */
#define UNSUPPORTED(what) REFUSE(EOPNOTSUPP, "weft0 does not support %s", what)
#define UNSUPPORTED_NULL(what) (UNSUPPORTED(what), NULL)

#endif
