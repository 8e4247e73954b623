/* SPDX-License-Identifier: BSD-3-Clause */
/* Counts what a process asks of the system in a steady state. */
#ifndef TESTS_RDMA_STEADY_H
#define TESTS_RDMA_STEADY_H

#include "quirks.h"

enum { WARM_ROUNDS = 5, STEADY_ROUNDS = 50 };

/* A cache may still grow now and then, but nothing is allocated for each message. */
static inline void assert_steady(void (*round)(size_t length), size_t length)
{
    for (int i = 0; i < WARM_ROUNDS; i++)
        round(length);
    size_t registrations = quirks()->registrations;
    size_t allocations = quirks()->allocations;
    for (int i = 0; i < STEADY_ROUNDS; i++)
        round(length);
    assert_int_equal(quirks()->registrations - registrations, 0);
    assert_in_range(quirks()->allocations - allocations, 0, STEADY_ROUNDS / 10);
}

#endif
