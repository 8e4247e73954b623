/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Measures one test through Weft, plain sockets or OpenSSL, for the `networks` rows of rows.txt.
 * Both processes sleep while they wait. That leaves CPU time for the threads of the simulated path,
 * and makes the processes' own CPU time a fair figure.
 *
 *     network weft|sockets|openssl loopback|PATH TEST BYTES[-BYTES] SECONDS
 *
 * It prints three numbers: GB/s, the microseconds of one step (see network.h), and the microseconds
 * of CPU time that both sides spend on one step.
 */
#include "network.h"

#include "hosts.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum {
    /* Slow start takes ten round trips to reach 10 MB, and BBR three more to notice. */
    WARM_UP_ROUND_TRIPS = 14,
    TIMED_ROUND_TRIPS = 8,
    BULK_SLOWDOWN = 3, /* beside-bulk runs this many times longer, to fill the queues */
    GAP = 4 * KIB,     /* between blocks, so that no two can be merged */
};

static const char usage[] = "usage: network weft|sockets|openssl loopback|10ms-1000Mbit "
                            "write|send|read|pull|push|beside-bulk BYTES[-BYTES] SECONDS";

static enum test parse_test(const char *name)
{
    static const char *const names[TESTS] = {
        [WRITE] = "write", [SEND] = "send", [READ] = "read",
        [PULL] = "pull",   [PUSH] = "push", [BESIDE_BULK] = "beside-bulk",
    };
    for (enum test test = 0; test < TESTS; test++) {
        if (strcmp(name, names[test]) == 0)
            return test;
    }
    errx(2, "%s", usage);
}

typedef step_fn *start_fn(const struct job *job);

static start_fn *parse_side(const char *name, enum test test)
{
    if (strcmp(name, "weft") == 0)
        return start_weft;
    if (strcmp(name, "sockets") == 0)
        return start_sockets;
    if (strcmp(name, "openssl") != 0 || test != SEND)
        errx(2, "%s", usage);
#ifdef HAVE_OPENSSL
    return start_openssl;
#else
    errx(EXIT_SKIPPED, "built without OpenSSL; install libssl-dev");
#endif
}

/* The seed is fixed, so both processes and every run draw the same sizes and the same order. */
static void scatter_blocks(struct job *job, size_t smallest, size_t largest)
{
    unsigned short seed[3] = { 1, 2, 3 };
    for (size_t i = 0; i < BLOCKS; i++) {
        job->blocks[i].iov_len = smallest + (size_t)nrand48(seed) % (largest - smallest + 1);
        job->size += job->blocks[i].iov_len;
    }
    job->length = job->size + (size_t)BLOCKS * GAP;
    char *at = job->memory = map_populated(job->length, MAP_PRIVATE);
    for (size_t i = 0; i < BLOCKS; i++) {
        struct iovec block = { at, job->blocks[i].iov_len };
        size_t other = (size_t)nrand48(seed) % (i + 1);
        job->blocks[i] = job->blocks[other];
        job->blocks[other] = block;
        at += block.iov_len + GAP;
    }
}

static void make_memory(struct job *job, size_t smallest, size_t largest)
{
    if (job->test == PULL || job->test == PUSH) {
        scatter_blocks(job, smallest, largest);
        return;
    }
    job->size = largest;
    job->length = job->size + BULK_SIZE;
    job->memory = map_populated(job->length, MAP_PRIVATE);
}

static double cpu_ns(pid_t process)
{
    clockid_t clock;
    struct timespec time;
    errno = clock_getcpuclockid(process, &clock);
    check_system(errno == 0 && clock_gettime(clock, &time) == 0, "reading a CPU clock");
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static double larger(double a, double b)
{
    return a > b ? a : b;
}

/* Returns the number of steps, which is at least one. */
static double step_for(step_fn *step, double seconds)
{
    uint64_t end = now_ns() + (uint64_t)(seconds * 1e9);
    uint64_t steps = 0;
    do {
        step();
        steps++;
    } while (now_ns() < end);
    return (double)steps;
}

/* The clock starts and stops amid the traffic, so neither ramp-up nor draining is in the figure. */
static void measure_steps(const struct job *job, step_fn *step, pid_t server, double round_trip,
                          double seconds)
{
    if (job->test == BESIDE_BULK) {
        round_trip *= BULK_SLOWDOWN;
        usleep((useconds_t)(WARM_UP_ROUND_TRIPS * round_trip * 1e6)); /* bulk flows by itself */
    } else {
        step_for(step, larger(seconds / 2, WARM_UP_ROUND_TRIPS * round_trip));
    }
    double cpu = cpu_ns(0) + cpu_ns(server);
    uint64_t start = now_ns();
    double steps = step_for(step, larger(seconds, TIMED_ROUND_TRIPS * round_trip));
    double ns = (double)(now_ns() - start) / steps;
    cpu = (cpu_ns(0) + cpu_ns(server) - cpu) / steps;
    printf("%.6g %.6g %.6g\n", (double)job->size / ns, ns / 1e3, cpu / 1e3);
}

int main(int argc, char **argv)
{
    static struct job job;
    if (argc != 6)
        errx(2, "%s", usage);
    job.test = parse_test(argv[3]);
    start_fn *start = parse_side(argv[1], job.test);
    char *rest = argv[4];
    size_t smallest = (size_t)parse_positive(strsep(&rest, "-"));
    size_t largest = rest ? (size_t)parse_positive(rest) : smallest;
    double seconds = parse_positive(argv[5]);
    if (smallest == 0 || largest < smallest)
        errx(2, "%s", usage);

    job.is_loopback = strcmp(argv[2], "loopback") == 0;
    job.server = job.is_loopback ? "127.0.0.1" : PATH_FAR;
    struct path path = job.is_loopback ? (struct path){ 0 } : parse_path(argv[2]);
    int far = job.is_loopback ? -1 : make_hosts(&path);

    job.is_client = fork_pinned_peer();
    pid_t server = getpid();
    if (job.is_client) {
        receive_from_peer(&server, sizeof server);
    } else {
        check_system(job.is_loopback || setns(far, CLONE_NEWNET) == 0, "setns");
        send_to_peer(&server, sizeof server);
    }
    make_memory(&job, smallest, largest);
    measure_steps(&job, start(&job), server, path.round_trip_ms / 1e3, seconds);
    end_pair();
}
