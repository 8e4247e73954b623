/* SPDX-License-Identifier: BSD-3-Clause */
/* Asymmetric barriers with membarrier(2), and a fallback for sandboxes that deny it. */
#include "base/barrier.h"

#include <errno.h>
#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"

#define LONGEST_KERNEL_TICK (10 * MILLISECOND)

/* A denial counts for all threads, and for ever: a seccomp filter is never lifted. */
static _Atomic bool threads_denied, processes_denied;

static bool membarrier(int command, _Atomic bool *denied)
{
    if (syscall(SYS_membarrier, command, 0, 0) == 0)
        return true;
    if (errno != ENOMEM)
        STORE_RELAXED(*denied, true);
    return false;
}

/*
 * The fallback for membarrier(2): wait until every other core has drained its store buffer. A core
 * does so within microseconds, and at the latest when the kernel's tick interrupts it. So after
 * this wait, either another thread's store is visible here, or that thread's next load sees the
 * caller's stores. An mprotect() would be faster, but it interrupts no core on Arm or on recent AMD
 * processors.
 */
static void outwait_store_buffers(void)
{
    barrier_full(); /* the caller's stores are visible before the wait begins */
    int64_t end = clock_after(LONGEST_KERNEL_TICK);
    struct timespec until = clock_timespec(end);
    while (clock_now() < end)
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
    barrier_full(); /* the caller's next loads come after the wait */
}

bool barrier_enable_threads(void)
{
    return !LOAD_RELAXED(threads_denied) &&
           membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, &threads_denied);
}

bool barrier_enable_processes(void)
{
    return !LOAD_RELAXED(processes_denied) &&
           membarrier(MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED, &processes_denied);
}

void barrier_threads(void)
{
    if (!membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED, &threads_denied))
        outwait_store_buffers();
}

void barrier_processes(void)
{
    if (!membarrier(MEMBARRIER_CMD_GLOBAL_EXPEDITED, &processes_denied))
        outwait_store_buffers();
}
