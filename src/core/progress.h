/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Who does a context's work. Callers that poll or wait do it themselves. Threads that sleep may be
 * *watchers*, which the loop's descriptor wakes. The background thread checks on a tick that
 * somebody polls, and steps in when nobody does.
 *
 * Whenever the lock is free, either the background thread is ticking, or the loop is cold and has a
 * watcher. So no work is ever left for more than two ticks.
 *
 * A real-time caller that polls can keep the background thread off their one CPU for ever. So polls
 * read the clock now and then, and make a tick themselves when one is overdue.
 */
#pragma once

#include <pthread.h>
#include <semaphore.h>

#include "base/clock.h"
#include "base/list.h"
#include "base/sleep.h"

struct context;
struct queue;

#define TICK MILLISECOND

enum attention { ATTENTION_TICK = 1, ATTENTION_LOOK = 2 };

/* Learns whether spinning pays: it does not when events are rare, or the peer needs this core. */
struct spin_policy {
    unsigned skip;    /* so many spins are left out */
    unsigned penalty; /* what the next failure sets `skip` to */
};

/* One spell of spinning; not begun when zeroed. */
struct spin {
    int64_t until;
    unsigned turns;
    enum { SPIN_UNTRIED, SPIN_ON, SPIN_OVER } phase;
};

struct progress {
    /* Raised by each tick and lowered by the next poll: finding it raised, a tick steps in. */
    _Atomic unsigned attention;
    unsigned polls_until_clock; /* never 0 between polls */
    /* Written under the lock; the background thread reads them without it. */
    _Atomic bool ticking, background_watches, summoned, stopping;

    unsigned polls_per_clock;
    int64_t tick_overdue_at;

    unsigned watchers; /* the background thread included */
    /* Watchers slow down a caller that polls, so it dismisses them after `patience` polls. */
    unsigned watched_polls, patience;
    bool caller_polled; /* while there were watchers */
    unsigned urgent;    /* counts work that somebody needs who is not polling */

    struct list sleepers;
    struct list spare_sleepers;
    struct spin_policy spin_policy;

    pthread_t thread;
    sem_t started;
    int kick_fd;
};

enum { MIN_PATIENCE = 256, MAX_PATIENCE = MIN_PATIENCE << 10 };

/* Whether to poll once more rather than sleep, after a poll that found work or did not. */
bool spin_goes_on(struct spin *spin, struct spin_policy *policy, bool worked);
void spin_paid_off(const struct spin *spin, struct spin_policy *policy);

/* A watcher was woken for work that could have waited for the program, which is polling. */
void progress_count_needless_wake(struct context *context);

void progress_init(struct progress *progress);
void progress_destroy(struct progress *progress);

/* The rare halves of a poll. The first is due when `polls_until_clock` has counted down to 0. */
void progress_check_clock(struct context *context);
void progress_attend(struct context *context);
void progress_poll_watched(struct context *context);

/*
 * A caller takes events that a watcher has queued. Each counts as a poll, or a watcher that keeps
 * the queue full would never be dismissed.
 */
void progress_count_backlog(struct context *context, size_t events);

/* Restores the rule at the top of this file. */
void progress_ensure(struct context *context);

/* The caller is about to block outside Weft. */
void progress_hand_over(struct context *context);

/*
 * Sleeps without the lock until `queue` is woken or the timeout, as a watcher if `*watching`. That
 * turns false if callers dismiss it. Returns false if a signal ended the sleep.
 */
bool progress_sleep(struct context *context, struct queue *queue, int64_t timeout, bool *watching);

/* Wakes those who sleep on `queue`. */
void progress_wake(struct context *context, struct queue *queue);

int background_start(struct context *context);

/* Releases the lock while it waits for the thread. */
void background_stop(struct context *context);
