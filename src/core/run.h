/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A run: receives of one connection that succeed in a row. They are linked in order already, so
 * they move to their queue as a chain.
 */
#pragma once

#include "core/conn.h"

struct run {
    struct op *next; /* the receive to fill; null if there is none */
    struct op *last;
    size_t count;
    /* Copies, which the compiler need not load anew after each message is copied. */
    weft_conn *handle;
    void *user;
    struct queue *queue;
};

static ALWAYS_INLINE struct run run_begin(const struct conn *conn)
{
    return (struct run){ .next = op_of(conn->receives.head),
                         .handle = conn->handle,
                         .user = conn->user,
                         .queue = conn->recv_queue };
}

/* `next` has been filled. */
static ALWAYS_INLINE void run_add(struct run *run, size_t length)
{
    struct notice *notice = &run->next->notice;
    notice->queue = run->queue;
    notice->event.conn = run->handle;
    notice->event.user = run->user;
    notice->event.length = length;
    run->last = run->next;
    run->next = op_next(run->next);
    run->count++;
}

static ALWAYS_INLINE void run_finish(struct conn *conn, const struct run *run, size_t bytes)
{
    if (!run->count)
        return;
    struct fifo_node *first = conn->receives.head;
    conn->receives.head = run->last->notice.node.next;
    conn->tally.received += run->count;
    conn->tally.received_bytes += bytes;
    queue_push_chain(run->queue, first, &run->last->notice.node, run->count);
}
