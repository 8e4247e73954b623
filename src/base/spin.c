/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A spin pays if it is shorter than a sleep and a wake-up, so most spins are short. Two cases get a
 * long spin, which outlasts the peer's wake-up:
 *
 * - Events come in quick succession. Two busy peers that have both fallen asleep would otherwise
 *   never see a short spin succeed, since each waits for the other to wake.
 * - The caller has taken over the context's work, so its sleep would also have to hand that work
 *   back.
 */
#include "base/spin.h"

#include "base/clock.h"

enum {
    SHORT_SPIN_US = 5,
    LONG_SPIN_US = 50,
    DENSE_US = 3 * LONG_SPIN_US, /* longer than a round trip in which both sides sleep */
    DENSE = 4, /* pauses in a row, each within DENSE_US of the last, that earn the long spin */
    TURNS_PER_CLOCK = 16,
    MAX_PENALTY = 255,
};

static void begin_spin(struct spin *spin, struct spin_policy *policy)
{
    int64_t now = clock_now();
    if (now - policy->paused_at > DENSE_US)
        policy->density /= 2;
    else if (policy->density < 2 * DENSE)
        policy->density++;
    policy->paused_at = now;
    spin->until = now + (policy->density >= DENSE ? LONG_SPIN_US : SHORT_SPIN_US);
    spin->phase = policy->skip ? SPIN_OVER : SPIN_ON;
    policy->skip -= policy->skip > 0;
}

/* A busy caller's spin gets its deadline only here, so most such spins never read the clock. */
static bool has_run_out(struct spin *spin, struct spin_policy *policy)
{
    int64_t now = clock_now();
    if (!spin->until) {
        spin->until = now + LONG_SPIN_US;
        policy->paused_at = now;
        policy->density = 2 * DENSE;
    }
    return now > spin->until;
}

bool spin_goes_on(struct spin *spin, struct spin_policy *policy, bool worked, bool is_busy)
{
    if (worked) {
        spin_paid_off(spin, policy);
        *spin = (struct spin){ 0 };
        return true;
    }
    if (spin->phase == SPIN_UNTRIED && is_busy) {
        spin->phase = SPIN_ON;
    } else if (spin->phase == SPIN_UNTRIED) {
        begin_spin(spin, policy);
    } else if (spin->phase == SPIN_ON && (!is_busy || ++spin->turns % TURNS_PER_CLOCK == 0) &&
               has_run_out(spin, policy)) {
        spin->phase = SPIN_OVER;
        policy->skip = policy->penalty;
        policy->penalty = (2 * policy->penalty + 1) & MAX_PENALTY;
    }
    return spin->phase == SPIN_ON;
}

/* The penalty is halved and not cleared, so one lucky spin among many failures changes little. */
void spin_paid_off(const struct spin *spin, struct spin_policy *policy)
{
    if (spin->phase == SPIN_ON)
        policy->penalty /= 2;
}
