/* SPDX-License-Identifier: BSD-3-Clause */
/* Queues of events. */
#pragma once

#include "core/context.h"
#include "core/wakeup.h"

struct queue {
    struct context *context;
    struct fifo completions;
    uint64_t pushed, taken;
    /*
     * Completions up to this count are checked one by one as they are taken: each may name
     * something that has been closed, or own memory. The lazy check keeps closing O(1). With
     * `retain`, all are checked.
     */
    uint64_t check_until;
    uint64_t empty_polls; /* how often a call has looked for events in vain */

    /* While any of these three is set, a push has more to do. */
    unsigned sleepers;
    uint16_t armed, has_handler;

    void (*handler)(const weft_event *event, void *user);
    void *handler_user;
    void (*retain)(void *user);
    bool
        caller_has_events; /* the caller that is at work will take its events, so nobody is woken */
    bool interrupted, interruptible;
    bool asked_for_shutdown;
    struct wait_set *sets[WAITER_KINDS]; /* each made on first use */

    size_t users;
    weft_queue *handle;
    struct list member;
};

/* Frees completions without giving their events. A pool gets its receives back. */
void queue_discard_all(struct context *context, struct fifo *completions);

void queue_push_and_notify(struct queue *queue, struct completion *completion);
void queue_dispatch(struct context *context);
int queue_take_checked(struct queue *queue, weft_event *events, int max);

static inline uint64_t queue_length(const struct queue *queue)
{
    return queue->pushed - queue->taken;
}

/* Whether the program is waiting for events here, so that one would reach it at once. */
static inline bool queue_is_awaited(const struct queue *queue)
{
    return queue->sleepers || queue->armed || queue->has_handler;
}

/* Has the completions that it now holds checked as they are taken. */
static inline void queue_require_checks(struct queue *queue)
{
    if (queue->check_until < queue->pushed)
        queue->check_until = queue->pushed;
}

/*
 * For the record of an operation that has not spilled; anything else needs queue_require_checks()
 * afterwards. Runs no handler, so a transport can call it in the middle of anything.
 */
static ALWAYS_INLINE void queue_push(struct queue *queue, struct completion *completion)
{
    if (UNLIKELY(queue_is_awaited(queue))) {
        queue_push_and_notify(queue, completion);
        return;
    }
    fifo_push(&queue->completions, &completion->node);
    queue->pushed++;
}

/* The records are linked already, so they go back to the cache as one chain. */
static ALWAYS_INLINE int queue_take(struct queue *queue, weft_event *events, int max)
{
    struct op_cache *cache = &queue->context->ops;
    struct fifo_node *first = queue->completions.head;
    if (!first) {
        queue->empty_polls++;
        return 0;
    }
    if (UNLIKELY(queue->taken < queue->check_until || cache->count >= MAX_SPARE_OPS || !max))
        return queue_take_checked(queue, events, max);
    struct fifo_node *last = NULL, *next = first;
    size_t count = 0;
    do {
        last = next;
        next = last->next;
        *events++ = op_of(last)->completion.event;
    } while (++count != (size_t)max && next);
    queue->completions.head = next;
    queue->taken += count;
    op_cache_give(cache, first, last, count);
    return (int)count;
}

/* Call it only where any object may be closed. */
static inline void queue_run_handlers(struct context *context)
{
    if (context->for_handlers.head && !context->in_handler)
        queue_dispatch(context);
}
