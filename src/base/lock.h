/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The context's lock. It is recursive, and costs no atomic instruction while one thread has it to
 * itself.
 *
 * It starts as a mutex. When one thread has taken it many times in a row, the lock is biased to
 * that thread, which from then on enters by incrementing the depth in its thread slot. Any other
 * thread takes the mutex, revokes the bias with membarrier(2), and waits for that depth to reach
 * zero. The lock is then a mutex again, until some thread earns the bias.
 *
 * A lock is created with its context. When the context closes, the lock is kept for the next
 * context, and never freed: a call that races with weft_close() can still take it, and then finds
 * its handle stale.
 */
#pragma once

#include <pthread.h>

#include "base/compiler.h"

/*
 * A slot belongs to one thread until that thread exits. It cannot be reused sooner: a thread that
 * was preempted while entering may write its depth long after the bias was revoked.
 */
struct thread_slot {
    _Atomic uintptr_t thread; /* 0 while the slot is free */
    _Atomic unsigned depth;   /* the acquisitions that its thread has not released */
    struct thread_slot *next_of_lock, *next_of_thread;
};

struct lock {
    /*
     * Any thread may follow these two to a newly allocated slot, so they use release and acquire.
     */
    _Atomic(struct thread_slot *) bias;    /* points to `unbiased` while the lock is a mutex */
    _Atomic(struct thread_slot *) held_by; /* the slot of the latest holder */
    struct thread_slot unbiased;           /* matches no thread */
    struct thread_slot mutex_owner;

    pthread_mutex_t mutex; /* guards the fields below, except `waiters` */
    pthread_cond_t owner_changed;
    _Atomic unsigned waiters;
    uintptr_t last_owner;
    unsigned streak;      /* acquisitions in a row by `last_owner` */
    int64_t hand_over_at; /* when `last_owner` must yield to a waiter; 0 if none was seen */
    struct thread_slot *slots;
    struct lock *next_spare;
};

/*
 * Null if memory has run out. lock_recycle() takes the place of a free; see the top of this file.
 */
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
 * Brackets a callback into the program that must not call Weft. The holder's slot then matches no
 * thread, so a nested call misses the fast path, and handle_lock_slow() can refuse it.
 */
static inline void lock_set_in_callback(struct lock *lock, bool in_callback)
{
    STORE_RELAXED(LOAD_RELAXED(lock->held_by)->thread, thread_self() | in_callback);
}

static inline bool lock_is_in_callback(const struct lock *lock)
{
    return LOAD_RELAXED(LOAD_ACQUIRE(lock->held_by)->thread) == (thread_self() | 1);
}

/* Whether the holder, which is the caller, has acquired the lock more than once. */
static inline bool lock_is_nested(const struct lock *lock)
{
    return LOAD_RELAXED(LOAD_RELAXED(lock->held_by)->depth) > 1;
}

/* Whether the holder, which is the caller, was also the previous holder. */
static inline bool lock_is_uncontended(const struct lock *lock)
{
    return LOAD_RELAXED(lock->held_by) != &lock->mutex_owner || lock->streak > 0;
}

/*
 * If the lock is biased to this thread, acquires it and returns the thread's slot. Otherwise null.
 */
static ALWAYS_INLINE struct thread_slot *lock_acquire_fast(struct lock *lock)
{
    struct thread_slot *slot = LOAD_ACQUIRE(lock->bias);
    if (UNLIKELY(LOAD_RELAXED(slot->thread) != thread_self()))
        return NULL;
    unsigned depth = LOAD_RELAXED(slot->depth);
    STORE_RELAXED(slot->depth, depth + 1);
    /* Orders the depth's store before the bias's load, paired with revoke_bias()'s barrier. */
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
    /* Publishes the critical section to a revoker that waits for this depth. */
    STORE_RELEASE(slot->depth, LOAD_RELAXED(slot->depth) - 1);
}

/* Releases a lock that is held by bias. False, with nothing done, if the mutex is held. */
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
