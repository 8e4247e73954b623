/* SPDX-License-Identifier: BSD-3-Clause */
/* Statuses. Inside this library, as in its API, an int result is a cci_status_t. */
#ifndef CCI_STATUS_H
#define CCI_STATUS_H

#include <cci.h>

/* The CCI status for the weft_status of a call or an operation. */
int status_from_native(int status);

/* The same for a call that has just failed, which it explains. */
int native_failure(int status);

#endif
