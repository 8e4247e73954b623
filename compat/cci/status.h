/* SPDX-License-Identifier: BSD-3-Clause */
/* Statuses. Inside this library, as in its API, an int result is a cci_status_t. */
#ifndef CCI_STATUS_H
#define CCI_STATUS_H

#include <cci.h>

/* The CCI status for the weft_status of a call or an operation. */
int status_from_native(int status);

/* Logs the error text of the Weft call that has just failed, and converts its status. */
int native_failure(int status);

#endif
