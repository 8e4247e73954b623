/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Compares contenders that take short turns in one pair of processes, so that a host that moves its
 * virtual CPUs treats them alike. Both processes make the same calls.
 */
#ifndef WEFT_BENCH_TURNS_H
#define WEFT_BENCH_TURNS_H

#include "pair.h"

enum { MAX_CONTENDERS = 3, CACHE_LINE = 64 };

struct contender {
    const char *name;
    /* Runs `count` exchanges, and returns the nanoseconds of its own that are not to be counted. */
    uint64_t (*play)(void *state, uint64_t count);
    /* If not null, called after a turn until the peer has finished too. */
    void (*progress)(void *state);
    void *state;
};

struct contest {
    const char *label;
    int rounds;
    int extra_turns; /* for each contender in a round; its best counts */
    double turn_seconds;
    uint64_t least_count;                        /* of exchanges in a turn */
    int messages;                                /* that follow one another in an exchange */
    struct contender contenders[MAX_CONTENDERS]; /* the unused ones have no name */
};

/* A run of a row of the report, whose turns are a twentieth of its nominal duration. */
enum { RUN_ROUNDS = 11, TURNS_A_DURATION = 20 };

/* As split_pinned(), which it replaces. */
bool split_for_turns(void);

/*
 * Warms up, then gives each contender its turns in each round. For each of them the client prints
 * the label, the round, the name, the time of a message, and the distance between the cores before
 * and after the round: the time in which a cache line crosses. Times are in microseconds.
 */
void compare(const struct contest *contest);

#endif
