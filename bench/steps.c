/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Weft at each size of a range against Weft at the size before, in turns, on the messages of
 * traffic.h.
 *
 *     steps ping|stream BYTES-BYTES SECONDS
 */
#include "traffic.h"

#include <stdio.h>

enum {
    EVERY_SIZE_TO = 4 * CACHE_LINE + 8, /* where a message's lines end depends on its header */
    LONG_MESSAGE = MIB,                 /* one of which may outlast a turn */
    STEP_ROUNDS = 3,
    STEP_TURNS_A_DURATION = 1000,
};

/* Later come the powers of two with their neighbours and, while short, the midpoints between them.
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

/* A step's turns are too short to lap the rings, whose pages would fault in at some size. */
static void lap_the_rings(struct endpoint *weft, double seconds)
{
    struct traffic tiny = { weft, 1, 1 }, mixed = { weft, 1, 16 * KIB };
    struct contest warm_up = {
        .turn_seconds = seconds / TURNS_A_DURATION,
        .contenders = { contender_for("tiny", &tiny), contender_for("mixed", &mixed) },
    };
    shape_traffic(mixed.largest, &warm_up);
    compare(&warm_up);
}

int main(int argc, char **argv)
{
    if (argc != 4)
        errx(2, "usage: steps ping|stream BYTES-BYTES SECONDS");
    struct traffic range = parse_sizes(argv[2]);
    double seconds = positive(argv[3]);
    struct endpoint *weft = open_weft(start_traffic(argv[1], range.largest));
    lap_the_rings(weft, seconds);

    for (size_t from = range.smallest, to; (to = next_size(from)) <= range.largest; from = to) {
        char label[48];
        struct traffic smaller = { weft, from, from }, larger = { weft, to, to };
        struct contest contest = {
            .label = label,
            .rounds = STEP_ROUNDS,
            /* One preemption dwarfs a short turn, and the report picks the worst of all steps. */
            .extra_turns = to <= LONG_MESSAGE,
            .turn_seconds = seconds / STEP_TURNS_A_DURATION,
            .contenders = { contender_for("before", &smaller), contender_for("weft", &larger) },
        };
        snprintf(label, sizeof label, "%zu-%zu", from, to);
        shape_traffic(to, &contest);
        compare(&contest);
    }
    end_pair();
}
