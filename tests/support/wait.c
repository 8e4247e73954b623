/* SPDX-License-Identifier: BSD-3-Clause */
/* The clock, and bounded waits. */
#include "harness.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <time.h>

static struct timespec to_timespec(int64_t us)
{
    return (struct timespec){ .tv_sec = us / SECOND, .tv_nsec = us % SECOND * 1000 };
}

int64_t now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec / 1000;
}

void sleep_us(int64_t duration)
{
    struct timespec until = to_timespec(now_us() + duration);
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR)
        continue;
}

bool is_readable_within(int fd, int64_t timeout_us)
{
    int64_t deadline = now_us() + timeout_us;
    for (;;) {
        int64_t left = deadline - now_us();
        struct timespec timeout = to_timespec(left > 0 ? left : 0);
        int ready = ppoll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, &timeout, NULL);
        if (ready >= 0)
            return ready > 0;
        assert_int_equal(errno, EINTR);
    }
}

void wait_a_moment(int64_t began, const char *condition, const char *file, int line)
{
    int64_t waited = now_us() - began;
    if (waited > PATIENCE_US)
        fail_at(file, line, "gave up waiting until %s", condition);
    if (waited < MILLISECOND)
        sched_yield();
    else
        sleep_us(MILLISECOND / 5);
}

__attribute__((no_sanitize("thread"))) uint8_t peek_byte(const void *address)
{
    uint8_t value = *(const volatile uint8_t *)address;
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return value;
}

__attribute__((no_sanitize("thread"))) uint64_t peek_word(const void *address)
{
    uint64_t value = *(const volatile uint64_t *)address;
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return value;
}
