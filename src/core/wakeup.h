/* SPDX-License-Identifier: BSD-3-Clause */
/* The threads and the event loop that sleep on a queue, and how they are woken. */
#pragma once

#include "base/wait_set.h"

struct queue;

/* A wake-up goes to one sleeper of a set, so each way of waiting has a set of its own. */
enum waiter {
    WAITER_EVENTS,     /* weft_wait() with `max` above 0 */
    WAITER_NO_EVENTS,  /* weft_wait() with `max` 0 */
    WAITER_EVENT_LOOP, /* weft_queue_fd() */
    WAITER_KINDS,
};

/*
 * Sleeps without the lock, until a source, wakeup_notify() or the timeout wakes the thread. The
 * queue may be closed meanwhile. False if a signal ended the sleep.
 */
bool wakeup_sleep(struct queue *queue, enum waiter waiter, int64_t timeout);

/* Wakes a waiter, if the queue has events or is interrupted. */
void wakeup_notify(struct queue *queue);

/* Picks up doorbells that rang only in this queue's wait sets, while nobody slept there. */
void wakeup_poll_fds(struct queue *queue);

/* Wakes every thread that sleeps on a queue whose handle has been closed. */
void wakeup_end_waits(struct queue *queue);

/* The work of weft_queue_fd() and of weft_queue_arm(). */
int wakeup_open_fd(struct queue *queue);
void wakeup_arm(struct queue *queue);
