/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Coalescing. A lone send is flushed at once. The further sends of a burst can share a system call,
 * if they wait for the program's next poll. But a program may go on to other work without polling.
 * So a link holds sends back only while its program has lately polled right after each burst.
 * `trust` measures that.
 */
#include "base/clock.h"
#include "link/link.h"

enum {
    BURST_GAP_US = 20, /* a post this soon after the previous one continues a burst */
    PROMPT_US = 100,   /* a poll this soon after the last post is prompt */
    US_PER_POST = 2,   /* the assumed duration of a post that did not read the clock */
    /* Holding needs the background thread to tick, and waking it has a cost. */
    POSTS_TO_PAY_FOR_TICKS = 8,
    LONE_SETUPS = 4,
    SETUPS_PER_FLUSH = 32,
    TRUST_TO_HOLD = 128,
    MAX_TRUST = 2 * TRUST_TO_HOLD, /* trust then survives one late poll */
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
            pipe_schedule(link->pipe); /* so that the next poll ends the burst */
    }
    return !coalescing->holding;
}

/*
 * A connect or an accept can afford to wait for a tick, so a burst of them needs no trust. It is
 * flushed in parts, for the peer to work on meanwhile.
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
 * Updates `trust`. A service by the background thread does not show that the program polls. But
 * incoming replies can cause one in mid-burst, so it lowers the trust only if sends were held.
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
