/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A late post is an operation posted on a connection that is closing. An RDMA adapter accepts it
 * and completes it with a flush error, whereas Weft refuses it with WEFT_E_CLOSED. To behave like
 * the adapter, a drop-in queues a failed completion for the post, and reports that completion after
 * the completions of all earlier operations.
 */
#ifndef COMPAT_LATE_POST_H
#define COMPAT_LATE_POST_H

#include "ring.h"

#include <weft.h>

static inline weft_event late_post_event(const weft_op *op)
{
    return (weft_event){ .type = (uint16_t)op->type,
                         .flags = (uint16_t)op->flags,
                         .status = WEFT_E_CLOSED,
                         .id = op->id };
}

/* Appends the operation's failed completion to a ring of weft_event. False if out of memory. */
static inline bool late_post_keep(struct ring *late_posts, const weft_op *op)
{
    weft_event *event = ring_push(late_posts);

    if (event)
        *event = late_post_event(op);
    return event;
}

#endif
