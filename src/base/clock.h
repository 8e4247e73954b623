/* SPDX-License-Identifier: BSD-3-Clause */
/* Monotonic time, in microseconds. */
#pragma once

#include <stdint.h>
#include <time.h>

#define MILLISECOND INT64_C(1000)
#define SECOND INT64_C(1000000)
#define NEVER INT64_MAX

static inline int64_t clock_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND * 1000 + now.tv_nsec;
}

static inline int64_t clock_now(void)
{
    return clock_now_ns() / 1000;
}

/* The deadline of a timeout that starts now. NEVER if the timeout is negative. */
static inline int64_t clock_after(int64_t timeout)
{
    return timeout < 0 || timeout > NEVER / 2 ? NEVER : clock_now() + timeout;
}

static inline struct timespec clock_timespec(int64_t time)
{
    return (struct timespec){ .tv_sec = time / SECOND, .tv_nsec = time % SECOND * 1000 };
}
