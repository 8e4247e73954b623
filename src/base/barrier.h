/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Asymmetric memory barriers. When two threads each store a flag and then load the other's flag,
 * both need a full fence. With membarrier(2), the frequent side needs only compiler_barrier(),
 * because the rare side forces a fence on it by an interrupt.
 */
#pragma once

#include "base/compiler.h"

/*
 * These register the process for barrier_threads() and for barrier_processes(), and return whether
 * that barrier is cheap. If membarrier(2) is denied later, the barriers stay correct but take 10 ms
 * each, and these functions return false from then on.
 */
bool barrier_enable_threads(void);
bool barrier_enable_processes(void);

/* A full fence on every running thread of this process. */
void barrier_threads(void);

/* A full fence on every running thread of every process that has registered. */
void barrier_processes(void);

/* A full fence on the calling thread. */
static inline void barrier_full(void)
{
#if defined(__x86_64__)
    __asm__ volatile("lock orl $0, -4(%%rsp)" ::: "memory", "cc"); /* much cheaper than mfence */
#else
    __asm__ volatile("dmb ish" ::: "memory");
#endif
}

/* Earlier stores come before later ones. */
static inline void barrier_stores(void)
{
#if defined(__x86_64__)
    compiler_barrier();
#else
    __asm__ volatile("dmb ishst" ::: "memory");
#endif
}

/* Earlier loads come before later ones. */
static inline void barrier_loads(void)
{
#if defined(__x86_64__)
    compiler_barrier();
#else
    __asm__ volatile("dmb ishld" ::: "memory");
#endif
}
