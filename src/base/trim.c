/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * free() keeps the pages of a burst in the heap. malloc_trim() returns them, at the cost of a
 * system call and of page faults at their next use. So it is called only once the rate of frees has
 * dropped.
 */
#include "base/trim.h"

#include <malloc.h>

#include "base/clock.h"

#define PERIOD (300 * MILLISECOND)

enum { SLOWDOWN = 4 }; /* a burst is over when its rate has dropped by this factor */

static void check_free_rate(struct timer *timer)
{
    struct trim *trim = CONTAINER_OF(timer, struct trim, timer);
    size_t freed = trim->freed;
    trim->freed = 0;
    trim->busiest = max_size(trim->busiest, freed);
    if (freed > trim->busiest / SLOWDOWN)
        loop_start_timer(trim->loop, timer, PERIOD, check_free_rate);
    else
        malloc_trim(0);
}

NOINLINE void trim_begin(struct trim *trim, struct loop *loop, size_t bytes)
{
    trim->loop = loop;
    trim->freed = 0;
    trim->busiest = bytes;
    loop_start_timer(trim->loop, &trim->timer, PERIOD, check_free_rate);
}
