/* SPDX-License-Identifier: BSD-3-Clause */
/* Helpers for a drop-in's timeouts and background threads. */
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
 * As pthread_create(), but the thread blocks all signals, so that only the program's threads handle
 * them. It gets a 512 KiB stack if the default is smaller, or is too large to map or lock.
 */
static inline int background_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    const size_t fallback_size = (size_t)512 << 10;
    size_t size = 0;
    pthread_attr_t attributes;
    sigset_t all, before;

    pthread_attr_init(&attributes);
    pthread_attr_getstacksize(&attributes, &size);
    pthread_attr_setstacksize(&attributes, fallback_size);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, size > fallback_size ? NULL : &attributes, run, argument);
    if (error == EAGAIN)
        error = pthread_create(thread, &attributes, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return error;
}

#endif
