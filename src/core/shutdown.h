/* SPDX-License-Identifier: BSD-3-Clause */
/* Ending a context's traffic in order, for weft_shutdown() and weft_close(). */
#pragma once

#include "base/timer.h"
#include "core/op.h"

struct context;

/* Ready when zeroed. */
struct shutdown {
    bool has_begun, is_over;
    int64_t deadline;   /* for links that are stalled; 0 while connections are live */
    struct fifo events; /* the WEFT_SHUT_DOWN events that are owed */
    int64_t period;     /* of the timer */
    struct timer timer;
};

/* Fails once the context is shutting down. For calls that would start new traffic. */
int shutdown_check(const struct context *context);

/* Does the context's work on this thread until its shutdown is over. The queues are retired. */
void shutdown_and_wait(struct context *context);

/* For a WEFT_SHUT_DOWN event: whether the queue that it is for is still open. */
bool shutdown_event_is_live(const struct completion *completion);
