/* SPDX-License-Identifier: BSD-3-Clause */
/* Completion queues. */
#pragma once

#include "core/context.h"
#include "core/wakeup.h"

/*
 * A completion queue: a linked list, which cannot overflow. It outlives the connections and
 * listeners that use it, which `users` counts. The context's lock guards it. Sleepers release the
 * lock, so they check the queue's handle when they wake.
 */
struct queue {
    struct context *context;
    struct fifo completions;
    uint64_t pushed, taken;
    /*
     * While `taken` is below this, each completion is checked as it is taken: its connection may be
     * closed, or it may own memory. Checking lazily keeps weft_conn_close() O(1). With `retain`,
     * this is UINT64_MAX.
     */
    uint64_t check_until;
    uint64_t empty_polls; /* polls and waits that found the queue empty */

    /* A push takes the slow path while any of the next three fields is set. */
    unsigned sleepers;
    uint16_t armed, has_handler;

    void (*handler)(const weft_event *event, void *user);
    void *handler_user;
    void (*retain)(void *user);
    bool caller_has_events; /* the thread at work is polling this queue, so nobody is woken */
    bool interrupted, interruptible;
    bool asked_for_shutdown;
    struct wait_set *sets[WAITER_KINDS]; /* each is created on first use */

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

/* Makes the completions that the queue now holds take the checked path; see `check_until`. */
static inline void queue_require_checks(struct queue *queue)
{
    if (queue->check_until < queue->pushed)
        queue->check_until = queue->pushed;
}

/*
 * Queues a completion. Unless it is an operation's record that is not `spilled`, call
 * queue_require_checks() afterwards. It runs no handler, so a transport may call it anywhere.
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

/* Takes up to `max` events. On the fast path, their records return to the cache as one chain. */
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

/*
 * Runs the handlers that are due. They may close any object, so the caller must hold no pointers to
 * them.
 */
static inline void queue_run_handlers(struct context *context)
{
    if (context->for_handlers.head && !context->in_handler)
        queue_dispatch(context);
}
