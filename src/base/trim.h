/* SPDX-License-Identifier: BSD-3-Clause */
/* Giving freed memory back to the system once a burst is over. */
#pragma once

#include "base/loop.h"

/* Ready when zeroed. */
struct trim {
    size_t freed;   /* bytes since the timer last started or expired */
    size_t busiest; /* the most bytes freed in one period of this burst */
    struct timer timer;
    struct loop *loop;
};

enum { TRIM_THRESHOLD = 4 << 20 }; /* bytes freed that make a burst */

/* Starts the timer that waits for a burst to end. `bytes` is the size of the latest free. */
void trim_begin(struct trim *trim, struct loop *loop, size_t bytes);
