/* SPDX-License-Identifier: BSD-3-Clause */
/* The slow half of the lock: the mutex, and giving and withdrawing the favour. */
#include "base/lock.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "base/barrier.h"
#include "base/clock.h"

enum {
    FAVOUR_STREAK = 512, /* enough acquisitions to pay for the barrier that will end the favour */
    FAIR_STREAK = 8,     /* beyond it, a thread lets a contender in */
    SPINS = 128,
    NAP_US = 20,
};

/* Pushed and emptied with single atomic steps, so that fork() cannot catch it half changed. */
static _Atomic(struct lock *) spare_locks;

void lock_recycle(struct lock *lock)
{
    lock->next_spare = atomic_load(&spare_locks);
    while (!atomic_compare_exchange_weak(&spare_locks, &lock->next_spare, lock))
        continue;
}

static struct lock *take_spare(void)
{
    struct lock *lock = atomic_exchange(&spare_locks, NULL);
    for (struct lock *rest = lock ? lock->next_spare : NULL, *next = NULL; rest; rest = next) {
        next = rest->next_spare;
        lock_recycle(rest);
    }
    return lock;
}

struct lock *lock_create(void)
{
    bool can_favour = barrier_enable_threads();
    struct lock *lock = take_spare();
    if (lock)
        return lock;

    size_t size = round_up(sizeof *lock, CACHE_LINE);
    lock = aligned_alloc(CACHE_LINE, size);
    if (!lock)
        return NULL;
    memset(lock, 0, size);
    atomic_init(&lock->favoured, &lock->nobody);
    atomic_init(&lock->held_by, &lock->guest);
    lock->mutex = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
    lock->can_favour = can_favour;
    return lock;
}

static void withdraw_favour(struct lock *lock)
{
    struct seat *seat = LOAD_RELAXED(lock->favoured);
    if (seat == &lock->nobody)
        return;
    STORE_RELAXED(lock->favoured, &lock->nobody);
    /* Now the favoured thread either sees that store, or its mark on the seat is seen here. */
    barrier_threads();
    /* It leaves without a look behind, so there is no wake-up to wait for. */
    for (unsigned tries = 0; LOAD_ACQUIRE(seat->depth); tries++) {
        struct timespec nap = clock_timespec(NAP_US);
        if (tries < SPINS)
            cpu_relax();
        else
            nanosleep(&nap, NULL);
    }
}

static void acquire_mutex(struct lock *lock)
{
    uintptr_t self = thread_self();
    if (pthread_mutex_trylock(&lock->mutex) != 0) {
        atomic_fetch_add_explicit(&lock->contenders, 1, memory_order_relaxed);
        pthread_mutex_lock(&lock->mutex);
        atomic_fetch_sub_explicit(&lock->contenders, 1, memory_order_relaxed);
    }
    withdraw_favour(lock);
    lock->streak = lock->last_thread == self ? lock->streak + 1 : 0;
    lock->last_thread = self;
    STORE_RELAXED(lock->guest.thread, self);
    STORE_RELAXED(lock->held_by, &lock->guest);
}

void lock_acquire_slowly(struct lock *lock)
{
    if (!lock_held(lock))
        acquire_mutex(lock);
    struct seat *seat = LOAD_RELAXED(lock->held_by);
    STORE_RELAXED(seat->depth, LOAD_RELAXED(seat->depth) + 1);
}

static void favour_self(struct lock *lock)
{
    for (struct seat *seat = lock->seats; seat < lock->seats + LOCK_SEATS; seat++) {
        uintptr_t thread = LOAD_RELAXED(seat->thread);
        if (!thread || thread == thread_self()) {
            STORE_RELAXED(seat->thread, thread_self());
            STORE_RELEASE(lock->favoured, seat);
            break;
        }
    }
    lock->streak = 0;
}

void lock_release_guest(struct lock *lock)
{
    unsigned depth = LOAD_RELAXED(lock->guest.depth) - 1;
    STORE_RELAXED(lock->guest.depth, depth);
    if (depth)
        return;
    bool contended = LOAD_RELAXED(lock->contenders) > 0;
    bool give_way = contended && lock->streak >= FAIR_STREAK;
    if (!contended && lock->streak >= FAVOUR_STREAK && lock->can_favour)
        favour_self(lock);
    STORE_RELAXED(lock->guest.thread, 0);
    pthread_mutex_unlock(&lock->mutex);
    /* A thread that polls in a loop would retake the mutex long before a sleeping rival woke. */
    if (give_way)
        sched_yield();
}
