/* SPDX-License-Identifier: BSD-3-Clause */
/* Queues of events. */
#pragma once

#include "core/context.h"

struct queue {
    struct context *context;
    struct fifo notices;
    uint64_t pushed, taken;
    /* Notices up to this count may name something closed. Checking them lazily keeps closing O(1).
     */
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

/* Frees a notice that is not plainly a live operation's; true if its event is still to be given. */
bool queue_retire_notice(struct context *context, struct notice *notice);

static inline uint64_t queue_length(const struct queue *queue)
{
    return queue->pushed - queue->taken;
}

/* Runs no handler, so a transport can call it in the middle of anything. */
static ALWAYS_INLINE void queue_push(struct queue *queue, struct notice *notice)
{
    if (queue->handler) {
        notice->queue = queue;
        fifo_push(&queue->context->for_handlers, &notice->node);
        return;
    }
    fifo_push(&queue->notices, &notice->node);
    queue->pushed++;
    if (UNLIKELY(queue->sleepers || queue->armed))
        queue_announce(queue);
}

static ALWAYS_INLINE int queue_take(struct queue *queue, weft_event *events, int max)
{
    int count = 0;
    while (count < max && queue->notices.head) {
        struct op *op = op_of(fifo_pop(&queue->notices));
        struct notice *notice = (struct notice *)op;
        events[count] = notice->event;
        if (UNLIKELY(queue->taken++ < queue->suspect || notice->event.type >= WEFT_REQUEST)) {
            count += queue_retire_notice(queue->context, notice);
        } else {
            op_free(&queue->context->ops, op);
            count++;
        }
    }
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
