/* SPDX-License-Identifier: BSD-3-Clause */
/* Whether a thread that has run out of work polls on, or sleeps. */
#pragma once

#include "base/compiler.h"

/* Learns whether spinning pays: it does not when events are rare, or the peer needs this core. */
struct spin_policy {
    unsigned skip;    /* so many spins are left out */
    unsigned penalty; /* what the next failure sets `skip` to */
    unsigned density; /* grows while pauses follow each other closely */
    int64_t paused_at;
};

/* One spell of spinning; not begun when zeroed. */
struct spin {
    int64_t until;
    unsigned turns;
    enum { SPIN_UNTRIED, SPIN_ON, SPIN_OVER } phase;
};

/*
 * Whether to poll once more rather than sleep, after a poll that found work or did not. `is_busy`
 * is for a caller that has taken over the context's work.
 */
bool spin_goes_on(struct spin *spin, struct spin_policy *policy, bool worked, bool is_busy);

/* The work that the spin was for has come. */
void spin_paid_off(const struct spin *spin, struct spin_policy *policy);
