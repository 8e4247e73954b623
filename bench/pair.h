/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What the benchmark programs share: a pair of processes, in which the client measures and the
 * server runs until the client exits. Any failure ends both processes, with a message.
 */
#ifndef WEFT_BENCH_PAIR_H
#define WEFT_BENCH_PAIR_H

#include <err.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { KIB = 1 << 10, MIB = 1 << 20 };

/* Ends the program unless a system call succeeded. */
static inline void check_system(bool succeeded, const char *what)
{
    if (!succeeded)
        err(1, "%s", what);
}

/* Parses an argument that must be a positive number. */
double parse_positive(const char *text);

/* Maps zeroed memory and faults it in. `sharing` is MAP_SHARED or MAP_PRIVATE. */
void *map_populated(size_t size, int sharing);

uint64_t now_ns(void);

/* Pins this process to the first (0) or second (1) of the CPUs that it may use. */
void pin_to_cpu(int which);

/* Starts a thread that runs until the process ends. */
void start_thread(void *(*run)(void *argument), void *argument);

/*
 * Forks a child that dies with this process. If the child exits first, this process fails. Returns
 * true in the parent.
 */
bool fork_peer(void);

/* As fork_peer(), but pins the parent (client) to the first CPU and the child to the second. */
bool fork_pinned_peer(void);

/* Exchange set-up data, such as an address, between the two sides of the latest fork_peer(). */
void send_to_peer(const void *data, size_t size);
void receive_from_peer(void *data, size_t size);

/* Warms up, runs batches of operations for about `seconds`, and returns the mean time of one. */
double mean_ns(void (*batch)(uint64_t count), double seconds);

/* In the parent, kills the children and exits. In a child, waits to be killed. */
_Noreturn void end_pair(void);

/* Prints the figure, then calls end_pair(). */
_Noreturn void finish_with_figure(double figure);

#endif
