/* SPDX-License-Identifier: BSD-3-Clause */
/* membarrier(2). */
#include "base/barrier.h"

#include <errno.h>
#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool membarrier(int command)
{
    return syscall(SYS_membarrier, command, 0, 0) == 0;
}

/* Once registered, the call can fail only for want of kernel memory, which passes. */
static void insist(int command)
{
    while (!membarrier(command) && errno == ENOMEM)
        sched_yield();
}

bool barrier_enable_threads(void)
{
    return membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
}

bool barrier_enable_processes(void)
{
    return membarrier(MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED);
}

void barrier_threads(void)
{
    insist(MEMBARRIER_CMD_PRIVATE_EXPEDITED);
}

void barrier_processes(void)
{
    insist(MEMBARRIER_CMD_GLOBAL_EXPEDITED);
}
