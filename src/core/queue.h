/* SPDX-License-Identifier: BSD-3-Clause */
/* Queues of events. */
#pragma once

#include "core/context.h"

struct queue {
    struct context *context;
    struct fifo notices;
    uint64_t pushed, taken;
    /* Notices up to this count may name something closed. A lazy check keeps closing O(1). */
    uint64_t suspect;

    void (*handler)(const weft_event *event, void *user);
    void *handler_user;
    unsigned sleepers;
    bool armed, raised; /* the descriptor */
    bool interrupted, interruptible;
    int fd;

    size_t users;
    weft_queue *handle;
    struct list member;
};

int queue_create(struct context *context, const weft_queue_options *options, weft_queue **handle);

/* For a context that closes: first the handles, handlers and waits end, then the queues. */
void queue_retire_all(struct context *context);
void queue_destroy_all(struct context *context);

void queue_announce(struct queue *queue);
void queue_dispatch(struct context *context);

int queue_take_any(struct queue *queue, weft_event *events, int max);

static inline uint64_t queue_length(const struct queue *queue)
{
    return queue->pushed - queue->taken;
}

/* Pushes `count` notices that are linked already. For a handler, each must have its `queue` set. */
static ALWAYS_INLINE void queue_push_chain(struct queue *queue, struct fifo_node *first,
                                           struct fifo_node *last, size_t count)
{
    if (queue->handler) {
        fifo_push_chain(&queue->context->for_handlers, first, last);
        return;
    }
    fifo_push_chain(&queue->notices, first, last);
    queue->pushed += count;
    if (UNLIKELY(queue->sleepers || queue->armed))
        queue_announce(queue);
}

/* Runs no handler, so a transport can call it in the middle of anything. */
static ALWAYS_INLINE void queue_push(struct queue *queue, struct notice *notice)
{
    notice->queue = queue;
    queue_push_chain(queue, &notice->node, &notice->node, 1);
}

/* Takes the events of plain operations, and frees those together: they are linked already. */
static ALWAYS_INLINE int queue_take_plain(struct queue *queue, weft_event *events, int max)
{
    struct op_cache *cache = &queue->context->ops;
    struct fifo_node *first = queue->notices.head;
    struct op *next = op_of(first);
    struct op *last = NULL;
    int count = 0;
    if (UNLIKELY(queue->taken < queue->suspect || cache->count >= MAX_SPARE_OPS))
        return 0;
    for (; count < max && next && next->notice.event.type < WEFT_REQUEST &&
           next->buffers == &next->single;
         count++) {
        events[count] = next->notice.event;
        next->pool = NULL;
        last = next;
        next = op_next(next);
    }
    if (UNLIKELY(!last))
        return 0;
    queue->notices.head = last->notice.node.next;
    queue->taken += (size_t)count;
    op_cache_give(cache, first, last, (size_t)count);
    return count;
}

static ALWAYS_INLINE int queue_take(struct queue *queue, weft_event *events, int max)
{
    if (!queue->notices.head)
        return 0;
    int count = queue_take_plain(queue, events, max);
    if (UNLIKELY(count < max && queue->notices.head))
        count += queue_take_any(queue, events + count, max - count);
    return count;
}

/* Something that the queued events may name has been closed. */
static inline void queue_suspect_all(struct queue *queue)
{
    queue->suspect = queue->pushed;
}

/* Call it only where any object may be closed. */
static inline void queue_run_handlers(struct context *context)
{
    if (context->for_handlers.head && !context->in_handler)
        queue_dispatch(context);
}
