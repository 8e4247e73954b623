/* SPDX-License-Identifier: BSD-3-Clause */
/* The functions of error.h that keep no state, so that a module can link its own copy. */
#include <errno.h>
#include <string.h>

#include "base/error.h"

bool status_is_error(int status)
{
    switch (status) {
#define STATUS_CASE(name, value, text) case name:
        WEFT_STATUSES(STATUS_CASE)
#undef STATUS_CASE
        return status != WEFT_OK;
    default:
        return false;
    }
}

int fail_errno(const char *action)
{
    char text[128];
    switch (errno) {
    case ENOMEM:
    case ENOBUFS:
        return FAIL(WEFT_E_NO_MEMORY, "cannot %s: %s", action, weft_strerror(WEFT_E_NO_MEMORY));
    case EMFILE:
    case ENFILE:
        return FAIL(WEFT_E_NO_FILES, "cannot %s: %s", action, weft_strerror(WEFT_E_NO_FILES));
    default:
        return FAIL(WEFT_E_SYSTEM, "cannot %s: %s", action, strerror_r(errno, text, sizeof text));
    }
}
