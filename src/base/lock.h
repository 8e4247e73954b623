/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A recursive lock that costs no atomic instruction while one thread has it to itself.
 *
 * It is a mutex until one thread has taken it many times in a row. The lock is then biased to that
 * thread, which enters by raising the depth in its thread slot. Any other thread takes the mutex,
 * revokes the bias, and waits for that depth to fall to zero.
 */
#pragma once

#include <pthread.h>

#include "base/compiler.h"

/*
 * A slot belongs to one thread until that thread exits: one that was preempted on its way in may
 * write its depth long after the bias has passed to another.
 */
struct thread_slot {
    _Atomic uintptr_t thread; /* 0 while the slot is free */
    _Atomic unsigned depth;   /* the acquisitions that its thread has not released */
    struct thread_slot *next_of_lock, *next_of_thread;
};

struct lock {
    /* Any thread may follow these to a slot just allocated, hence their release and acquire. */
    _Atomic(struct thread_slot *) bias;    /* `unbiased` while the lock is a mutex */
    _Atomic(struct thread_slot *) held_by; /* the latest holder's */
    struct thread_slot unbiased;           /* matches no thread */
    struct thread_slot mutex_owner;

    pthread_mutex_t mutex; /* guards what follows, but for `waiters` */
    pthread_cond_t owner_changed;
    _Atomic unsigned waiters;
    uintptr_t last_owner;
    unsigned streak;      /* of acquisitions by last_owner */
    int64_t hand_over_at; /* when last_owner must let a waiter in; 0 until it has seen one */
    struct thread_slot *slots;
    struct lock *next_spare;
};

/* A lock's memory is never freed, so a call that races with its owner's end can still take it. */
struct lock *lock_create(void);
void lock_recycle(struct lock *lock);

void lock_acquire_slow(struct lock *lock);
void lock_release_slow(struct lock *lock);

static inline bool lock_held(const struct lock *lock)
{
    const struct thread_slot *slot = LOAD_ACQUIRE(lock->held_by);
    return LOAD_RELAXED(slot->thread) == thread_self() && LOAD_RELAXED(slot->depth);
}

/*
 * For the holder, around a call of the program's code in the middle of the engine's work. A sealed
 * lock matches no thread, so the holder's next acquisition takes the slow path, and can be refused.
 */
static inline void lock_set_in_callback(struct lock *lock, bool in_callback)
{
    STORE_RELAXED(LOAD_RELAXED(lock->held_by)->thread, thread_self() | in_callback);
}

static inline bool lock_is_in_callback(const struct lock *lock)
{
    return LOAD_RELAXED(LOAD_ACQUIRE(lock->held_by)->thread) == (thread_self() | 1);
}

/* For the holder: whether it has acquired it more than once. */
static inline bool lock_is_nested(const struct lock *lock)
{
    return LOAD_RELAXED(LOAD_RELAXED(lock->held_by)->depth) > 1;
}

/* For the holder: whether no other thread has taken it since this one last did. */
static inline bool lock_is_uncontended(const struct lock *lock)
{
    return LOAD_RELAXED(lock->held_by) != &lock->mutex_owner || lock->streak > 0;
}

/* Gives the thread's slot; or null, with nothing done, unless the lock is biased to this thread. */
static ALWAYS_INLINE struct thread_slot *lock_acquire_fast(struct lock *lock)
{
    struct thread_slot *slot = LOAD_ACQUIRE(lock->bias);
    if (UNLIKELY(LOAD_RELAXED(slot->thread) != thread_self()))
        return NULL;
    unsigned depth = LOAD_RELAXED(slot->depth);
    STORE_RELAXED(slot->depth, depth + 1);
    /* Orders the store before the load, together with the revoker's barrier_threads(). */
    compiler_barrier();
    if (UNLIKELY(LOAD_ACQUIRE(lock->bias) != slot)) {
        STORE_RELEASE(slot->depth, depth);
        return NULL;
    }
    STORE_RELEASE(lock->held_by, slot);
    ASSUME(slot);
    return slot;
}

static ALWAYS_INLINE void lock_acquire(struct lock *lock)
{
    if (UNLIKELY(!lock_acquire_fast(lock)))
        lock_acquire_slow(lock);
}

/* Undoes lock_acquire_fast(). */
static ALWAYS_INLINE void lock_release_slot(struct thread_slot *slot)
{
    /* Publishes the section to a revoker that waits for this depth. */
    STORE_RELEASE(slot->depth, LOAD_RELAXED(slot->depth) - 1);
}

/* False, with nothing done, if it is held through the mutex. */
static ALWAYS_INLINE bool lock_release_fast(struct lock *lock)
{
    struct thread_slot *slot = LOAD_RELAXED(lock->held_by);
    if (UNLIKELY(slot == &lock->mutex_owner))
        return false;
    lock_release_slot(slot);
    return true;
}

static ALWAYS_INLINE void lock_release(struct lock *lock)
{
    if (UNLIKELY(!lock_release_fast(lock)))
        lock_release_slow(lock);
}
