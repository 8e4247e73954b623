/* SPDX-License-Identifier: BSD-3-Clause */
/* DAT statuses, and how Weft's map to them. */
#ifndef DAT_STATUS_H
#define DAT_STATUS_H

#include <dat2/udat.h>

#define FAILURE(type, subtype) (DAT_CLASS_ERROR | (DAT_RETURN)(type) | (DAT_RETURN)(subtype))
#define BAD_HANDLE(kind) FAILURE(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_##kind)
#define BAD_STATE(why) FAILURE(DAT_INVALID_STATE, DAT_INVALID_STATE_##why)
#define NO_MEMORY FAILURE(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY)
#define UNSUPPORTED FAILURE(DAT_MODEL_NOT_SUPPORTED, DAT_NO_SUBTYPE)
#define NOT_IMPLEMENTED FAILURE(DAT_NOT_IMPLEMENTED, DAT_NO_SUBTYPE)

/* `position` counts from 1. */
#define BAD_HANDLE_AT(position) FAILURE(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE1 - 1 + (position))
#define BAD_ARGUMENT(position) FAILURE(DAT_INVALID_PARAMETER, DAT_INVALID_ARG1 - 1 + (position))

/* Without the error class: programs compare the whole status with DAT_QUEUE_EMPTY. */
#define QUEUE_IS_EMPTY ((DAT_RETURN)DAT_QUEUE_EMPTY)

/* Converts the result of a Weft call. */
DAT_RETURN status_of(int result);

/* Checks a query's arguments: `mask` has no bit outside `all`, and `param` is not null. */
static inline DAT_RETURN check_query(DAT_UINT64 mask, DAT_UINT64 all, const void *param)
{
    if (mask & ~all)
        return BAD_ARGUMENT(2);
    return param ? DAT_SUCCESS : BAD_ARGUMENT(3);
}

#endif
