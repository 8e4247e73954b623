/* SPDX-License-Identifier: BSD-3-Clause */
/* What a drop-in needs to work behind the program's back: a clock, and threads of its own. */
#ifndef COMPAT_BACKGROUND_H
#define COMPAT_BACKGROUND_H

#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <time.h>

/* CLOCK_MONOTONIC, in microseconds. */
static inline int64_t monotonic_us(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000) + now.tv_nsec / 1000;
}

/* As pthread_create(), for a thread that leaves all signals to the program's. */
static inline int background_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

#endif
