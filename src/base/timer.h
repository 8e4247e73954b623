/* SPDX-License-Identifier: BSD-3-Clause */
/* Timers in a pairing heap. It is intrusive, so starting a timer cannot fail. */
#pragma once

#include "base/compiler.h"

/* Stopped when zeroed. */
struct timer {
    struct timer *child, *sibling;
    struct timer **slot; /* the pointer that leads here; null while stopped */
    int64_t deadline;
    void (*expired)(struct timer *timer);
};

/* `*heap` is the earliest timer, or null. */
void timer_insert(struct timer **heap, struct timer *timer);

/* Harmless on a stopped timer. */
void timer_stop(struct timer *timer);

static inline bool timer_running(const struct timer *timer)
{
    return timer->slot != NULL;
}
