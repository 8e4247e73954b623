/* SPDX-License-Identifier: BSD-3-Clause */
/* The one blocking wait, for dispatchers and notification objects alike. */
#include "wait.h"

#include "background.h"

DAT_RETURN object_wait(weft_context **locked, const struct wait *wait)
{
    DAT_HANDLE handle = wait->object->handle;
    int64_t left = wait->timeout == DAT_TIMEOUT_INFINITE ? WEFT_FOREVER : (int64_t)wait->timeout;
    int64_t deadline = left > 0 ? monotonic_us() + left : 0;

    for (;;) {
        int result = condition_wait(wait->ready, *locked, left);
        if (result == WEFT_E_STALE)
            *locked = NULL;
        if (!object_find(*locked, handle, KIND_ANY))
            return WAIT_ABORTED;
        if (wait->is_over(wait->object))
            return DAT_SUCCESS;
        if (result == WEFT_E_TIMEOUT)
            return FAILURE(DAT_TIMEOUT_EXPIRED, DAT_NO_SUBTYPE);
        if (result == WEFT_E_SIGNAL && wait->interruptible)
            return FAILURE(DAT_INTERRUPTED_CALL, DAT_SUB_INTERRUPTED);
        if (result < 0 && result != WEFT_E_SIGNAL)
            return status_of(result);
        if (left > 0) {
            left = deadline - monotonic_us();
            left = left > 0 ? left : 0;
        }
    }
}
