/* SPDX-License-Identifier: BSD-3-Clause */
/* Diagnostics, for people. */
#ifndef CCI_LOG_H
#define CCI_LOG_H

/* Prints a line on standard error: for faults of the set-up, which a status cannot explain. */
__attribute__((format(printf, 1, 2))) void complain(const char *format, ...);

/* The same, but only if CCI_DEBUG is set. */
__attribute__((format(printf, 1, 2))) void explain(const char *format, ...);

#endif
