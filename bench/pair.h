/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What the benchmark programs share: a client that holds the clock, and a server that runs until
 * the client ends. Any failure ends both processes, with a message.
 */
#ifndef WEFT_BENCH_PAIR_H
#define WEFT_BENCH_PAIR_H

#include <err.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { KIB = 1 << 10, MIB = 1 << 20 };

/* Ends the program unless a system call succeeded. */
static inline void check(bool succeeded, const char *what)
{
    if (!succeeded)
        err(1, "%s", what);
}

/* Parses an argument that must be a positive number. */
double positive(const char *text);

/* Zeroed memory whose pages are all there. `sharing` is MAP_SHARED or MAP_PRIVATE. */
void *map(size_t size, int sharing);

uint64_t now_ns(void);

/* Keeps this process to the first (0) or second (1) of the CPUs that it may use. */
void pin(int which);

/* Starts a thread that runs until the process ends. */
void start_thread(void *(*run)(void *argument), void *argument);

/* Forks a process that ends with this one, and must not end sooner. Returns true in the parent. */
bool split(void);

/* As split(), for the client, on the first CPU, and its server, on the second. */
bool split_pinned(void);

/* Carry set-up data, such as an address, between the two sides of the latest split. */
void tell(const void *data, size_t size);
void hear(void *data, size_t size);

/* Warms up, runs batches of operations for about `seconds`, and returns the mean time of one. */
double mean_ns(void (*batch)(uint64_t count), double seconds);

/* Ends the program and those that it forked. In one of those, it waits for that. */
_Noreturn void end_pair(void);

/* Prints the figure first. */
_Noreturn void finish(double figure);

#endif
