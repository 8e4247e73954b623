/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Asymmetric memory barriers. Where two threads each store and then load the other's flag, both
 * need a full fence. With membarrier(2) the frequent side needs only compiler_barrier(), because
 * the rare side interrupts it with one.
 */
#pragma once

#include "base/compiler.h"

/*
 * Each registers this process and tells whether the matching barrier is cheap. If membarrier(2) is
 * denied later, the barriers still hold but take 10 ms each, and these turn false for good.
 */
bool barrier_enable_threads(void);
bool barrier_enable_processes(void);

/* A full fence on every running thread of this process. */
void barrier_threads(void);

/* A full fence on every running thread of every process that has registered. */
void barrier_processes(void);

/* The symmetric kind. */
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
