/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Weft against UCX, libfabric and a socket, in turns, on the messages of traffic.h.
 *
 *     duel ping|ping-think|stream BYTES[-BYTES] SECONDS
 *     duel versions         prints those of the libraries in use
 *
 * WEFT_TRANSPORT, shm or tcp, chooses the transport of all.
 */
#include "rivals.h"

#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

static struct contest contest = { .rounds = CONTEST_ROUNDS };

static void enter(const char *name, struct traffic sizes, struct endpoint *endpoint)
{
    static struct traffic traffic[MAX_CONTENDERS];
    static int count;
    traffic[count] = sizes;
    traffic[count].endpoint = endpoint;
    contest.contenders[count] = contender_for(name, &traffic[count]);
    count++;
}

int main(int argc, char **argv)
{
    const char *name = getenv("WEFT_TRANSPORT");
    if (argc == 2 && strcmp(argv[1], "versions") == 0) {
        describe_ucx();
        describe_libfabric();
        return 0;
    }
    if (argc != 4 || !name || (strcmp(name, "shm") && strcmp(name, "tcp")))
        errx(2, "usage: WEFT_TRANSPORT=shm|tcp duel ping|ping-think|stream BYTES[-BYTES] SECONDS");

    enum transport transport = strcmp(name, "shm") == 0 ? SHM : TCP;
    struct traffic sizes = parse_sizes(argv[2]);
    contest.label = argv[2];
    contest.turn_seconds = parse_positive(argv[3]) / TURNS_PER_DURATION;
    bool is_client = start_traffic(argv[1], sizes.largest);
    shape_traffic(sizes.largest, &contest);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); /* for the rivals' cross-memory attach */

    struct endpoint *ucx;
    enter("weft", sizes, open_weft(is_client));
    for (int setup = 0; (ucx = open_ucx(transport, sizes.largest, setup)); setup++)
        enter("ucx", sizes, ucx);
    enter("libfabric", sizes, open_libfabric(transport));
    enter("sockets", sizes, open_socket(transport, is_client));
    run_contest(&contest);
    end_pair();
}
