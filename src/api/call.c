/* SPDX-License-Identifier: BSD-3-Clause */
/* What many calls share: leaving the lock, and checks of arguments. */
#include "api/api.h"
#include "base/error.h"
#include "core/queue.h"

NOINLINE int context_leave_slow(struct context *context, int result)
{
    if (!context_is_nested(context)) {
        queue_run_handlers(context);
        progress_ensure(context);
    }
    lock_release(context->lock);
    return result;
}

int check_private_data(const void *data, size_t length)
{
    if (length > WEFT_MAX_PRIVATE_DATA)
        return FAIL(WEFT_E_INVALID, "%zu bytes of private data are too many; the limit is %d",
                    length, WEFT_MAX_PRIVATE_DATA);
    return length && !data ? FAIL_NULL("data") : 0;
}

int post_check_batch(const weft_op *ops, int count)
{
    if (count < 0)
        return FAIL(WEFT_E_INVALID, "'count' is negative");
    return count && !ops ? FAIL_NULL("ops") : 0;
}
