/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A recursive lock that costs no atomic instruction while one thread has it to itself.
 *
 * It is a mutex until one thread has taken it many times in a row. That thread is then favoured,
 * and enters by marking its seat. Any other takes the mutex, withdraws the favour, and waits for
 * the seat to empty.
 */
#pragma once

#include <pthread.h>

#include "base/compiler.h"

enum { LOCK_SEATS = 16 };

/*
 * A seat is one thread's for good: a thread that was preempted on its way in may mark it long after
 * the favour has passed to another.
 */
struct seat {
    _Atomic uintptr_t thread;
    _Atomic bool taken;
};

struct lock {
    _Atomic(struct seat *) favoured; /* `nobody` while the lock is a mutex */
    _Atomic uintptr_t holder;
    struct seat *held_by; /* null if held through the mutex */
    unsigned nesting;     /* acquisitions beyond the first */
    struct seat seats[LOCK_SEATS], nobody;

    pthread_mutex_t mutex;
    _Atomic unsigned contenders;
    uintptr_t last_thread;
    unsigned streak; /* of acquisitions by last_thread */
    bool can_favour;
    struct lock *next_spare;
};

/* A lock's memory is never freed, so a call that races with the end of its owner can still take it.
 */
struct lock *lock_create(void);
void lock_recycle(struct lock *lock);

void lock_acquire_mutex(struct lock *lock);
void lock_release_mutex(struct lock *lock);

static inline bool lock_held(const struct lock *lock)
{
    return LOAD_RELAXED(lock->holder) == thread_self();
}

/* For the holder: whether no other thread has taken it since this one last did. */
static inline bool lock_is_uncontested(const struct lock *lock)
{
    return lock->held_by || lock->streak > 0;
}

static ALWAYS_INLINE void lock_acquire(struct lock *lock)
{
    if (lock_held(lock)) {
        lock->nesting++;
        return;
    }
    struct seat *seat = LOAD_RELAXED(lock->favoured);
    if (LIKELY(LOAD_RELAXED(seat->thread) == thread_self())) {
        STORE_RELAXED(seat->taken, true);
        /* Orders the store before the load, together with the rival's barrier_threads(). */
        compiler_barrier();
        if (LIKELY(LOAD_ACQUIRE(lock->favoured) == seat)) {
            STORE_RELAXED(lock->holder, thread_self());
            lock->held_by = seat;
            return;
        }
        STORE_RELEASE(seat->taken, false);
    }
    lock_acquire_mutex(lock);
}

static ALWAYS_INLINE void lock_release(struct lock *lock)
{
    if (lock->nesting) {
        lock->nesting--;
        return;
    }
    struct seat *seat = lock->held_by;
    STORE_RELAXED(lock->holder, 0);
    if (LIKELY(seat))
        STORE_RELEASE(seat->taken, false); /* publishes the section to whoever waits for the seat */
    else
        lock_release_mutex(lock);
}
