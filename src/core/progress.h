/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Who does a context's work. A caller, which is a thread in weft_poll() or weft_wait(), does the
 * work itself. The background thread does the rest, in one of two modes:
 *
 * - Watching: the thread sleeps on the loop's epoll set, and callers leave every source armed. That
 *   needs no timer, but each message costs its sender a doorbell.
 * - Ticking: a caller that polls constantly has taken over, and sources stay hot. The thread wakes
 *   every TICK, and resumes the work if nobody has polled since the previous tick.
 *
 * The invariant: whenever the lock is free, either the thread ticks, or it watches and the loop is
 * cold. So no work waits for more than two ticks.
 *
 * A real-time caller can keep the background thread off their one CPU for ever. So polls read the
 * clock now and then, and make a tick themselves when one is overdue.
 */
#pragma once

#include <pthread.h>
#include <semaphore.h>

#include "base/clock.h"
#include "base/sleep.h"
#include "base/spin.h"

struct context;

#define TICK MILLISECOND

enum tick_flags { TICK_PENDING = 1, TICK_POLL_FDS = 2 };

struct progress {
    /*
     * Each tick sets these flags, and the next poll clears them. A tick that finds them set takes
     * over.
     */
    _Atomic unsigned tick_flags;
    unsigned polls_until_clock; /* never 0 between polls */
    /*
     * Written under the lock; the background thread reads them, and clears `work_pending`, without
     * it.
     */
    _Atomic bool ticking, watching, work_pending, stopping;

    unsigned polls_per_clock;
    int64_t tick_overdue_at;

    unsigned watched_polls; /* polls while the thread watched, since a caller last slept */
    unsigned polls_before_takeover;
    bool caller_polled; /* a caller has polled while the thread watched */
    unsigned urgent;    /* counts work that a sleeper or a handler was waiting for */

    unsigned sleepers; /* threads asleep in weft_wait() */
    struct spin_policy spin_policy;

    pthread_t thread;
    sem_t started;
    int kick_fd;
};

enum { MIN_POLLS_BEFORE_TAKEOVER = 256 };

static inline bool progress_is_watched(const struct progress *progress)
{
    return LOAD_RELAXED(progress->watching);
}

void progress_init(struct progress *progress);
void progress_destroy(struct progress *progress);

/* A caller has slept, so the background thread had its chance to run: no tick can be overdue. */
void progress_note_sleep(struct progress *progress);

/* The slow paths of a poll: one for when `polls_until_clock` reaches 0, one for `tick_flags`. */
void progress_check_clock(struct context *context);
void progress_handle_tick(struct context *context);

/*
 * Ends a poll while the thread watches. The poll counts as `polls` towards a takeover. Unless the
 * callers take over with that, the sources are armed again.
 */
void progress_poll_watched(struct context *context, size_t polls);

/*
 * The thread was woken for work that a polling program would have done. Counts towards a takeover.
 */
void progress_count_needless_wake(struct context *context);

/* Restores the invariant at the top of this file. Call it before releasing the lock. */
void progress_ensure(struct context *context);

/*
 * The caller is about to sleep, in Weft or outside it. The background thread watches from now on.
 */
void progress_hand_over(struct context *context);

int background_start(struct context *context);

/* Stops and joins the thread. The caller holds the lock, which is released meanwhile. */
void background_stop(struct context *context);
