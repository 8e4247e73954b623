/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Coalescing. A lone send leaves at once. Those that follow hard on it can share a system call, if
 * they wait for the program's next poll. But a program may turn to other work instead. So a link
 * holds sends back only while its program has lately ended each burst with a poll at once.
 */
#include "base/clock.h"
#include "link/link.h"

enum {
    BURST_GAP_US = 20,          /* a post this close to the one before continues a burst */
    PROMPT_US = 100,            /* a poll this close to the last post has come at once */
    US_PER_POST = 2,            /* what is allowed for each post that has not read the clock */
    POSTS_TO_PAY_FOR_TICKS = 8, /* to hold, the background thread must be woken to tick */
    LONE_SETUPS = 4,
    SETUPS_PER_FLUSH = 32,
    TRUST_TO_HOLD = 128,
    MAX_TRUST = 2 * TRUST_TO_HOLD, /* so that one preemption is forgiven */
};

static bool is_background(const struct link *link)
{
    return pthread_equal(pthread_self(), link->context->progress.thread);
}

static bool latest_post_is_within(const struct coalescing *coalescing, int64_t period)
{
    return clock_now() - coalescing->timed_at <=
           period + (int64_t)coalescing->untimed * US_PER_POST;
}

bool coalescing_flushes(struct link *link)
{
    struct coalescing *coalescing = &link->coalescing;
    bool is_ticking = LOAD_RELAXED(link->context->progress.ticking);
    if (coalescing->burst >= (is_ticking ? 1 : POSTS_TO_PAY_FOR_TICKS)) {
        coalescing->holding =
            coalescing->trust >= TRUST_TO_HOLD && latest_post_is_within(coalescing, BURST_GAP_US);
        coalescing->by_handler = is_background(link);
        if (is_ticking || latest_post_is_within(coalescing, BURST_GAP_US))
            pipe_schedule(link->pipe); /* so that the next poll is seen */
    }
    return !coalescing->holding;
}

/*
 * Setting up can afford to wait for a tick, so a burst of it needs no trust. It leaves in parts,
 * for the peer to work on meanwhile.
 */
bool coalescing_flushes_setup(struct link *link)
{
    struct coalescing *coalescing = &link->coalescing;
    if (!latest_post_is_within(coalescing, PROMPT_US))
        coalescing->setups = 0;
    return ++coalescing->setups <= LONE_SETUPS || coalescing->setups % SETUPS_PER_FLUSH == 0;
}

void coalescing_note_post(struct coalescing *coalescing)
{
    coalescing->burst += coalescing->untimed + 1;
    coalescing->untimed = 0;
    coalescing->timed_at = clock_now();
}

/*
 * A service by the background thread says nothing for the program's own threads. Replies bring one
 * about in the middle of a burst, so it counts against them only if sends had to wait for it.
 */
NOINLINE void coalescing_end_burst(struct link *link)
{
    struct coalescing *coalescing = &link->coalescing;
    size_t followers = (size_t)coalescing->burst + coalescing->untimed - 1;
    bool is_by_poster = !followers || coalescing->by_handler || !is_background(link);
    bool is_prompt = followers && latest_post_is_within(coalescing, PROMPT_US);
    if (is_prompt && !is_by_poster && !coalescing->holding)
        return;
    if (is_prompt && is_by_poster)
        coalescing->trust = (uint32_t)min_size(coalescing->trust + followers, MAX_TRUST);
    else if (followers)
        coalescing->trust -= (uint32_t)min_size(coalescing->trust, TRUST_TO_HOLD);
    coalescing->holding = false;
    if (!is_background(link))
        coalescing->setups = 0;
    coalescing->untimed = coalescing->burst = 0;
}
