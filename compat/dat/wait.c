/* SPDX-License-Identifier: BSD-3-Clause */
/* The one blocking wait, for dispatchers and notification objects alike. */
#include "wait.h"

#include "background.h"

DAT_RETURN wait_for(weft_context **held, const struct wait *wait)
{
    weft_queue_options options = { sizeof(options), .interruptible = 1 };
    int result = *wait->bell ? WEFT_OK : weft_queue_open(*held, &options, wait->bell);
    if (result < 0)
        return status_of(result);

    DAT_HANDLE handle = wait->object->handle;
    weft_queue *bell = *wait->bell;
    int64_t left = wait->timeout == DAT_TIMEOUT_INFINITE ? WEFT_FOREVER : (int64_t)wait->timeout;
    int64_t deadline = left > 0 ? monotonic_us() + left : 0;
    for (;;) {
        let_go(held);
        result = weft_wait(bell, NULL, 0, left);
        *held = hold(handle);
        if (find(*held, handle, KIND_ANY) != wait->object)
            return WAIT_ABORTED;
        if (wait->is_over(wait->object))
            return DAT_SUCCESS;
        if (result == 0)
            return FAILURE(DAT_TIMEOUT_EXPIRED, DAT_NO_SUBTYPE);
        if (result == WEFT_E_SIGNAL && wait->interruptible)
            return FAILURE(DAT_INTERRUPTED_CALL, DAT_SUB_INTERRUPTED);
        if (result != WEFT_E_SIGNAL && result != WEFT_E_INTERRUPTED)
            return status_of(result);
        if (left > 0) {
            left = deadline - monotonic_us();
            left = left > 0 ? left : 0;
        }
    }
}
