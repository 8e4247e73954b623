/* SPDX-License-Identifier: BSD-3-Clause */
/* membarrier(2). */
#include "base/barrier.h"

#include <errno.h>
#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"

#define LONGEST_KERNEL_TICK (10 * MILLISECOND)

/* For good, and for all threads: a seccomp filter may bind only some, and is never lifted. */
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
 * The barrier without membarrier(2). A core drains its stores within microseconds, and at the
 * latest when the kernel's tick interrupts it. So after this wait, another thread's store is
 * visible here unless the load that follows it there sees the caller's earlier stores. Changing a
 * page's rights would be quicker, but interrupts no core on Arm or on recent AMD processors.
 */
static void outwait_store_buffers(void)
{
    barrier_full(); /* the caller's stores are visible before the wait begins */
    int64_t end = clock_after(LONGEST_KERNEL_TICK);
    struct timespec until = clock_timespec(end);
    while (clock_now() < end)
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
    barrier_full(); /* the caller's loads come after it */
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
