/* SPDX-License-Identifier: BSD-3-Clause */
/* Passing a context's work between its callers and the background thread. */
#include "core/progress.h"

#include <sched.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/wait_set.h"
#include "core/context.h"

enum {
    POLLS_PER_WAKE = MIN_POLLS_BEFORE_TAKEOVER / 2,
    ARM_TRIES = 3,
    MAX_POLLS_PER_CLOCK = 64,
    TICKS_UNTIL_OVERDUE = 4,
    JOB_TURN_US = 200,
};

/* ---- Watching ---- */

static void start_ticking(struct progress *progress)
{
    STORE_RELAXED(progress->ticking, true);
    fd_signal(progress->kick_fd);
}

/* Adds `polls` to the count. True if that makes the callers take over the work. */
static bool count_watched_polls(struct context *context, size_t polls)
{
    struct progress *progress = &context->progress;
    progress->watched_polls += (unsigned)min_size(polls, MIN_POLLS_BEFORE_TAKEOVER);
    if (progress->watched_polls <= progress->polls_before_takeover)
        return false;
    progress->watched_polls = 0;
    wait_sets_evict_occupied(&context->loop);
    STORE_RELAXED(progress->watching, false);
    start_ticking(progress);
    return true;
}

static void try_to_arm_all(struct loop *loop)
{
    for (int tries = 0; tries < ARM_TRIES && !loop_is_cold(loop); tries++)
        loop_arm_all(loop);
}

void progress_poll_watched(struct context *context, size_t polls)
{
    context->progress.caller_polled = true;
    if (!count_watched_polls(context, polls))
        try_to_arm_all(&context->loop);
}

void progress_count_needless_wake(struct context *context)
{
    context->progress.caller_polled = false;
    count_watched_polls(context, POLLS_PER_WAKE);
}

void progress_ensure(struct context *context)
{
    struct progress *progress = &context->progress;
    if (LOAD_RELAXED(progress->ticking) ||
        (progress_is_watched(progress) && context_is_idle(context)))
        return;
    STORE_RELAXED(progress->tick_flags, TICK_PENDING); /* the first tick then finds no poll */
    start_ticking(progress);
}

void progress_hand_over(struct context *context)
{
    struct progress *progress = &context->progress;
    try_to_arm_all(&context->loop);
    bool is_cold = loop_is_cold(&context->loop), was_watched = progress_is_watched(progress);
    progress->watched_polls = 0;
    progress->caller_polled = false;
    loop_forget_source(&context->loop);
    STORE_RELAXED(progress->watching, true);
    if (is_cold)
        STORE_RELAXED(progress->ticking, false);
    else
        STORE_RELAXED(progress->work_pending, true);
    if (!is_cold || !was_watched)
        fd_signal(progress->kick_fd);
}

/* ---- Ticking ---- */

void progress_note_sleep(struct progress *progress)
{
    progress->polls_until_clock = MAX_POLLS_PER_CLOCK;
}

static bool caller_is_real_time(void)
{
    struct sched_param parameters;
    return sched_getparam(0, &parameters) == 0 && parameters.sched_priority > 0;
}

NOINLINE void progress_check_clock(struct context *context)
{
    struct progress *progress = &context->progress;
    bool overdue = clock_now() >= progress->tick_overdue_at;
    /* A caller that polls only every few milliseconds reads the clock at each poll. */
    progress->polls_per_clock =
        overdue ? 1
                : (unsigned)min_size(2 * (size_t)progress->polls_per_clock, MAX_POLLS_PER_CLOCK);
    progress->polls_until_clock = progress->polls_per_clock;
    if (!overdue)
        return;
    if (progress_is_watched(progress))
        wait_sets_evict_occupied(&context->loop); /* a wake-up may have gone to a starved sleeper */
    /* Jobs inherit a real-time caller's CPU and priority, so they run only while it sleeps. */
    if (jobs_are_running(&context->jobs) && caller_is_real_time())
        sleep_on(-1, context->jobs.done.fd, JOB_TURN_US);
    STORE_RELAXED(progress->tick_flags, TICK_PENDING | TICK_POLL_FDS);
}

NOINLINE void progress_handle_tick(struct context *context)
{
    context->progress.tick_overdue_at = clock_after(TICKS_UNTIL_OVERDUE * TICK);
    if (atomic_exchange_explicit(&context->progress.tick_flags, 0, memory_order_relaxed) &
        TICK_POLL_FDS)
        loop_poll_fds(&context->loop);
    loop_age(&context->loop);
}

/* ---- Life cycle ---- */

void progress_init(struct progress *progress)
{
    progress->polls_before_takeover = MIN_POLLS_BEFORE_TAKEOVER;
    progress->polls_until_clock = progress->polls_per_clock = MAX_POLLS_PER_CLOCK;
    progress->kick_fd = -1;
    sem_init(&progress->started, 0, 0);
}

void progress_destroy(struct progress *progress)
{
    fd_close(&progress->kick_fd);
    sem_destroy(&progress->started);
}
