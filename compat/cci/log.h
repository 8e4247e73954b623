/* SPDX-License-Identifier: BSD-3-Clause */
/* Diagnostics on standard error. */
#ifndef CCI_LOG_H
#define CCI_LOG_H

/* Always prints. For configuration errors, which a status alone cannot explain. */
__attribute__((format(printf, 1, 2))) void log_error(const char *format, ...);

/* Prints only if CCI_DEBUG is set. */
__attribute__((format(printf, 1, 2))) void log_debug(const char *format, ...);

#endif
