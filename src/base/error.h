/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The one error convention: a function that fails returns a negative weft_status, and whoever knows
 * the cause records its text for weft_last_error() with one of these.
 */
#pragma once

#include "base/compiler.h"
#include "weft.h"

void error_record(const char *format, ...) COLD PRINTF(1, 2);
void error_record_status(int status);

/* Each records a text and evaluates to the status. The text may quote weft_last_error(). */
#define FAIL(status, ...) (error_record(__VA_ARGS__), (status))
#define FAIL_NULL(name) FAIL(WEFT_E_NULL, "the argument '%s' is null", name)

/* With the status's fixed text. Cheap enough for ordinary results such as WEFT_E_AGAIN. */
static inline int fail_with(int status)
{
    error_record_status(status);
    return status;
}

/* After a failed system call: "cannot `action`: cause". */
int fail_errno(const char *action) COLD;

/* Whether this release knows `status` as an error. */
bool status_is_error(int status);
