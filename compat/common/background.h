/* SPDX-License-Identifier: BSD-3-Clause */
/* What a drop-in needs to work behind the program's back: a clock, and threads of its own. */
#ifndef COMPAT_BACKGROUND_H
#define COMPAT_BACKGROUND_H

#include <errno.h>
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

/*
 * As pthread_create(), for a thread that leaves all signals to the program's. It gets a modest
 * stack if the default is smaller, or is more than can be mapped or locked.
 */
static inline int background_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    const size_t modest = (size_t)512 << 10;
    size_t size = 0;
    pthread_attr_t attributes;
    sigset_t all, before;

    pthread_attr_init(&attributes);
    pthread_attr_getstacksize(&attributes, &size);
    pthread_attr_setstacksize(&attributes, modest);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, size > modest ? NULL : &attributes, run, argument);
    if (error == EAGAIN)
        error = pthread_create(thread, &attributes, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return error;
}

#endif
