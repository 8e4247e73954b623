/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A condition variable for the lock of a Weft context. A waiting thread drives the context's
 * progress, so the handler that signals the condition usually runs on the waiter's own thread, with
 * no context switch. A zeroed struct is valid. Every call needs the context's lock.
 */
#ifndef COMPAT_CONDITION_H
#define COMPAT_CONDITION_H

#include <stdbool.h>
#include <sys/queue.h>
#include <weft.h>

struct condition {
    weft_queue *queue; /* opened on first use; never holds an event */
    LIST_HEAD(, condition_waiter) waiters;
    bool interruptible; /* a POSIX signal ends a wait; makes each wake-up slower */
};

/* Opens the queue ahead of time, so that a later wait need not allocate. Returns a weft_status. */
int condition_open(struct condition *condition, weft_context *context);

/*
 * Releases the lock, waits, and takes the lock again. The caller must not hold the lock
 * recursively. Returns 0 after a wake-up, which may be spurious; otherwise WEFT_E_TIMEOUT,
 * WEFT_E_SIGNAL or another error.
 *
 * WEFT_E_STALE means that the condition or the context was closed. The lock is then not held, and
 * the condition may have been freed.
 */
int condition_wait(struct condition *condition, weft_context *context, int64_t timeout_us);

/*
 * Wakes one waiter. Signals are not counted, so a woken thread that leaves work for other waiters
 * must signal again.
 */
static inline void condition_signal(struct condition *condition)
{
    if (!LIST_EMPTY(&condition->waiters))
        weft_queue_interrupt(condition->queue);
}

/*
 * Makes every wait return WEFT_E_STALE, as closing the context also does. The condition can then be
 * freed or used again.
 */
void condition_close(struct condition *condition);

#endif
