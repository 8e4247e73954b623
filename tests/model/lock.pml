/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The biased, recursive lock of src/base/lock.[ch]. It never has two owners, each owner sees what
 * the one before wrote, and no thread waits for ever. The favour may be given at any release of the
 * mutex.
 */

/* Seats. As a thread's name, 0 is nobody's. */
#define NOBODY 0
#define GUEST 0
#define MINE (me + 1)

#define FAVOURED 0
#define HELD_BY 1
#define GUEST_THREAD 2
#define GUARDED 3
#ifndef WITHOUT_A_SEAT_EACH
#define DEPTH(seat) (4 + seat)
#else
#define DEPTH(seat) (4 + (seat != GUEST))
#endif
#define CELLS (5 + CORES)

#include "store_buffers.inc"

bool mutex;
byte owner;
bit last_written;

inline withdraw_favour()
{
    seat = load(FAVOURED);
    if
    :: seat == NOBODY
    :: else ->
        store(FAVOURED, NOBODY);
#ifndef WITHOUT_MEMBARRIER
        membarrier();
#else
        barrier_full();
#endif
        !load(DEPTH(seat))
    fi
}

/* Only a seat's own thread changes its depth, so the load and the store can be one step. */
inline add_to_depth(change)
{
    atomic { depth = load(DEPTH(seat)) + change; store(DEPTH(seat), depth); depth = 0 }
}

#define is_mine(seat) (seat == MINE || (seat == GUEST && load(GUEST_THREAD) == MINE))

inline lock_acquire_slowly()
{
    seat = load(HELD_BY);
    if
    :: is_mine(seat) && load(DEPTH(seat))
    :: else ->
        atomic { fenced(me) && !mutex -> mutex = true };
        withdraw_favour();
        store(GUEST_THREAD, MINE);
        store(HELD_BY, GUEST)
    fi;
    seat = load(HELD_BY);
    add_to_depth(1)
}

inline lock_acquire()
{
    seat = load(FAVOURED);
    if
    :: seat == MINE ->
        add_to_depth(1);
        if
#ifndef WITHOUT_SECOND_LOOK
        :: load(FAVOURED) != MINE -> add_to_depth(-1); seat = NOBODY
#endif
        :: else -> store(HELD_BY, MINE)
        fi
    :: else
    fi;
    if
    :: seat != MINE -> lock_acquire_slowly()
    :: else
    fi;
    seat = NOBODY
}

inline lock_release()
{
    seat = load(HELD_BY);
    add_to_depth(-1);
    if
    :: seat == GUEST && !load(DEPTH(GUEST)) ->
        if
        :: store(FAVOURED, MINE)
        :: true
        fi;
        store(GUEST_THREAD, NOBODY);
        atomic { fenced(me) -> mutex = false }
    :: else -> seat = NOBODY
    fi
}

proctype thread(byte me)
{
    byte seat, depth;
    do
    :: lock_acquire();
        atomic { assert(owner == NOBODY && load(GUARDED) == last_written); owner = MINE };
        if
        :: lock_acquire(); lock_release()
        :: true
        fi;
        atomic { last_written = !last_written; store(GUARDED, last_written); owner = NOBODY };
        lock_release()
    :: break
    od
}

init
{
    atomic { run drain(0); run drain(1); run thread(0); run thread(1) }
}
