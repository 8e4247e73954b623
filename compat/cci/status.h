/* SPDX-License-Identifier: BSD-3-Clause */
/* Statuses and diagnostics. Inside this library, as in its API, an int result is a cci_status_t. */
#ifndef CCI_STATUS_H
#define CCI_STATUS_H

#include <cci.h>

/* Prints a line on standard error: for faults of the set-up, which a status cannot explain. */
__attribute__((format(printf, 1, 2))) void complain(const char *format, ...);

/* The same, but only if CCI_DEBUG is set. */
__attribute__((format(printf, 1, 2))) void explain(const char *format, ...);

/* The CCI status for the weft_status of a call or an operation. */
int status_from_native(int status);

/* The same for a call that has just failed, which it explains. */
int native_failure(int status);

#endif
