/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The condition variable. A waiter blocks in weft_wait() on an empty queue, and condition_signal()
 * interrupts that wait.
 */
#include "condition.h"

/*
 * Lives on the waiter's stack, so the waiter can see `closed` after the condition has been freed.
 */
struct condition_waiter {
    LIST_ENTRY(condition_waiter) member;
    bool closed;
};

int condition_open(struct condition *condition, weft_context *context)
{
    const weft_queue_options options = { .size = sizeof options,
                                         .interruptible = condition->interruptible };

    return condition->queue ? WEFT_OK : weft_queue_open(context, &options, &condition->queue);
}

int condition_wait(struct condition *condition, weft_context *context, int64_t timeout_us)
{
    struct condition_waiter self = { 0 };
    int status = condition_open(condition, context);
    if (status < 0)
        return status;

    weft_queue *queue = condition->queue;
    LIST_INSERT_HEAD(&condition->waiters, &self, member);
    weft_unlock(context);
    status = weft_wait(queue, NULL, 0, timeout_us);
    if (weft_lock(context) < 0)
        return WEFT_E_STALE;
    if (!self.closed)
        LIST_REMOVE(&self, member);
    if (self.closed || status == WEFT_E_STALE) {
        weft_unlock(context);
        return WEFT_E_STALE;
    }
    return status == WEFT_E_INTERRUPTED ? 0 : status == 0 ? WEFT_E_TIMEOUT : status;
}

void condition_close(struct condition *condition)
{
    for (struct condition_waiter *waiter = LIST_FIRST(&condition->waiters); waiter;
         waiter = LIST_NEXT(waiter, member))
        waiter->closed = true;
    if (condition->queue)
        weft_queue_close(condition->queue);
    *condition = (struct condition){ .interruptible = condition->interruptible };
}
