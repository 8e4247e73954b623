/* SPDX-License-Identifier: BSD-3-Clause */
/* Processes, CPUs and the clock of the benchmark programs. */
#include "pair.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MAX_CHILDREN = 32, BATCHES = 50, WARM_UP_SHARE = 6 };

static pid_t children[MAX_CHILDREN];
static int child_count;
static int channel = -1;

double parse_positive(const char *text)
{
    char *end;
    double number = strtod(text, &end);
    if (*end || !(number > 0))
        errx(2, "'%s' is not a positive number", text);
    return number;
}

void *map_populated(size_t size, int sharing)
{
    void *data =
        mmap(NULL, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    check_system(data != MAP_FAILED, "mmap");
    return data;
}

uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

void pin_to_cpu(int which)
{
    cpu_set_t cpus;
    check_system(sched_getaffinity(0, sizeof cpus, &cpus) == 0, "sched_getaffinity");
    if (CPU_COUNT(&cpus) < 2)
        errx(1, "two CPUs are needed");
    size_t cpu = 0;
    while (!CPU_ISSET(cpu, &cpus) || which-- > 0)
        cpu++;
    CPU_ZERO(&cpus);
    CPU_SET(cpu, &cpus);
    check_system(sched_setaffinity(0, sizeof cpus, &cpus) == 0, "sched_setaffinity");
}

void start_thread(void *(*run)(void *argument), void *argument)
{
    pthread_t thread;
    errno = pthread_create(&thread, NULL, run, argument);
    check_system(errno == 0, "pthread_create");
}

/*
 * A child exits only on failure, and has printed the cause. The parent may be spinning on shared
 * memory and would never notice, so SIGCHLD ends it.
 */
static void on_child_exit(int number)
{
    (void)number;
    _exit(1);
}

bool fork_peer(void)
{
    int ends[2];
    pid_t parent = getpid();
    struct sigaction action = { .sa_handler = on_child_exit, .sa_flags = SA_NOCLDSTOP };
    if (child_count == MAX_CHILDREN)
        errx(1, "too many processes");
    check_system(sigaction(SIGCHLD, &action, NULL) == 0, "sigaction");
    check_system(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0, "socketpair");

    pid_t child = fork();
    check_system(child >= 0, "fork");
    channel = ends[child == 0];
    close(ends[child != 0]);
    if (child)
        children[child_count++] = child;
    else if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)
        _exit(1);
    return child != 0;
}

bool fork_pinned_peer(void)
{
    bool is_client = fork_peer();
    pin_to_cpu(!is_client);
    return is_client;
}

void send_to_peer(const void *data, size_t size)
{
    check_system(send(channel, data, size, 0) == (ssize_t)size, "send");
}

void receive_from_peer(void *data, size_t size)
{
    if (recv(channel, data, size, MSG_WAITALL) != (ssize_t)size)
        errx(1, "the other process has ended");
}

/* Returns the mean time of an operation. Batches double until reading the clock is negligible. */
static double run_batches_for(void (*batch)(uint64_t count), double ns, uint64_t *count)
{
    double spent = 0;
    uint64_t done = 0;
    do {
        uint64_t start = now_ns();
        batch(*count);
        double took = (double)(now_ns() - start);
        spent += took;
        done += *count;
        if (took < ns / BATCHES)
            *count *= 2;
    } while (spent < ns);
    return spent / (double)done;
}

double mean_ns(void (*batch)(uint64_t count), double seconds)
{
    uint64_t count = 1;
    batch(1); /* waits for the other side to start */
    run_batches_for(batch, seconds * 1e9 / WARM_UP_SHARE, &count);
    return run_batches_for(batch, seconds * 1e9, &count);
}

void finish_with_figure(double figure)
{
    printf("%.6g\n", figure);
    end_pair();
}

void end_pair(void)
{
    while (child_count == 0 && channel >= 0)
        pause();
    check_system(fflush(stdout) == 0, "standard output");

    /* Stop all children before killing any, or one would report the death of another. */
    signal(SIGCHLD, SIG_DFL);
    for (int i = 0; i < child_count; i++) {
        kill(children[i], SIGSTOP);
        waitpid(children[i], NULL, WUNTRACED);
    }
    for (int i = 0; i < child_count; i++) {
        kill(children[i], SIGKILL);
        waitpid(children[i], NULL, 0);
    }
    _exit(0);
}
