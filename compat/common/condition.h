/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A condition variable for the lock of a Weft context. A thread that waits on it does the context's
 * work, so the handler that signals it usually runs on that very thread. All zero is a valid
 * condition. Every call needs the lock.
 */
#ifndef COMPAT_CONDITION_H
#define COMPAT_CONDITION_H

#include <stdbool.h>
#include <sys/queue.h>
#include <weft.h>

struct condition {
    weft_queue *queue; /* opened on first use; never holds an event */
    LIST_HEAD(, condition_waiter) waiters;
    bool interruptible; /* by a signal handler; that makes each wake-up slower */
};

/* Lets the next wait do without memory. Returns a weft_status. */
int condition_open(struct condition *condition, weft_context *context);

/*
 * Releases the lock, which the caller holds once, and takes it again after the wait. Returns 0 if
 * the caller should check what it waits for, WEFT_E_TIMEOUT, WEFT_E_SIGNAL or another error.
 *
 * WEFT_E_STALE means that the condition or the context was closed. The lock is then not held, and
 * the condition's memory may be gone.
 */
int condition_wait(struct condition *condition, weft_context *context, int64_t timeout_us);

/* Wakes one waiter. Signals do not add up: if there is work for more, that one signals again. */
static inline void condition_signal(struct condition *condition)
{
    if (!LIST_EMPTY(&condition->waiters))
        weft_queue_interrupt(condition->queue);
}

/* Ends all waits. The condition can then be freed or used again. Closing the context does as well.
 */
void condition_close(struct condition *condition);

#endif
