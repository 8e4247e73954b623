/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Compares contenders, such as Weft and UCX, in one pair of processes. The contenders alternate in
 * short turns, so all are affected alike when a hypervisor moves the virtual CPUs. A round gives
 * each contender a turn. Both processes make the same calls.
 */
#ifndef WEFT_BENCH_TURNS_H
#define WEFT_BENCH_TURNS_H

#include "pair.h"

enum { MAX_CONTENDERS = 5, CACHE_LINE = 64 };

struct contender {
    const char *name;
    /* Runs `count` exchanges. Returns the nanoseconds to subtract, such as think time. */
    uint64_t (*run_exchanges)(void *state, uint64_t count);
    /* If not null, called after a turn until the peer has finished too. */
    void (*progress)(void *state);
    void *state;
};

struct contest {
    const char *label;
    int rounds;
    int extra_turns; /* per contender and round; the fastest turn counts */
    double turn_seconds;
    uint64_t least_count;                        /* the fewest exchanges in a turn */
    int messages;                                /* in an exchange: 2 for a ping-pong */
    struct contender contenders[MAX_CONTENDERS]; /* the unused ones have no name */
};

/* The usual contest has 11 rounds, and a turn lasts a twentieth of the DURATION of bench/run. */
enum { CONTEST_ROUNDS = 11, TURNS_PER_DURATION = 20 };

/* As fork_pinned_peer(), and also maps the memory through which the two sides synchronise. */
bool fork_for_turns(void);

/*
 * Warms up, then gives each contender its turns in each round. For each of them the client prints
 * the label, the round, the name, the time of a message, and the distance between the cores before
 * and after the round: the time in which a cache line crosses. Times are in microseconds.
 */
void run_contest(const struct contest *contest);

#endif
