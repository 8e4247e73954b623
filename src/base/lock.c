/* SPDX-License-Identifier: BSD-3-Clause */
/* The lock's slow path: the mutex, thread slots, and granting and revoking the bias. */
#include "base/lock.h"

#include <stdlib.h>
#include <string.h>

#include "base/barrier.h"
#include "base/clock.h"

enum {
    BIAS_STREAK = 512,   /* acquisitions in a row; enough to pay for a later revocation */
    STARVATION_US = 100, /* several wake-ups long, so that fairness costs little throughput */
    SPINS = 128,
    NAP_US = 20,
};

static void *allocate_lines(size_t size)
{
    size = round_up(size, CACHE_LINE);
    void *lines = aligned_alloc(CACHE_LINE, size);
    return lines ? memset(lines, 0, size) : NULL;
}

/* ---- Thread slots ---- */

/* Each thread's value is the list of its slots in all locks, which are released when it exits. */
static pthread_key_t own_slots;
static bool have_own_slots;

/*
 * A lock may stay biased to a released slot. That is harmless: the slot matches no thread, and the
 * next thread to lock revokes the bias. A slot that still holds its lock is kept, since a later
 * destructor of this thread may call weft_unlock().
 */
static void release_slots(void *first)
{
    for (struct thread_slot *slot = first, *next = NULL; slot; slot = next) {
        next = slot->next_of_thread;
        if (!LOAD_RELAXED(slot->depth))
            STORE_RELEASE(slot->thread, 0); /* ordered after this thread's last use of the slot */
    }
}

__attribute__((constructor)) static void create_own_slots(void)
{
    have_own_slots = pthread_key_create(&own_slots, release_slots) == 0;
}

/* A plug-in that contains the static libweft can be unloaded before its threads exit. */
__attribute__((destructor)) static void delete_own_slots(void)
{
    if (have_own_slots)
        pthread_key_delete(own_slots);
}

static struct thread_slot *find_slot(const struct lock *lock, uintptr_t thread)
{
    struct thread_slot *slot = lock->slots;
    while (slot && LOAD_ACQUIRE(slot->thread) != thread)
        slot = slot->next_of_lock;
    return slot;
}

static struct thread_slot *add_slot(struct lock *lock)
{
    struct thread_slot *slot = allocate_lines(sizeof *slot);
    if (slot) {
        slot->next_of_lock = lock->slots;
        lock->slots = slot;
    }
    return slot;
}

/* Null if memory has run out. */
static struct thread_slot *claim_slot(struct lock *lock)
{
    struct thread_slot *slot = find_slot(lock, 0);
    if (!slot)
        slot = add_slot(lock);
    if (!slot)
        return NULL;
    slot->next_of_thread = pthread_getspecific(own_slots);
    if (pthread_setspecific(own_slots, slot) != 0)
        return NULL;
    STORE_RELAXED(slot->thread, thread_self());
    return slot;
}

/* ---- The bias. Only the mutex owner changes it. ---- */

static void grant_bias(struct lock *lock)
{
    if (!have_own_slots || !barrier_enable_threads())
        return;
    struct thread_slot *slot = find_slot(lock, thread_self());
    if (!slot)
        slot = claim_slot(lock);
    if (slot)
        STORE_RELEASE(lock->bias, slot);
}

static void revoke_bias(struct lock *lock)
{
    struct thread_slot *slot = LOAD_RELAXED(lock->bias);
    if (slot == &lock->unbiased)
        return;
    STORE_RELAXED(lock->bias, &lock->unbiased);
    /* After this, either the biased thread sees the store above, or this thread sees its depth. */
    barrier_threads();
    /* The biased unlock wakes no waiter, so poll its depth. */
    for (unsigned tries = 0; LOAD_ACQUIRE(slot->depth); tries++) {
        struct timespec nap = clock_timespec(NAP_US);
        if (tries < SPINS)
            cpu_relax();
        else
            nanosleep(&nap, NULL);
    }
}

/* ---- The mutex ---- */

/* Whether a waiter has been losing the mutex to the calling thread for STARVATION_US. */
static bool starves_a_waiter(struct lock *lock)
{
    if (!LOAD_RELAXED(lock->waiters))
        return false;
    int64_t now = clock_now();
    if (!lock->hand_over_at)
        lock->hand_over_at = now + STARVATION_US;
    return now > lock->hand_over_at;
}

/*
 * Sleeps until another thread has had the mutex. sched_yield() would not let a lower priority run.
 */
static void yield_to_waiter(struct lock *lock)
{
    atomic_fetch_add_explicit(&lock->waiters, 1, memory_order_relaxed);
    while (lock->last_owner == thread_self())
        pthread_cond_wait(&lock->owner_changed, &lock->mutex);
    atomic_fetch_sub_explicit(&lock->waiters, 1, memory_order_relaxed);
}

static void acquire_mutex(struct lock *lock)
{
    uintptr_t self = thread_self();
    if (pthread_mutex_trylock(&lock->mutex) != 0) {
        atomic_fetch_add_explicit(&lock->waiters, 1, memory_order_relaxed);
        pthread_mutex_lock(&lock->mutex);
        atomic_fetch_sub_explicit(&lock->waiters, 1, memory_order_relaxed);
    }
    /* A thread that polls in a loop retakes the mutex long before a sleeping waiter has woken. */
    if (lock->last_owner == self && starves_a_waiter(lock))
        yield_to_waiter(lock);
    revoke_bias(lock);
    if (lock->last_owner == self) {
        lock->streak++;
    } else {
        lock->last_owner = self;
        lock->streak = 0;
        lock->hand_over_at = 0;
        pthread_cond_broadcast(&lock->owner_changed);
    }
    STORE_RELAXED(lock->mutex_owner.thread, self);
    STORE_RELAXED(lock->held_by, &lock->mutex_owner);
}

void lock_acquire_slow(struct lock *lock)
{
    if (!lock_held(lock))
        acquire_mutex(lock);
    struct thread_slot *slot = LOAD_RELAXED(lock->held_by);
    STORE_RELAXED(slot->depth, LOAD_RELAXED(slot->depth) + 1);
}

void lock_release_slow(struct lock *lock)
{
    unsigned depth = LOAD_RELAXED(lock->mutex_owner.depth) - 1;
    STORE_RELAXED(lock->mutex_owner.depth, depth);
    if (depth)
        return;
    if (lock->streak >= BIAS_STREAK && !LOAD_RELAXED(lock->waiters)) {
        lock->streak = 0;
        grant_bias(lock);
    }
    STORE_RELAXED(lock->mutex_owner.thread, 0);
    pthread_mutex_unlock(&lock->mutex);
}

/* ---- Life cycle ---- */

/* A lock-free stack, so that fork() cannot catch it half changed. */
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
    barrier_enable_threads(); /* the first call can take milliseconds, so make it here */
    struct lock *lock = take_spare();
    if (lock)
        return lock;

    lock = allocate_lines(sizeof *lock);
    if (!lock)
        return NULL;
    atomic_init(&lock->bias, &lock->unbiased);
    atomic_init(&lock->held_by, &lock->mutex_owner);
    lock->mutex = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
    lock->owner_changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    return lock;
}
