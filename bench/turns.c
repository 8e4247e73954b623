/* SPDX-License-Identifier: BSD-3-Clause */
/* Turns, rounds, and the distance between the two cores. */
#include "turns.h"

#include <math.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>

/* A cache line's transfer time depends on its address, so the distance is a mean over many. */
enum { LINES = 64, PROBES = 3, WARM_UP_TURNS = 4 };

/* Aligned to two cache lines, because processors prefetch the adjacent line. */
struct line {
    _Alignas(2 * CACHE_LINE) _Atomic uint64_t sequence;
    uint64_t value;
};

static struct line *ours, *theirs;
static uint64_t sequence;
static bool is_client;

bool fork_for_turns(void)
{
    struct line *lines = map_populated(2 * LINES * sizeof *lines, MAP_SHARED);
    is_client = fork_pinned_peer();
    ours = lines + (is_client ? 0 : LINES);
    theirs = lines + (is_client ? LINES : 0);
    return is_client;
}

/* The release orders the value before its sequence number. */
static void publish_value(uint64_t value)
{
    ours[sequence % LINES].value = value;
    atomic_store_explicit(&ours[sequence % LINES].sequence, sequence, memory_order_release);
}

static uint64_t await_peer_value(const struct contender *busy)
{
    struct line *line = &theirs[sequence % LINES];
    while (atomic_load_explicit(&line->sequence, memory_order_acquire) != sequence) {
        if (busy && busy->progress)
            busy->progress(busy->state);
    }
    return line->value;
}

/*
 * A barrier for both processes, which returns the peer's value. While it waits, it drives the
 * progress of `busy`, if that is not null.
 */
static uint64_t swap_with_peer(uint64_t value, const struct contender *busy)
{
    sequence++;
    publish_value(value);
    return await_peer_value(busy);
}

static void bounce_cache_line(void)
{
    sequence++;
    if (is_client)
        publish_value(0);
    await_peer_value(NULL);
    if (!is_client)
        publish_value(0);
}

/*
 * The one-way time of a cache line between the two cores. It is the least of a few probes, since an
 * interrupt may lengthen any one probe.
 */
static double distance_us(void)
{
    double least = INFINITY;
    for (int probe = 0; probe < PROBES; probe++) {
        uint64_t start = now_ns();
        for (int i = 0; i < LINES; i++)
            bounce_cache_line();
        double us = (double)(now_ns() - start) / (2e3 * LINES);
        least = us < least ? us : least;
    }
    return least;
}

/*
 * Nanoseconds per exchange, by the client's clock; both processes get the same values. `counted`
 * leaves out the time that the contender asked to subtract.
 */
struct timing {
    double whole, counted;
};

static struct timing take_turn(const struct contender *contender, uint64_t count)
{
    swap_with_peer(0, NULL);
    uint64_t start = now_ns();
    uint64_t uncounted = contender->run_exchanges(contender->state, count);
    uint64_t own = now_ns() - start;
    uint64_t peers = swap_with_peer(own, contender);
    uncounted += swap_with_peer(uncounted, NULL);
    double whole = (double)(is_client ? own : peers);
    return (struct timing){ whole / (double)count, (whole - (double)uncounted) / (double)count };
}

/*
 * Returns the number of exchanges that fill a turn. It goes by the fastest warm-up turn, since the
 * others may have been preempted.
 */
static uint64_t warm_up(const struct contest *contest, const struct contender *contender)
{
    uint64_t count = contest->least_count;
    double best = INFINITY;
    for (int turn = 0; turn < WARM_UP_TURNS; turn++) {
        double ns = take_turn(contender, count).whole;
        best = ns < best ? ns : best;
        count = contest->least_count + (uint64_t)(contest->turn_seconds * 1e9 / best);
        if (turn > 0 && count == contest->least_count)
            break;
    }
    return count;
}

void run_contest(const struct contest *contest)
{
    const struct contender *contenders = contest->contenders;
    uint64_t counts[MAX_CONTENDERS];
    double ns[MAX_CONTENDERS];
    int count = 0;
    for (; count < MAX_CONTENDERS && contenders[count].name; count++)
        counts[count] = warm_up(contest, &contenders[count]);

    double before = distance_us();
    for (int round = 1; round <= contest->rounds; round++) {
        for (int turn = 0; turn < count * (1 + contest->extra_turns); turn++) {
            int i = turn % count;
            double time = take_turn(&contenders[i], counts[i]).counted / contest->messages;
            ns[i] = turn < count || time < ns[i] ? time : ns[i];
        }
        double after = distance_us();
        for (int i = 0; i < count && is_client; i++)
            printf("%s %d %s %.6g %.3g %.3g\n", contest->label, round, contenders[i].name,
                   ns[i] / 1e3, before, after);
        before = after;
    }
}
