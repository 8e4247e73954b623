/* SPDX-License-Identifier: BSD-3-Clause */
/* Polling and waiting: the calling thread does the context's work, and then takes its events. */
#include "api/api.h"
#include "base/error.h"
#include "core/queue.h"

/* The state of one call of weft_wait(). */
struct wait {
    struct context *context;
    weft_queue *handle;
    int64_t timeout;
    int64_t deadline; /* 0 until needed: most waits end without reading the clock */
    struct spin spin;
    unsigned passes;
    enum { NO_PASS, AFTER_UNLOCK, AT_ONCE } next; /* when the next pass runs */
    bool is_standby; /* another thread polls constantly, so this one only sleeps */
};

enum {
    PASSES_PER_DEADLINE_CHECK = 16,
    MARK_POLLS_PER_PASS = 64, /* other threads wait this long for the lock */
    POLLS_PER_WAIT = 8, /* a wait that finds work counts as this many polls towards a takeover */
};

/*
 * A caller with a backlog of events reads no input, so it can post receives before more messages
 * come.
 */
static ALWAYS_INLINE bool has_backlog(const struct queue *queue, int max)
{
    return queue_length(queue) >= (uint64_t)max && max;
}

/*
 * do_work() while the background thread watches. A caller that is about to sleep skips epoll, since
 * its wait set will report the same work.
 */
static NOINLINE bool work_watched(struct queue *queue, int max, const struct wait *wait)
{
    struct context *context = queue->context;
    bool is_poll = !wait || !wait->timeout, worked = false;
    queue->caller_has_events = true;
    if ((is_poll || wait->spin.phase == SPIN_ON) && !has_backlog(queue, max)) {
        wakeup_poll_fds(queue);
        worked = loop_poll(&context->loop);
    } else {
        worked = loop_serve(&context->loop);
    }
    /*
     * Events count as polls too. Otherwise a caller whose queue is always full would never take
     * over.
     */
    size_t events = min_size(queue_length(queue), (size_t)max);
    size_t polls = is_poll ? 1 : worked || events ? POLLS_PER_WAIT : 0;
    progress_poll_watched(context, polls + events);
    queue->caller_has_events = false;
    if (queue_length(queue) > (uint64_t)max || (queue->interrupted && !wait))
        wakeup_notify(queue);
    return worked;
}

/* One poll of the loop. `wait` is null for weft_poll(). True if there was work. */
static ALWAYS_INLINE bool do_work(struct queue *queue, int max, const struct wait *wait)
{
    struct context *context = queue->context;
    if (UNLIKELY(--context->progress.polls_until_clock == 0))
        progress_check_clock(context); /* this may set `tick_flags` */
    bool has_tick = LOAD_RELAXED(context->progress.tick_flags);
    if (UNLIKELY(has_tick)) {
        progress_handle_tick(context);
        wakeup_poll_fds(queue);
    }
    if (LIKELY(!progress_is_watched(&context->progress)))
        return (has_tick || !has_backlog(queue, max)) && loop_poll(&context->loop);
    return work_watched(queue, max, wait);
}

/* False if a handler closed the queue. */
static ALWAYS_INLINE bool run_handlers(struct context *context, weft_queue *handle)
{
    if (LIKELY(!context->for_handlers.head))
        return true;
    queue_run_handlers(context);
    return handle_cell(handle, HANDLE_QUEUE) != NULL;
}

static ALWAYS_INLINE int check_event_array(const weft_event *events, int max)
{
    if (UNLIKELY(max < 0))
        return FAIL(WEFT_E_INVALID, "'max' is negative");
    return UNLIKELY(max && !events) ? FAIL_NULL("events") : 0;
}

static ALWAYS_INLINE int take_and_leave(struct context *context, struct queue *queue,
                                        weft_queue *handle, weft_event *events, int max)
{
    if (!run_handlers(context, handle))
        return context_leave(context, handle_error(handle, HANDLE_QUEUE));
    return context_leave(context, queue_take(queue, events, max));
}

static NOINLINE FLATTEN int poll_and_leave(struct queue *queue, weft_event *events, int max)
{
    struct context *context = queue->context;
    do_work(queue, max, NULL);
    return take_and_leave(context, queue, queue->handle, events, max);
}

/* poll_and_leave() for when only the hot sources from `first` on may have work. */
static NOINLINE FLATTEN int serve_and_leave(struct queue *queue, weft_event *events, int max,
                                            struct list *first)
{
    struct context *context = queue->context;
    if (!has_backlog(queue, max))
        loop_serve_hot(&context->loop, first);
    return take_and_leave(context, queue, queue->handle, events, max);
}

static NOINLINE int lock_and_poll(weft_queue *handle, weft_event *events, int max)
{
    int status = check_event_array(events, max);
    if (status < 0)
        return status;
    struct queue *queue = handle_lock(handle, HANDLE_QUEUE);
    return queue ? poll_and_leave(queue, events, max) : handle_error(handle, HANDLE_QUEUE);
}

/* Whether a poll need only check the hot sources and its queue. */
static ALWAYS_INLINE bool can_poll_fast(const struct context *context)
{
    const struct progress *progress = &context->progress;
    return progress->polls_until_clock > 1 && !LOAD_RELAXED(progress->tick_flags) &&
           !progress_is_watched(progress) && !context->for_handlers.head &&
           loop_has_only_hot(&context->loop);
}

/*
 * Most polls find nothing, and return without a call. The rings' marks are read last, so that no
 * other check stands between a message's arrival and its event.
 */
int weft_poll(weft_queue *queue, weft_event *events, int max)
{
    struct thread_slot *slot = NULL;
    struct queue *self =
        LIKELY(events ? max >= 0 : !max) ? handle_lock_fast(queue, HANDLE_QUEUE, &slot) : NULL;
    if (UNLIKELY(!self))
        return lock_and_poll(queue, events, max);
    struct context *context = self->context;
    if (UNLIKELY(!can_poll_fast(context)))
        return poll_and_leave(self, events, max);
    context->progress.polls_until_clock--;
    struct list *first = loop_skip_quiet(&context->loop, context->loop.hot.next);
    if (first != &context->loop.hot || self->completions.head)
        return serve_and_leave(self, events, max, first);
    self->empty_polls++;
    loop_note_idle(&context->loop);
    lock_release_slot(slot);
    return 0;
}

/* Negative if there is no limit. */
static int64_t time_left(struct wait *wait)
{
    if (wait->timeout <= 0)
        return wait->timeout;
    if (!wait->deadline)
        wait->deadline = clock_after(wait->timeout);
    int64_t left = wait->deadline - clock_now();
    return left > 0 ? left : 0;
}

/* Hands the work to the background thread, and sleeps. The queue may be closed meanwhile. */
static int sleep_in_wait(struct wait *wait, struct queue *queue, enum waiter waiter)
{
    struct context *context = wait->context;
    uint64_t pushed = queue->pushed;
    bool interruptible = queue->interruptible;
    int64_t left = time_left(wait);
    wait->next = left ? AFTER_UNLOCK : NO_PASS;
    if (!left)
        return 0;
    if (!wait->is_standby) {
        /* Arming serves the sources, which can give events or make handlers due. */
        if (!loop_arm_all(&context->loop) || queue->pushed != pushed ||
            context->for_handlers.head || queue->interrupted)
            return 0;
        progress_hand_over(context);
    }
    if (!wakeup_sleep(queue, waiter, left) && interruptible)
        return fail_with(WEFT_E_SIGNAL);
    if (!handle_is_open(wait->handle))
        return 0;
    wait->is_standby = !progress_is_watched(&context->progress);
    wait->next = AT_ONCE; /* unlocking with a hot source would start the ticks */
    return 0;
}

static int pause_between_polls(struct wait *wait, struct queue *queue, int max, bool worked)
{
    if (!wait->timeout)
        return 0;
    struct progress *progress = &wait->context->progress;
    if (wait->is_standby ||
        !spin_goes_on(&wait->spin, &progress->spin_policy, worked, !progress_is_watched(progress)))
        return sleep_in_wait(wait, queue, max ? WAITER_EVENTS : WAITER_NO_EVENTS);
    if (++wait->passes % PASSES_PER_DEADLINE_CHECK || time_left(wait))
        wait->next = AFTER_UNLOCK;
    return 0;
}

/*
 * The fast path of do_work(). A tight loop on the rings' marks sees a message sooner than new
 * passes.
 */
static ALWAYS_INLINE bool await_marks(struct context *context)
{
    struct loop *loop = &context->loop;
    context->progress.polls_until_clock--;
    for (unsigned poll = 0; poll < MARK_POLLS_PER_PASS; poll++) {
        struct list *first = loop_skip_quiet(loop, loop->hot.next);
        if (first != &loop->hot)
            return loop_serve_hot(loop, first);
        loop_note_idle(loop);
    }
    return false;
}

/* One check for events, under the lock. Its result is the call's, unless it sets `next`. */
static int wait_pass(struct wait *wait, struct queue *queue, weft_event *events, int max)
{
    struct context *context = wait->context;
    wait->next = NO_PASS;
    wait->is_standby &= !progress_is_watched(&context->progress);
    bool may_spin = wait->timeout && !queue_length(queue) && can_poll_fast(context);
    bool worked =
        !wait->is_standby && (may_spin ? await_marks(context) : do_work(queue, max, wait));
    if (!run_handlers(context, wait->handle))
        return handle_error(wait->handle, HANDLE_QUEUE);
    int count = queue_take(queue, events, max);
    if (!count && !queue->interrupted)
        return pause_between_polls(wait, queue, max, worked);
    spin_paid_off(&wait->spin, &context->progress.spin_policy);
    queue->interrupted &= count > 0;
    if (UNLIKELY(queue->sleepers))
        wakeup_notify(queue); /* a wake-up reaches one sleeper, so pass on what is left */
    return count ? count : fail_with(WEFT_E_INTERRUPTED);
}

int weft_wait(weft_queue *queue, weft_event *events, int max, int64_t timeout_us)
{
    struct wait wait = { .handle = queue, .timeout = timeout_us, .next = AFTER_UNLOCK };
    int result = check_event_array(events, max);
    while (result == 0 && wait.next != NO_PASS) {
        struct queue *self = handle_lock(queue, HANDLE_QUEUE);
        if (UNLIKELY(!self))
            return handle_error(queue, HANDLE_QUEUE);
        wait.context = self->context;
        if (UNLIKELY(context_is_nested(wait.context)))
            return context_leave(wait.context,
                                 FAIL(WEFT_E_STATE, "weft_wait() cannot be used in a handler or "
                                                    "under weft_lock(); use weft_poll()"));
        do
            result = wait_pass(&wait, self, events, max);
        while (wait.next == AT_ONCE);
        context_leave(wait.context, 0);
    }
    return result;
}
