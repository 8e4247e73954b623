/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Weft refuses a post on a connection that is closing, where an adapter takes it and flushes it. So
 * a drop-in keeps an event for it, and reports that after those of the earlier operations.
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

/* Appends its event to a ring of weft_event. False if memory is short. */
static inline bool late_post_keep(struct ring *late_posts, const weft_op *op)
{
    weft_event *event = ring_push(late_posts);

    if (event)
        *event = late_post_event(op);
    return event;
}

#endif
