/* SPDX-License-Identifier: BSD-3-Clause */
/* Deciding whether a thread that has run out of work keeps polling, or sleeps. */
#pragma once

#include "base/compiler.h"

/* Learns whether spinning pays. It does not when events are rare, or the peer needs this core. */
struct spin_policy {
    unsigned skip;    /* the next `skip` spins are left out */
    unsigned penalty; /* what the next failure sets `skip` to */
    unsigned density; /* grows while pauses follow each other closely */
    int64_t paused_at;
};

/* One period of spinning. Zero it before use. */
struct spin {
    int64_t until;
    unsigned turns;
    enum { SPIN_UNTRIED, SPIN_ON, SPIN_OVER } phase;
};

/*
 * Call it after each poll: true to poll again, false to sleep. `worked` says whether the poll found
 * work. `is_busy` is set for a caller that has taken over the context's work.
 */
bool spin_goes_on(struct spin *spin, struct spin_policy *policy, bool worked, bool is_busy);

/* Tells the policy that the awaited work has come. */
void spin_paid_off(const struct spin *spin, struct spin_policy *policy);
