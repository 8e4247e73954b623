/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Sleeping on a queue, and waking its sleepers. Each way of waiting has a wait set
 * (base/wait_set.h). Each wake-up that this file relays counts towards moving its source into that
 * set.
 */
#include "core/wakeup.h"

#include "base/error.h"
#include "core/queue.h"

static bool is_in_use(const struct queue *queue, enum waiter waiter)
{
    const struct wait_set *set = queue->sets[waiter];
    return waiter == WAITER_EVENT_LOOP ? queue->armed : set && set->sleepers;
}

static int open_set(struct queue *queue, enum waiter waiter)
{
    struct wait_set **set = &queue->sets[waiter];
    return *set ? 0 : wait_set_open(&queue->context->loop, waiter == WAITER_EVENT_LOOP, set);
}

/* The program is about to wait as `waiter`, so messages must no longer wake only another set. */
static void evict_other_sets(struct queue *queue, enum waiter waiter)
{
    for (enum waiter other = 0; other < WAITER_KINDS; other++)
        if (other != waiter && queue->sets[other] && queue->sets[other]->exclusive_watches)
            wait_set_evict_all(queue->sets[other]);
}

/* ---- Waking ---- */

/*
 * Whether a plain message of `source` may stay in its pipe until the program polls the queue. A
 * program that spins on a receive's buffer never polls, so the background thread must deliver for
 * it. That is ruled out if a pool lends the buffers or places late, or if the program waits for the
 * queue's descriptor.
 */
static bool can_keep_messages(const struct queue *queue, enum waiter waiter,
                              const struct source *source)
{
    for (enum waiter other = 0; other < WAITER_KINDS; other++)
        if (other != waiter && is_in_use(queue, other))
            return false;
    return source->sole_queue == queue && (source->hides_buffers || waiter == WAITER_EVENT_LOOP);
}

static void wake_waiter(struct queue *queue, enum waiter waiter)
{
    struct context *context = queue->context;
    struct wait_set *set = queue->sets[waiter];
    struct source *cause = context->loop.serving;
    bool is_new = !set->signalled || set->is_polled;
    wait_set_signal(set);
    context->progress.urgent++;
    if (is_new && cause && progress_is_watched(&context->progress))
        wait_set_note_relay(set, cause, can_keep_messages(queue, waiter, cause));
}

void wakeup_notify(struct queue *queue)
{
    if (queue->caller_has_events)
        return;
    if (queue->armed && queue_length(queue)) {
        queue->armed = false;
        wake_waiter(queue, WAITER_EVENT_LOOP);
    }
    if (is_in_use(queue, WAITER_EVENTS) && (queue_length(queue) || queue->interrupted))
        wake_waiter(queue, WAITER_EVENTS);
    if (is_in_use(queue, WAITER_NO_EVENTS) && queue->interrupted)
        wake_waiter(queue, WAITER_NO_EVENTS);
}

NOINLINE void queue_push_and_notify(struct queue *queue, struct completion *completion)
{
    if (queue->has_handler) {
        completion->queue = queue;
        queue->context->progress.urgent++;
        fifo_push(&queue->context->for_handlers, &completion->node);
        return;
    }
    fifo_push(&queue->completions, &completion->node);
    queue->pushed++;
    wakeup_notify(queue);
}

void wakeup_poll_fds(struct queue *queue)
{
    for (enum waiter waiter = 0; waiter < WAITER_KINDS; waiter++)
        if (queue->sets[waiter])
            wait_set_poll_fds(queue->sets[waiter]);
}

void wakeup_end_waits(struct queue *queue)
{
    wait_set_close(queue->sets[WAITER_EVENTS]);
    wait_set_close(queue->sets[WAITER_NO_EVENTS]);
}

/* ---- Threads ---- */

/*
 * Without descriptors or memory for a wait set, nobody can wake this thread. It sleeps for a tick.
 */
static bool sleep_without_set(struct lock *lock, int64_t timeout)
{
    lock_release(lock);
    enum wake_cause cause = sleep_on(-1, -1, timeout < 0 || timeout > TICK ? TICK : timeout);
    lock_acquire(lock);
    return cause != WOKEN_BY_SIGNAL;
}

bool wakeup_sleep(struct queue *queue, enum waiter waiter, int64_t timeout)
{
    struct context *context = queue->context;
    const weft_queue *handle = queue->handle;
    int status = open_set(queue, waiter);
    evict_other_sets(queue, waiter);
    progress_ensure(context);
    queue->sleepers++;
    context->progress.sleepers++; /* weft_close() waits for this to reach 0 */
    bool undisturbed = status < 0 ? sleep_without_set(context->lock, timeout)
                                  : wait_set_sleep(queue->sets[waiter], context->lock, timeout,
                                                   queue->interruptible);
    context->progress.sleepers--;
    progress_note_sleep(&context->progress);
    if (handle_is_open(handle))
        queue->sleepers--;
    return undisturbed;
}

/* ---- The descriptor ---- */

int wakeup_open_fd(struct queue *queue)
{
    int status = open_set(queue, WAITER_EVENT_LOOP);
    return status < 0 ? status : queue->sets[WAITER_EVENT_LOOP]->epoll_fd;
}

void wakeup_arm(struct queue *queue)
{
    struct wait_set *set = queue->sets[WAITER_EVENT_LOOP];
    if (set)
        wait_set_poll_fds(set); /* a doorbell that is not consumed now would give no further edge */
    progress_hand_over(queue->context);
    if (!set)
        return;
    evict_other_sets(queue, WAITER_EVENT_LOOP);
    queue->armed = true;
    if (queue_length(queue))
        wakeup_notify(queue);
    else
        wait_set_clear(set);
}
