/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The biased, recursive lock of src/base/lock.[ch]. The bias may be granted at any release of the
 * mutex. A thread may exit between critical sections, and the next thread on its core then has the
 * same id.
 *
 * The properties: the lock never has two owners, each owner sees the previous owner's writes, and
 * no thread waits for ever.
 */

/* Threads. */
#define NOBODY 0
#define SELF (me + 1)

/* Thread slots. Slots 1 to CORES are the lock's list. */
#define UNBIASED 0
#define MUTEX_OWNER 0

#define BIAS 0
#define HELD_BY 1
#define MUTEX_OWNER_THREAD 2
#define GUARDED 3
#define DEPTH(slot) (4 + slot)
#define CELLS (5 + CORES)

#include "store_buffers.inc"

bool mutex;
byte owner;
bit last_written;

/*
 * Each slot's thread. It bypasses the store buffers, because other threads only compare it with
 * their own id, or search for a free slot.
 */
byte thread_of[1 + CORES];

inline grant_bias()
{
    d_step {
        if
        :: thread_of[1] == SELF -> slot = 1
        :: thread_of[2] == SELF -> slot = 2
#ifndef WITHOUT_A_SLOT_EACH
        :: else -> slot = (thread_of[1] == NOBODY -> 1 : 2)
#else
        :: else -> slot = 1
#endif
        fi;
        thread_of[slot] = SELF
    };
    store(BIAS, slot)
}

/* The fence stands for the release store, which follows the thread's earlier stores. */
inline release_slots()
{
    atomic {
        fenced(me);
        thread_of[1] = (thread_of[1] == SELF -> NOBODY : thread_of[1]);
        thread_of[2] = (thread_of[2] == SELF -> NOBODY : thread_of[2])
    }
}

inline revoke_bias()
{
    slot = load(BIAS);
    if
    :: slot == UNBIASED
    :: else ->
        store(BIAS, UNBIASED);
#ifndef WITHOUT_MEMBARRIER
        membarrier();
#else
        barrier_full();
#endif
        !load(DEPTH(slot))
    fi
}

/* Only a slot's own thread changes its depth, so the load and the store can be one step. */
inline add_to_depth(change)
{
    atomic { depth = load(DEPTH(slot)) + change; store(DEPTH(slot), depth); depth = 0 }
}

#define is_mine(slot) ((slot == MUTEX_OWNER -> load(MUTEX_OWNER_THREAD) : thread_of[slot]) == SELF)

inline lock_acquire_slow()
{
    slot = load(HELD_BY);
    if
    :: is_mine(slot) && load(DEPTH(slot))
    :: else ->
        atomic { fenced(me) && !mutex -> mutex = true };
        revoke_bias();
        store(MUTEX_OWNER_THREAD, SELF);
        store(HELD_BY, MUTEX_OWNER)
    fi;
    slot = load(HELD_BY);
    add_to_depth(1)
}

inline lock_acquire()
{
    slot = load(BIAS);
    if
    :: thread_of[slot] == SELF ->
        add_to_depth(1);
        if
#ifndef WITHOUT_BIAS_RECHECK
        :: load(BIAS) != slot -> add_to_depth(-1); slot = UNBIASED
#endif
        :: else -> store(HELD_BY, slot)
        fi
    :: else -> slot = UNBIASED
    fi;
    if
    :: slot == UNBIASED -> lock_acquire_slow()
    :: else
    fi;
    slot = 0
}

inline lock_release()
{
    slot = load(HELD_BY);
    add_to_depth(-1);
    if
    :: slot == MUTEX_OWNER && !load(DEPTH(MUTEX_OWNER)) ->
        if
        :: grant_bias()
        :: true
        fi;
        store(MUTEX_OWNER_THREAD, NOBODY);
        atomic { fenced(me) -> mutex = false; slot = 0 }
    :: else -> slot = 0
    fi
}

proctype thread(byte me)
{
    byte slot, depth;
    do
    :: lock_acquire();
        atomic { assert(owner == NOBODY && load(GUARDED) == last_written); owner = SELF };
        if
        :: lock_acquire(); lock_release()
        :: true
        fi;
        atomic { last_written = !last_written; store(GUARDED, last_written); owner = NOBODY };
        lock_release()
    :: release_slots()
    :: break
    od
}

init
{
    atomic { run drain(0); run drain(1); run thread(0); run thread(1) }
}
