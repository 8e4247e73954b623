/* SPDX-License-Identifier: BSD-3-Clause */
/* Polling and waiting: the caller does the context's work, then takes its events. */
#include "base/clock.h"
#include "base/error.h"
#include "core/queue.h"

/* One call of weft_wait(). */
struct wait {
    struct context *context;
    weft_queue *handle;
    int64_t timeout;
    int64_t deadline; /* 0 until needed: most waits end without reading the clock */
    struct spin spin;
    unsigned turns;
    bool watching; /* false once other threads have taken over the work */
};

enum { TURNS_PER_DEADLINE_CHECK = 16 };

static ALWAYS_INLINE bool do_work(struct context *context)
{
    if (UNLIKELY(LOAD_RELAXED(context->progress.attention)))
        progress_attend(context);
    bool worked = loop_poll(&context->loop);
    if (UNLIKELY(context->progress.watchers))
        progress_poll_watched(context);
    return worked;
}

/* A caller with a backlog takes it first: that lets it post receives before more messages come. */
static ALWAYS_INLINE bool has_backlog(const struct queue *queue, int max)
{
    return queue_length(queue) >= (uint64_t)max && max;
}

static ALWAYS_INLINE bool work_is_due(const struct queue *queue, int max)
{
    if (UNLIKELY(--queue->context->progress.polls_until_clock == 0))
        progress_check_clock(queue->context); /* which may raise `attention` */
    if (UNLIKELY(queue->context->progress.watchers))
        progress_count_backlog(queue->context, min_size(queue_length(queue), (size_t)max));
    return !has_backlog(queue, max) || UNLIKELY(LOAD_RELAXED(queue->context->progress.attention));
}

/* False if one of them closed the queue. */
static ALWAYS_INLINE bool run_handlers(struct context *context, weft_queue *handle)
{
    if (LIKELY(!context->for_handlers.head))
        return true;
    queue_run_handlers(context);
    return handle_cell(handle, HANDLE_QUEUE) != NULL;
}

static ALWAYS_INLINE int check_room(const weft_event *events, int max)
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
    if (work_is_due(queue, max))
        do_work(context);
    return take_and_leave(context, queue, queue->handle, events, max);
}

/* The same where only hot sources, from `first` on, may have work. */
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
    int status = check_room(events, max);
    if (status < 0)
        return status;
    struct queue *queue = handle_lock(handle, HANDLE_QUEUE);
    return queue ? poll_and_leave(queue, events, max) : handle_error(handle, HANDLE_QUEUE);
}

/* Whether a poll has nothing to see to but the hot sources and its queue. */
static ALWAYS_INLINE bool is_routine(const struct context *context)
{
    const struct progress *progress = &context->progress;
    return progress->polls_until_clock > 1 && !LOAD_RELAXED(progress->attention) &&
           !progress->watchers && !context->for_handlers.head && loop_has_only_hot(&context->loop);
}

/*
 * Most polls find nothing, and those make no call. The marks are read last, so that no other check
 * stands between a message's arrival and its event.
 */
int weft_poll(weft_queue *queue, weft_event *events, int max)
{
    struct thread_slot *slot = NULL;
    struct queue *self =
        LIKELY(events ? max >= 0 : !max) ? handle_lock_quickly(queue, HANDLE_QUEUE, &slot) : NULL;
    if (UNLIKELY(!self))
        return lock_and_poll(queue, events, max);
    struct context *context = self->context;
    if (UNLIKELY(!is_routine(context)))
        return poll_and_leave(self, events, max);
    context->progress.polls_until_clock--;
    struct list *first = loop_skip_quiet(&context->loop, context->loop.hot.next);
    if (first != &context->loop.hot || self->completions.head)
        return serve_and_leave(self, events, max, first);
    self->found_empty++;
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

enum { GO_ON = 1 };

/* Returns GO_ON, or the result of the wait. The queue may be closed meanwhile. */
static int rest(struct wait *wait, struct queue *queue)
{
    struct context *context = wait->context;
    uint64_t pushed = queue->pushed;
    bool interruptible = queue->interruptible;
    int64_t left = time_left(wait);
    if (!left)
        return 0;
    /* Settling can finish operations, which gives events or runs handlers. */
    if (wait->watching && !loop_settle(&context->loop))
        return GO_ON;
    if (queue->pushed != pushed || context->for_handlers.head)
        return GO_ON;
    if (!progress_sleep(context, queue, left, &wait->watching) && interruptible)
        return fail_with(WEFT_E_SIGNAL);
    return GO_ON;
}

static int pause_between_polls(struct wait *wait, struct queue *queue, bool worked)
{
    if (!wait->timeout)
        return 0;
    if (!wait->watching || !spin_goes_on(&wait->spin, &wait->context->progress.spin_policy, worked))
        return rest(wait, queue);
    return ++wait->turns % TURNS_PER_DEADLINE_CHECK || time_left(wait) ? GO_ON : 0;
}

/* One look for events under the lock: their number, an error, or 0 with `*go_on` set or not. */
static int wait_turn(struct wait *wait, struct queue *queue, weft_event *events, int max,
                     bool *go_on)
{
    struct context *context = wait->context;
    bool worked = wait->watching && work_is_due(queue, max) && do_work(context);
    if (!run_handlers(context, wait->handle))
        return handle_error(wait->handle, HANDLE_QUEUE);
    int count = queue_take(queue, events, max);
    if (count || queue->interrupted) {
        spin_paid_off(&wait->spin, &context->progress.spin_policy);
        queue->interrupted &= count > 0;
        return count ? count : fail_with(WEFT_E_INTERRUPTED);
    }
    int status = pause_between_polls(wait, queue, worked);
    *go_on = status == GO_ON;
    return *go_on ? 0 : status;
}

int weft_wait(weft_queue *queue, weft_event *events, int max, int64_t timeout_us)
{
    struct wait wait = { .handle = queue, .timeout = timeout_us, .watching = true };
    int result = check_room(events, max);
    for (bool go_on = result == 0; go_on;) {
        struct queue *self = handle_lock(queue, HANDLE_QUEUE);
        if (UNLIKELY(!self))
            return handle_error(queue, HANDLE_QUEUE);
        wait.context = self->context;
        go_on = false;
        if (UNLIKELY(context_is_nested(wait.context)))
            result = FAIL(WEFT_E_STATE, "weft_wait() cannot be used in a handler or under "
                                        "weft_lock(); use weft_poll()");
        else
            result = wait_turn(&wait, self, events, max, &go_on);
        context_leave(wait.context, 0);
    }
    return result;
}
