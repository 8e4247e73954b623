/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Coalescing. A lone send leaves at once. Those that follow hard on it can share a system call, if
 * they wait for the program's next poll. But a program may turn to other work instead. So a link
 * holds sends back only while its program has lately ended each burst with a poll at once.
 */
#include "base/clock.h"
#include "link/link.h"

enum {
    BURST_GAP_US = 20,          /* a post this close to a flush continues a burst */
    PROMPT_US = 100,            /* a poll this close to a flush has come at once */
    US_PER_POST = 2,            /* and so much later for each post in between */
    POSTS_TO_PAY_FOR_TICKS = 8, /* to hold, the background thread must be woken to tick */
    TRUST_TO_HOLD = 128,
    MAX_TRUST = 2 * TRUST_TO_HOLD, /* so that one preemption is forgiven */
};

static bool is_background(const struct link *link)
{
    return pthread_equal(pthread_self(), link->context->progress.thread);
}

bool coalescing_flushes(struct link *link)
{
    struct coalescing *coalescing = &link->coalescing;
    bool is_ticking = LOAD_RELAXED(link->context->progress.ticking);
    if (coalescing->in_burst && (is_ticking || coalescing->burst >= POSTS_TO_PAY_FOR_TICKS)) {
        coalescing->holding |= coalescing->trust >= TRUST_TO_HOLD &&
                               clock_now() - coalescing->flushed_at < BURST_GAP_US;
        coalescing->by_handler = is_background(link);
        if (is_ticking)
            pipe_has_news(link->pipe); /* so that the next poll is seen */
    }
    coalescing->in_burst = true;
    return !coalescing->holding;
}

void coalescing_note_flush(struct coalescing *coalescing)
{
    coalescing->burst += coalescing->posts;
    coalescing->posts = 0;
    coalescing->flushed_at = clock_now();
}

/* A service by the background thread says nothing for the program's own threads. */
static bool has_come_at_once(const struct link *link)
{
    const struct coalescing *coalescing = &link->coalescing;
    int64_t due = coalescing->flushed_at + PROMPT_US + (int64_t)coalescing->posts * US_PER_POST;
    return clock_now() <= due && (coalescing->by_handler || !is_background(link));
}

NOINLINE void coalescing_end_burst(struct link *link)
{
    struct coalescing *coalescing = &link->coalescing;
    size_t posts = (size_t)coalescing->burst + coalescing->posts;
    if (posts > 1 && has_come_at_once(link))
        coalescing->trust = (uint32_t)min_size(coalescing->trust + posts - 1, MAX_TRUST);
    else if (posts > 1)
        coalescing->trust -= (uint32_t)min_size(coalescing->trust, TRUST_TO_HOLD);
    coalescing->in_burst = coalescing->holding = false;
    coalescing->posts = coalescing->burst = 0;
}
