/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * free() keeps the pages of a burst in the heap. Returning them costs a system call, and a page
 * fault at their next use, so it waits until the pace of frees has dropped.
 */
#include "core/trim.h"

#include <malloc.h>

#include "base/clock.h"
#include "core/context.h"

#define PERIOD (300 * MILLISECOND)

enum { SLOWDOWN = 4 }; /* a burst is over when its pace has dropped by this factor */

static void check_pace(struct timer *timer)
{
    struct context *context = CONTAINER_OF(timer, struct context, trim.timer);
    struct trim *trim = &context->trim;
    size_t freed = trim->freed;
    trim->freed = 0;
    trim->busiest = max_size(trim->busiest, freed);
    if (freed > trim->busiest / SLOWDOWN)
        loop_start_timer(&context->loop, timer, PERIOD, check_pace);
    else
        malloc_trim(0);
}

NOINLINE void trim_begin(struct context *context, size_t bytes)
{
    context->trim.freed = 0;
    context->trim.busiest = bytes;
    loop_start_timer(&context->loop, &context->trim.timer, PERIOD, check_pace);
}
