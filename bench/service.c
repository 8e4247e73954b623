/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The cost of one call to an echo service that sleeps between calls, on Weft and on sockets.
 *
 *     service shm|tcp VARIANT pool|posted SECONDS
 *
 * Each side, Weft or sockets, has a server process and client processes of its own, none of them
 * pinned. The sides alternate in turns of SECONDS / 2. The program prints each turn's figures,
 * their medians, and the medians of the rounds' ratios.
 */
#include "service.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>

enum { ROUNDS = 11, MEAN_PAUSE_NS = 2000000, MAX_SAMPLES = 1 << 15 };

/* A client that never sleeps reads the clock once per this many calls. */
enum { BUSY_BURST = 64 };

static const struct variant {
    const char *name;
    bool one_context, event_loop; /* as in struct setup */
    bool busy;                    /* one client, which never sleeps */
} variants[] = {
    { .name = "contexts" },
    { .name = "queues", .one_context = true },
    { .name = "poll", .event_loop = true },
    { .name = "queues-poll", .one_context = true, .event_loop = true },
    { .name = "busy", .busy = true },
};

/* The rate is in millions of calls a second. The other figures are per call, with times in us. */
enum { CPU, SERVER_CPU, LATENCY, SWITCHES, RATE, FIGURES };
static const char *const figure_names[FIGURES] = { "cpu", "server", "lat", "switches", "rate" };

/* The CPU time and context switches of all threads of a process. */
struct usage {
    double cpu_us, switches;
};

/*
 * One side's server and clients. This memory is shared with the parent, which starts each turn.
 * Each process writes only its own figures, and the barrier orders all accesses.
 */
struct group {
    const struct service *service;
    pthread_barrier_t barrier;
    union endpoint endpoints[WORKERS];
    uint64_t turn_end_ns;
    struct usage server;
    struct client {
        struct usage usage;
        size_t samples;
        double latencies_us[MAX_SAMPLES];
    } clients[CLIENTS];
};

static struct setup setup;
static int client_count, burst;

/* ---- The server and the clients ---- */

static struct usage usage_since(struct usage start)
{
    struct timespec cpu;
    struct rusage counts;
    check_system(clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &cpu) == 0, "clock_gettime");
    check_system(getrusage(RUSAGE_SELF, &counts) == 0, "getrusage");
    return (struct usage){
        .cpu_us = (double)cpu.tv_sec * 1e6 + (double)cpu.tv_nsec / 1e3 - start.cpu_us,
        .switches = (double)(counts.ru_nvcsw + counts.ru_nivcsw) - start.switches,
    };
}

static void call_and_check(const struct service *service)
{
    static uint32_t message[MESSAGE_SIZE / sizeof(uint32_t)];
    char reply[MESSAGE_SIZE];
    for (uint32_t i = 0; i < sizeof message / sizeof *message; i++)
        message[i] += i + 1;
    service->call(message, reply);
    if (memcmp(message, reply, MESSAGE_SIZE) != 0)
        errx(1, "%s: a reply differs from its request", service->name);
}

/* Sleeps for 0.5 to 1.5 times the mean pause, so that the clients do not synchronise. */
static void pause_at_random(void)
{
    nanosleep(&(struct timespec){ .tv_nsec = MEAN_PAUSE_NS / 2 + random() % MEAN_PAUSE_NS }, NULL);
}

static void make_calls(const struct group *group, struct client *client)
{
    uint64_t end;
    client->samples = 0;
    do {
        if (burst == 1)
            pause_at_random();
        uint64_t start = now_ns();
        for (int i = 0; i < burst; i++)
            call_and_check(group->service);
        end = now_ns();
        client->latencies_us[client->samples++] = (double)(end - start) / 1e3 / burst;
    } while (end < group->turn_end_ns && client->samples < MAX_SAMPLES);
}

/* A turn has three barriers: at its start, at its end, and once the figures are stored. */
static _Noreturn void take_turns(struct group *group, struct client *client)
{
    for (;;) {
        pthread_barrier_wait(&group->barrier);
        struct usage start = usage_since((struct usage){ 0 });
        if (client)
            make_calls(group, client);
        pthread_barrier_wait(&group->barrier);
        *(client ? &client->usage : &group->server) = usage_since(start);
        pthread_barrier_wait(&group->barrier);
    }
}

static struct group *start_group(const struct service *service)
{
    struct group *group = map_populated(sizeof *group, MAP_SHARED);
    pthread_barrierattr_t shared;
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&group->barrier, &shared, (unsigned)client_count + 2);
    group->service = service;

    char listening = 0;
    if (!fork_peer()) {
        service->serve(&setup, group->endpoints);
        send_to_peer(&listening, sizeof listening);
        take_turns(group, NULL);
    }
    receive_from_peer(&listening, sizeof listening);
    for (int i = 0; i < client_count; i++) {
        if (fork_peer())
            continue;
        srandom((unsigned)i + 1);
        service->connect(&setup, &group->endpoints[i % WORKERS]);
        take_turns(group, &group->clients[i]);
    }
    return group;
}

/* ---- The figures ---- */

static int compare_doubles(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* Sorts the values. */
static double median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, compare_doubles);
    return values[count / 2];
}

static void compute_figures(const struct group *group, double elapsed_us, double figures[FIGURES])
{
    static double latencies[CLIENTS * MAX_SAMPLES];
    struct usage all = group->server;
    size_t samples = 0;
    for (int i = 0; i < client_count; i++) {
        const struct client *client = &group->clients[i];
        memcpy(latencies + samples, client->latencies_us, client->samples * sizeof *latencies);
        samples += client->samples;
        all.cpu_us += client->usage.cpu_us;
        all.switches += client->usage.switches;
    }
    double calls = (double)samples * burst;
    figures[CPU] = all.cpu_us / calls;
    figures[SERVER_CPU] = group->server.cpu_us / calls;
    figures[LATENCY] = median(latencies, samples);
    figures[SWITCHES] = all.switches / calls;
    figures[RATE] = calls / elapsed_us;
}

static void run_turn(struct group *group, double seconds, double figures[FIGURES])
{
    uint64_t start = now_ns();
    group->turn_end_ns = start + (uint64_t)(seconds * 1e9);
    pthread_barrier_wait(&group->barrier);
    pthread_barrier_wait(&group->barrier);
    double elapsed_us = (double)(now_ns() - start) / 1e3;
    pthread_barrier_wait(&group->barrier);
    compute_figures(group, elapsed_us, figures);
}

static void print_figures(const char *side, const double figures[FIGURES])
{
    printf(" %-8s", side);
    for (int i = 0; i < FIGURES; i++)
        printf(" %10.4g", figures[i]);
    putchar('\n');
}

static void print_medians(const char *side, double rounds[ROUNDS][FIGURES])
{
    double medians[FIGURES], values[ROUNDS];
    for (int i = 0; i < FIGURES; i++) {
        for (int round = 0; round < ROUNDS; round++)
            values[round] = rounds[round][i];
        medians[i] = median(values, ROUNDS);
    }
    printf("median");
    print_figures(side, medians);
}

static void compare_sides(double turn_seconds)
{
    struct group *groups[2];
    double figures[2][ROUNDS][FIGURES], ratios[ROUNDS][FIGURES];
    groups[0] = start_group(&weft_service);
    groups[1] = start_group(&socket_service);
    for (int turn = 0; turn < 4; turn++) /* two turns finish the set-up, and two warm up */
        run_turn(groups[turn % 2], turn_seconds, figures[0][0]);

    printf("%-6s %-8s", "round", "side");
    for (int i = 0; i < FIGURES; i++)
        printf(" %10s", figure_names[i]);
    putchar('\n');
    for (int round = 0; round < ROUNDS; round++) {
        for (int side = 0; side < 2; side++) {
            run_turn(groups[side], turn_seconds, figures[side][round]);
            printf("%-6d", round + 1);
            print_figures(groups[side]->service->name, figures[side][round]);
        }
        for (int i = 0; i < FIGURES; i++)
            ratios[round][i] = figures[0][round][i] / figures[1][round][i];
    }
    for (int side = 0; side < 2; side++)
        print_medians(groups[side]->service->name, figures[side]);
    print_medians("ratio", ratios);
}

/* ---- Arguments ---- */

static _Noreturn void exit_with_usage(void)
{
    errx(2, "usage: service shm|tcp contexts|queues|poll|queues-poll|busy pool|posted SECONDS");
}

/* Returns whether `word` is the second of its two allowed values. */
static bool parse_choice(const char *word, const char *first, const char *second)
{
    if (strcmp(word, first) != 0 && strcmp(word, second) != 0)
        exit_with_usage();
    return strcmp(word, second) == 0;
}

static const struct variant *find_variant(const char *name)
{
    for (size_t i = 0; i < sizeof variants / sizeof *variants; i++) {
        if (strcmp(variants[i].name, name) == 0)
            return &variants[i];
    }
    exit_with_usage();
}

int main(int argc, char **argv)
{
    if (argc != 5)
        exit_with_usage();
    const struct variant *variant = find_variant(argv[2]);
    setup = (struct setup){
        .transport = parse_choice(argv[1], "shm", "tcp") ? "tcp" : "shm",
        .one_context = variant->one_context,
        .event_loop = variant->event_loop,
        .posted = parse_choice(argv[3], "pool", "posted"),
    };
    client_count = variant->busy ? 1 : CLIENTS;
    burst = variant->busy ? BUSY_BURST : 1;
    compare_sides(parse_positive(argv[4]) / 2);
    end_pair();
}
