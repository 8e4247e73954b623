/* SPDX-License-Identifier: BSD-3-Clause */
/* The threads and the event loop that sleep on a queue, and how they are woken. */
#pragma once

#include "base/wait_set.h"

struct queue;

/* A wake-up goes to one sleeper of a set, so each way of waiting has a set of its own. */
enum waiter {
    WAITER_EVENTS,     /* weft_wait() with room for events */
    WAITER_NO_EVENTS,  /* weft_wait() without */
    WAITER_EVENT_LOOP, /* weft_queue_fd() */
    WAITER_KINDS,
};

/*
 * Sleeps without the lock, until a source or wakeup_notify() ends that, or the timeout. The queue
 * may be closed meanwhile. False if a signal ended the sleep.
 */
bool wakeup_sleep(struct queue *queue, enum waiter waiter, int64_t timeout);

/* Wakes whoever waits for the queue's events, or for its interruption, if it has any. */
void wakeup_notify(struct queue *queue);

/* Finds the messages that have woken only this queue, while nobody slept on it. */
void wakeup_poll_fds(struct queue *queue);

/* Wakes every thread that sleeps on a queue whose handle is closed. */
void wakeup_end_waits(struct queue *queue);

/* The work of weft_queue_fd() and of weft_queue_arm(). */
int wakeup_open_fd(struct queue *queue);
void wakeup_arm(struct queue *queue);
