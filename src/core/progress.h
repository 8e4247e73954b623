/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Who does a context's work. Callers that poll or wait do it themselves, and the background thread
 * does the rest, in one of two ways.
 *
 * While it *watches*, it sleeps on the loop's descriptor, and callers leave every source armed.
 * That takes no timer, but each message costs its sender a doorbell. So a caller that polls hard
 * takes over: sources then stay hot, and the thread *ticks*, to step in when the polls stop.
 *
 * Whenever the lock is free, the thread ticks, or it watches and the loop is cold. So no work is
 * ever left for more than two ticks.
 *
 * A real-time caller that polls can keep the background thread off their one CPU for ever. So polls
 * read the clock now and then, and make a tick themselves when one is overdue.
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
    /* Raised by each tick and lowered by the next poll: finding it raised, a tick steps in. */
    _Atomic unsigned tick_flags;
    unsigned polls_until_clock; /* never 0 between polls */
    /* Written under the lock; the background thread reads them without it. */
    _Atomic bool ticking, watching, work_pending, stopping;

    unsigned polls_per_clock;
    int64_t tick_overdue_at;

    unsigned watched_polls; /* since a caller last slept */
    unsigned polls_before_takeover;
    bool caller_polled; /* while the thread watched */
    unsigned urgent;    /* counts work that somebody needs who is not polling */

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

/* A caller has slept, which left the CPU to the background thread: no tick can be overdue. */
void progress_note_sleep(struct progress *progress);

/* The rare halves of a poll. The first is due when `polls_until_clock` has counted down to 0. */
void progress_check_clock(struct context *context);
void progress_handle_tick(struct context *context);

/*
 * Ends a caller's work while the thread watches. It counts for so many `polls`; unless the caller
 * takes over with that, the sources are armed again.
 */
void progress_poll_watched(struct context *context, size_t polls);

/* The thread was woken for work that could have waited for the program, which is polling. */
void progress_count_needless_wake(struct context *context);

/* Restores the rule at the top of this file. */
void progress_ensure(struct context *context);

/* The caller is about to sleep, in Weft or outside: the thread watches from now on. */
void progress_hand_over(struct context *context);

int background_start(struct context *context);

/* Releases the lock while it waits for the thread. */
void background_stop(struct context *context);
