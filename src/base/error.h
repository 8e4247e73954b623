/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The one error convention: a function that fails returns a negative weft_status. The function that
 * knows the cause also records a text for weft_last_error(), with FAIL() or its kin below.
 */
#pragma once

#include "base/compiler.h"
#include "weft.h"

void error_record(const char *format, ...) COLD PRINTF(1, 2);
void error_record_status(int status);

/* Each records a text and evaluates to the status. The text may quote weft_last_error(). */
#define FAIL(status, ...) (error_record(__VA_ARGS__), (status))
#define FAIL_NULL(name) FAIL(WEFT_E_NULL, "the argument '%s' is null", name)

/* Records the status's fixed text. Cheap enough for routine results such as WEFT_E_AGAIN. */
static inline int fail_with(int status)
{
    error_record_status(status);
    return status;
}

/* After a failed system call: records "cannot `action`: cause", and maps errno to a status. */
int fail_errno(const char *action) COLD;

/* Whether this release knows `status` as an error. */
bool status_is_error(int status);
