/* SPDX-License-Identifier: BSD-3-Clause */
/* Seeded random numbers. */
#include "harness.h"

#include <stdlib.h>

uint64_t test_seed(void)
{
    const char *chosen = getenv("TEST_SEED");
    return chosen ? strtoull(chosen, NULL, 10) : 1;
}

uint64_t scramble(uint64_t value)
{
    value = (value ^ value >> 31) * UINT64_C(0x9e3779b97f4a7c15) + 1;
    value = (value ^ value >> 29) * UINT64_C(0xbf58476d1ce4e5b9);
    return value ^ value >> 32;
}

size_t random_below(uint64_t *state, size_t limit)
{
    *state = scramble(*state);
    return *state % limit;
}

void random_fill(uint64_t *state, void *data, size_t length)
{
    for (uint8_t *byte = data; length > 0; length--)
        *byte++ = (uint8_t)random_below(state, 256);
}
