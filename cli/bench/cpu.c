/* SPDX-License-Identifier: BSD-3-Clause */
/* Gives each side of the benchmark a CPU of its own. */
#include "bench.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

/* Room for the 8,192 CPUs that Linux supports; one cpu_set_t holds 1,024. */
struct cpus {
    cpu_set_t sets[8];
};

int cpu_for(enum side side)
{
    struct cpus allowed;
    if (sched_getaffinity(0, sizeof allowed, allowed.sets) != 0)
        return 0;
    int wanted = side == CLIENT_SIDE ? 1 : 2;
    int found = 0;
    for (size_t cpu = 0; cpu < 8 * sizeof allowed && wanted > 0; cpu++) {
        if (CPU_ISSET_S(cpu, sizeof allowed, allowed.sets)) {
            found = (int)cpu;
            wanted--;
        }
    }
    return found;
}

int cpu_pin(enum side side)
{
    int cpu = cpu_for(side);
    struct cpus only = { 0 };
    CPU_SET_S((size_t)cpu, sizeof only, only.sets);
    if (sched_setaffinity(0, sizeof only, only.sets) != 0)
        return cli_fail("cannot pin itself to CPU %d: %s", cpu, strerror(errno));
    return EXIT_SUCCESS;
}
