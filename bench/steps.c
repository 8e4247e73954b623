/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Looks for jumps in the time of a message: compares Weft at each size of a range with Weft at the
 * previous size. It uses the turns of turns.h and the messages of traffic.h.
 *
 *     steps ping|stream BYTES-BYTES SECONDS
 */
#include "traffic.h"

#include <stdio.h>

enum {
    EVERY_SIZE_TO = 4 * CACHE_LINE + 8, /* the header shifts where cache lines end, so try all */
    LONG_MESSAGE = MIB,                 /* a single such message may outlast a turn */
    STEP_ROUNDS = 3,
    STEP_TURNS_PER_DURATION = 1000,
};

/*
 * Every size up to EVERY_SIZE_TO; then each power of two and its two neighbours. Below
 * LONG_MESSAGE, also the midpoints between the powers.
 */
static size_t next_size(size_t size)
{
    size_t power = 1;
    while (2 * power <= size)
        power *= 2;
    if (size < EVERY_SIZE_TO || size == power || size == 2 * power - 1)
        return size + 1;
    return size < power + power / 2 && power < LONG_MESSAGE ? power + power / 2 : 2 * power - 1;
}

/*
 * Sends enough to touch every page of the transport's rings. A step's turns are too short for that,
 * so the page faults would otherwise show as a jump at some size.
 */
static void fault_in_rings(struct endpoint *weft, double seconds)
{
    struct traffic tiny = { weft, 1, 1 }, mixed = { weft, 1, 16 * KIB };
    struct contest warm_up = {
        .turn_seconds = seconds / TURNS_PER_DURATION,
        .contenders = { contender_for("tiny", &tiny), contender_for("mixed", &mixed) },
    };
    shape_traffic(mixed.largest, &warm_up);
    run_contest(&warm_up);
}

int main(int argc, char **argv)
{
    if (argc != 4)
        errx(2, "usage: steps ping|stream BYTES-BYTES SECONDS");
    struct traffic range = parse_sizes(argv[2]);
    double seconds = parse_positive(argv[3]);
    struct endpoint *weft = open_weft(start_traffic(argv[1], range.largest));
    fault_in_rings(weft, seconds);

    for (size_t from = range.smallest, to; (to = next_size(from)) <= range.largest; from = to) {
        char label[48];
        struct traffic smaller = { weft, from, from }, larger = { weft, to, to };
        struct contest contest = {
            .label = label,
            .rounds = STEP_ROUNDS,
            /* Repeat short turns, or a single preemption would be reported as the worst step. */
            .extra_turns = to <= LONG_MESSAGE,
            .turn_seconds = seconds / STEP_TURNS_PER_DURATION,
            .contenders = { contender_for("before", &smaller), contender_for("weft", &larger) },
        };
        snprintf(label, sizeof label, "%zu-%zu", from, to);
        shape_traffic(to, &contest);
        run_contest(&contest);
    }
    end_pair();
}
