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
    _Atomic unsigned depth; /* its thread's acquisitions; 0 while it is empty */
};

struct lock {
    _Atomic(struct seat *) favoured; /* `nobody` while the lock is a mutex */
    _Atomic(struct seat *) held_by;  /* the latest holder's */
    struct seat seats[LOCK_SEATS], nobody;
    struct seat guest; /* of whoever holds the mutex */

    pthread_mutex_t mutex;
    _Atomic unsigned contenders;
    uintptr_t last_thread;
    unsigned streak; /* of acquisitions by last_thread */
    bool can_favour;
    struct lock *next_spare;
};

/* A lock's memory is never freed, so a call that races with its owner's end can still take it. */
struct lock *lock_create(void);
void lock_recycle(struct lock *lock);

void lock_acquire_slowly(struct lock *lock);
void lock_release_guest(struct lock *lock);

static inline bool lock_held(const struct lock *lock)
{
    const struct seat *seat = LOAD_RELAXED(lock->held_by);
    return LOAD_RELAXED(seat->thread) == thread_self() && LOAD_RELAXED(seat->depth);
}

/* For the holder: whether it has acquired it more than once. */
static inline bool lock_is_nested(const struct lock *lock)
{
    return LOAD_RELAXED(LOAD_RELAXED(lock->held_by)->depth) > 1;
}

/* For the holder: whether no other thread has taken it since this one last did. */
static inline bool lock_is_uncontested(const struct lock *lock)
{
    return LOAD_RELAXED(lock->held_by) != &lock->guest || lock->streak > 0;
}

/* False, with nothing done, unless this thread is favoured. */
static ALWAYS_INLINE bool lock_acquire_quickly(struct lock *lock)
{
    struct seat *seat = LOAD_RELAXED(lock->favoured);
    if (UNLIKELY(LOAD_RELAXED(seat->thread) != thread_self()))
        return false;
    unsigned depth = LOAD_RELAXED(seat->depth);
    STORE_RELAXED(seat->depth, depth + 1);
    /* Orders the store before the load, together with the rival's barrier_threads(). */
    compiler_barrier();
    if (UNLIKELY(LOAD_ACQUIRE(lock->favoured) != seat)) {
        STORE_RELEASE(seat->depth, depth);
        return false;
    }
    STORE_RELAXED(lock->held_by, seat);
    return true;
}

static ALWAYS_INLINE void lock_acquire(struct lock *lock)
{
    if (UNLIKELY(!lock_acquire_quickly(lock)))
        lock_acquire_slowly(lock);
}

/* False, with nothing done, if it is held through the mutex. */
static ALWAYS_INLINE bool lock_release_quickly(struct lock *lock)
{
    struct seat *seat = LOAD_RELAXED(lock->held_by);
    if (UNLIKELY(seat == &lock->guest))
        return false;
    /* Publishes the section to whoever waits for the seat. */
    STORE_RELEASE(seat->depth, LOAD_RELAXED(seat->depth) - 1);
    return true;
}

static ALWAYS_INLINE void lock_release(struct lock *lock)
{
    if (UNLIKELY(!lock_release_quickly(lock)))
        lock_release_guest(lock);
}
