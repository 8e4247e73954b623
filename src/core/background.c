/* SPDX-License-Identifier: BSD-3-Clause */
/* The background thread, which does the context's work when no caller does. See progress.h. */
#include <errno.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/fd.h"
#include "core/context.h"
#include "core/queue.h"

enum {
    BRIEF_POLLING_TICKS = 4,
    STEADY_POLLING_TICKS = 16,
    TAKEOVER_GROWTH = 4,
    MAX_POLLS_BEFORE_TAKEOVER = MIN_POLLS_BEFORE_TAKEOVER << 10,
    TURNS_PER_CLOCK = 64,
};

struct background {
    struct context *context;
    unsigned polled_ticks; /* ticks at which callers had polled, since the thread last worked */
    struct spin_policy spin_policy;
};

/*
 * True if nobody has polled since the previous tick. It takes no lock, so the bias is not revoked.
 */
static bool make_tick(struct background *self)
{
    struct context *context = self->context;
    unsigned tick_flags = TICK_PENDING;
    if (sleep_on(-1, context->loop.epoll_fd, 0) == WOKEN_BY_LOOP)
        tick_flags |= TICK_POLL_FDS;
    if (atomic_exchange_explicit(&context->progress.tick_flags, tick_flags, memory_order_relaxed))
        return true;
    self->polled_ticks++;
    return false;
}

/* Sleeps until this thread must do the context's work. False if it must exit. */
static bool await_work(struct background *self)
{
    struct progress *progress = &self->context->progress;
    while (!LOAD_RELAXED(progress->stopping)) {
        if (atomic_exchange_explicit(&progress->work_pending, false, memory_order_relaxed))
            return true;
        int loop_fd = progress_is_watched(progress) ? self->context->loop.epoll_fd : -1;
        int64_t timeout = LOAD_RELAXED(progress->ticking) ? TICK : WEFT_FOREVER;
        enum wake_cause cause = sleep_on(progress->kick_fd, loop_fd, timeout);
        if (cause == WOKEN_BY_LOOP && progress_is_watched(progress))
            return true;
        if (cause == WOKEN_BY_TIME && LOAD_RELAXED(progress->ticking) && make_tick(self))
            return true;
    }
    return false;
}

/*
 * A program that polls briefly and then spins on its memory stalls its peers for two ticks each
 * time that it takes over. Each such stall raises the number of polls that a takeover needs. Steady
 * polling lowers it again.
 */
static void adjust_takeover(struct background *self, bool somebody_stalled)
{
    unsigned *polls = &self->context->progress.polls_before_takeover;
    if (self->polled_ticks >= STEADY_POLLING_TICKS)
        *polls = (unsigned)max_size(*polls / TAKEOVER_GROWTH, MIN_POLLS_BEFORE_TAKEOVER);
    else if (somebody_stalled && self->polled_ticks <= BRIEF_POLLING_TICKS &&
             *polls < MAX_POLLS_BEFORE_TAKEOVER)
        *polls *= TAKEOVER_GROWTH;
    self->polled_ticks = 0;
}

static bool callers_are_back(const struct progress *progress)
{
    return progress->caller_polled || !progress_is_watched(progress) ||
           LOAD_RELAXED(progress->stopping);
}

/* No ticks come while this thread works, so it must check timers and hang-ups itself. */
static void poll_fds_if_due(struct loop *loop, int64_t *due)
{
    int64_t now = clock_now();
    if (now < *due)
        return;
    *due = now + TICK;
    loop_poll_fds(loop);
}

/*
 * Runs the loop until it is cold, or until callers take over. The thread spins only for peers that
 * access remote memory, and only while the program makes no calls: a program that does may need
 * this core.
 */
static void run_loop(struct background *self)
{
    struct context *context = self->context;
    uint64_t accesses = context->regions.accesses;
    struct spin spin = { 0 };
    int64_t poll_fds_at = 0;
    bool program_is_passive = lock_is_uncontended(context->lock);
    context->progress.caller_polled = false;
    for (unsigned turn = 0; !turn || !callers_are_back(&context->progress); turn++) {
        if (turn % TURNS_PER_CLOCK == 0)
            poll_fds_if_due(&context->loop, &poll_fds_at);
        bool worked = loop_poll(&context->loop);
        bool again = program_is_passive && accesses != context->regions.accesses
                         ? spin_goes_on(&spin, &self->spin_policy, worked, false)
                         : worked;
        if (!again)
            loop_arm_all(&context->loop);
        queue_run_handlers(context);
        if (!again && context_is_idle(context))
            return;
        lock_release(context->lock);
        cpu_relax();
        lock_acquire(context->lock);
    }
}

static void do_background_work(struct background *self)
{
    struct context *context = self->context;
    struct progress *progress = &context->progress;
    lock_acquire(context->lock);
    bool unwatched = !progress_is_watched(progress);
    bool program_polls = !unwatched && progress->caller_polled;
    uint64_t urgent = progress->urgent + context->regions.accesses;
    STORE_RELAXED(progress->watching, true);
    run_loop(self);
    loop_forget_source(&context->loop);
    bool was_needed = urgent != progress->urgent + context->regions.accesses;
    adjust_takeover(self, unwatched && was_needed);
    if (program_polls && !was_needed && progress_is_watched(progress))
        progress_count_needless_wake(context);
    STORE_RELAXED(progress->ticking, !progress_is_watched(progress) || !context_is_idle(context));
    lock_release(context->lock);
}

/*
 * Since Linux 6.12, a waking thread preempts a thread with a longer time slice. Without that, a
 * write to a program that spins on its memory waits milliseconds for the scheduler. The call is
 * skipped under any seccomp filter, since some kill the process for it.
 */
static void ask_for_short_slices(void)
{
    enum { SHORTEST_SLICE_NS = 100000 };
    struct { /* the kernel's struct sched_attr, whose header clashes with libc's */
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } attributes = { 0 };
    if (prctl(PR_GET_SECCOMP) != 0 ||
        syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) < 0 ||
        attributes.policy != SCHED_OTHER)
        return;
    attributes.runtime = SHORTEST_SLICE_NS;
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

static void *background_main(void *context)
{
    struct background self = { .context = context };
    ask_for_short_slices();
    sem_post(&self.context->progress.started);
    while (await_work(&self))
        do_background_work(&self);
    return NULL;
}

int background_start(struct context *context)
{
    struct progress *progress = &context->progress;
    progress->kick_fd = fd_open_event();
    if (progress->kick_fd < 0)
        return fail_errno("create an eventfd");
    STORE_RELAXED(progress->watching, true);
    int status = thread_start(&progress->thread, "weft", background_main, context);
    /* Wait for ask_for_short_slices(): the program may install a seccomp filter next. */
    while (status == 0 && sem_wait(&progress->started) < 0 && errno == EINTR)
        continue;
    return status;
}

void background_stop(struct context *context)
{
    struct progress *progress = &context->progress;
    STORE_RELAXED(progress->stopping, true);
    fd_signal(progress->kick_fd);
    lock_release(context->lock);
    pthread_join(progress->thread, NULL);
    lock_acquire(context->lock);
}
