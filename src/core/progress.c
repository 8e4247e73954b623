/* SPDX-License-Identifier: BSD-3-Clause */
/* Spinning, sleeping, and passing the watch between threads. */
#include "core/progress.h"

#include <sched.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/fd.h"
#include "core/context.h"
#include "core/queue.h"

enum {
    SPIN_US = 50, /* a few round trips over loopback TCP */
    TURNS_PER_CLOCK = 16,
    MAX_SPIN_PENALTY = 127,
    POLLS_PER_SLEEP = 64, /* a caller that sleeps here needs no other watcher either */
    POLLS_PER_WAKE = MIN_PATIENCE / 2,
    SETTLE_TRIES = 3,
    MAX_POLLS_PER_CLOCK = 64,
    TICKS_UNTIL_OVERDUE = 4,
    JOB_TURN_US = 200,
};

/* A thread in progress_sleep(). Kept for the next one, with its descriptor. */
struct sleeper {
    struct list node;
    struct queue *queue; /* null once woken */
    int flag_fd;
    bool watching;
};

/* ---- Spinning ---- */

static bool spin_has_run_out(struct spin *spin)
{
    if (++spin->turns % TURNS_PER_CLOCK)
        return false;
    int64_t now = clock_now();
    if (!spin->until)
        spin->until = now + SPIN_US;
    return now > spin->until;
}

bool spin_goes_on(struct spin *spin, struct spin_policy *policy, bool worked)
{
    if (worked) {
        spin_paid_off(spin, policy);
        *spin = (struct spin){ 0 };
        return true;
    }
    if (spin->phase == SPIN_UNTRIED) {
        spin->phase = policy->skip ? SPIN_OVER : SPIN_ON;
        policy->skip -= policy->skip > 0;
    } else if (spin->phase == SPIN_ON && spin_has_run_out(spin)) {
        spin->phase = SPIN_OVER;
        policy->skip = policy->penalty;
        policy->penalty = (2 * policy->penalty + 1) & MAX_SPIN_PENALTY;
    }
    return spin->phase == SPIN_ON;
}

void spin_paid_off(const struct spin *spin, struct spin_policy *policy)
{
    if (spin->phase == SPIN_ON)
        policy->penalty = 0;
}

/* ---- Watchers ---- */

static void dismiss_watchers(struct progress *progress)
{
    LIST_FOR_EACH (node, &progress->sleepers) {
        struct sleeper *sleeper = CONTAINER_OF(node, struct sleeper, node);
        if (sleeper->watching)
            fd_raise(sleeper->flag_fd);
        sleeper->watching = false;
    }
    progress->watchers = 0;
    progress->watched_polls = 0;
    STORE_RELAXED(progress->background_watches, false);
    STORE_RELAXED(progress->ticking, true);
    fd_raise(progress->kick_fd);
}

/* False if that was one poll too many, and the watchers are gone. */
static bool count_watched_polls(struct progress *progress, unsigned polls)
{
    progress->caller_polled = true;
    progress->watched_polls += polls;
    if (progress->watched_polls <= progress->patience)
        return true;
    dismiss_watchers(progress);
    return false;
}

void progress_count_needless_wake(struct context *context)
{
    count_watched_polls(&context->progress, POLLS_PER_WAKE);
    context->progress.caller_polled = false;
}

static bool try_to_settle(struct loop *loop)
{
    for (int tries = 0; tries < SETTLE_TRIES && !loop_is_cold(loop); tries++)
        loop_settle(loop);
    return loop_is_cold(loop);
}

NOINLINE void progress_poll_watched(struct context *context)
{
    /* This poll may have used up a bell that was meant for a watcher. */
    if (count_watched_polls(&context->progress, 1))
        try_to_settle(&context->loop);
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
    /* A caller that takes milliseconds between its polls must not have to wait for many. */
    progress->polls_per_clock =
        overdue ? 1
                : (unsigned)min_size(2 * (size_t)progress->polls_per_clock, MAX_POLLS_PER_CLOCK);
    progress->polls_until_clock = progress->polls_per_clock;
    if (!overdue)
        return;
    /* Jobs inherit the caller's CPU and priority, so they may run only while it sleeps. */
    if (jobs_are_running(&context->jobs) && caller_is_real_time())
        sleep_on(-1, context->jobs.done.fd, JOB_TURN_US);
    STORE_RELAXED(progress->attention, ATTENTION_TICK | ATTENTION_LOOK);
}

NOINLINE void progress_count_backlog(struct context *context, size_t events)
{
    if (events)
        count_watched_polls(&context->progress, (unsigned)min_size(events, MIN_PATIENCE));
}

NOINLINE void progress_attend(struct context *context)
{
    context->progress.tick_overdue_at = clock_after(TICKS_UNTIL_OVERDUE * TICK);
    if (atomic_exchange_explicit(&context->progress.attention, 0, memory_order_relaxed) &
        ATTENTION_LOOK)
        loop_look(&context->loop);
    loop_age(&context->loop);
}

void progress_ensure(struct context *context)
{
    struct progress *progress = &context->progress;
    if (LOAD_RELAXED(progress->ticking) || (progress->watchers && context_is_quiet(context)))
        return;
    STORE_RELAXED(progress->attention, ATTENTION_TICK); /* so that the first tick steps in */
    STORE_RELAXED(progress->ticking, true);
    fd_raise(progress->kick_fd);
}

void progress_hand_over(struct context *context)
{
    struct progress *progress = &context->progress;
    bool settled = try_to_settle(&context->loop);
    progress->watched_polls = 0;
    if (settled && progress->watchers)
        return;
    if (!progress->watchers) {
        progress->watchers = 1;
        STORE_RELAXED(progress->background_watches, true);
    }
    STORE_RELAXED(progress->summoned, !settled);
    fd_raise(progress->kick_fd);
}

/* ---- Sleepers ---- */

static struct sleeper *take_sleeper(struct progress *progress)
{
    struct list *spare = list_pop(&progress->spare_sleepers);
    if (spare)
        return CONTAINER_OF(spare, struct sleeper, node);
    struct sleeper *sleeper = malloc(sizeof *sleeper);
    if (!sleeper)
        return NULL;
    sleeper->flag_fd = fd_open_flag();
    if (sleeper->flag_fd >= 0)
        return sleeper;
    free(sleeper);
    return NULL;
}

static void lie_down(struct context *context, struct sleeper *sleeper, struct queue *queue,
                     bool watching)
{
    struct progress *progress = &context->progress;
    if (watching && progress->watchers)
        count_watched_polls(progress, POLLS_PER_SLEEP);
    sleeper->queue = queue;
    sleeper->watching = watching;
    queue->sleepers++;
    progress->watchers += watching;
    list_append(&progress->sleepers, &sleeper->node);
    progress_ensure(context);
}

static void get_up(struct progress *progress, struct sleeper *sleeper)
{
    if (sleeper->queue)
        sleeper->queue->sleepers--;
    progress->watchers -= sleeper->watching;
    list_remove(&sleeper->node);
}

bool progress_sleep(struct context *context, struct queue *queue, int64_t timeout, bool *watching)
{
    struct progress *progress = &context->progress;
    /* Out of descriptors or memory, nobody can wake this thread, so it naps instead. */
    struct sleeper napper = { .flag_fd = -1 };
    struct sleeper *sleeper = take_sleeper(progress);
    if (!sleeper) {
        sleeper = &napper;
        timeout = timeout < 0 || timeout > MILLISECOND ? MILLISECOND : timeout;
    }
    lie_down(context, sleeper, queue, *watching);
    int loop_fd = *watching ? context->loop.epoll_fd : -1;
    lock_release(context->lock);

    enum wake_cause cause = sleep_on(sleeper->flag_fd, loop_fd, timeout);

    lock_acquire(context->lock); /* closing the context waits for its sleepers */
    *watching = sleeper->watching;
    get_up(progress, sleeper);
    progress->polls_until_clock = MAX_POLLS_PER_CLOCK; /* the sleep has left the CPU to others */
    if (sleeper != &napper)
        list_append(&progress->spare_sleepers, &sleeper->node);
    if (cause == WOKEN_BY_LOOP && *watching)
        loop_look(&context->loop);
    return cause != WOKEN_BY_SIGNAL;
}

void progress_wake(struct context *context, struct queue *queue)
{
    LIST_FOR_EACH (node, &context->progress.sleepers) {
        struct sleeper *sleeper = CONTAINER_OF(node, struct sleeper, node);
        if (sleeper->queue == queue) {
            sleeper->queue = NULL;
            fd_raise(sleeper->flag_fd);
            context->progress.urgent++;
        }
    }
    queue->sleepers = 0;
}

/* ---- Life cycle ---- */

void progress_init(struct progress *progress)
{
    progress->patience = MIN_PATIENCE;
    progress->polls_until_clock = progress->polls_per_clock = MAX_POLLS_PER_CLOCK;
    progress->kick_fd = -1;
    sem_init(&progress->started, 0, 0);
    list_init(&progress->sleepers);
    list_init(&progress->spare_sleepers);
}

void progress_destroy(struct progress *progress)
{
    LIST_FOR_EACH (node, &progress->spare_sleepers) {
        struct sleeper *sleeper = CONTAINER_OF(node, struct sleeper, node);
        fd_close(&sleeper->flag_fd);
        free(sleeper);
    }
    fd_close(&progress->kick_fd);
    sem_destroy(&progress->started);
}
