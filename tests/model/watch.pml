/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Who does a context's work: src/core/{progress,background,wait}.c, function by function. Two
 * callers, each with a queue, make any calls, and the peer sends at any time. Whenever no thread
 * would move by itself, no work is left and no sleeper has an event.
 *
 * It relies on lock.pml for a plain mutex, and on bell.pml for a peer that publishes and rings in
 * one step. It needs no store buffers: what the background thread reads without the lock is written
 * before a system call that wakes it. Counters, clocks and `attention` become free choices, so any
 * tick may step in. Handlers and the closing of a context are left out.
 */

/* The loop, with one shm pipe. */
mtype = { COLD, HOT, ARMED };
mtype source = COLD;
bool has_work;      /* a message in the ring, or output that waits for the next service */
bool asleep = true; /* the ring's alertness */
bool bell;          /* it makes the loop's descriptor readable */

/* struct progress, as background_start() leaves it. */
bool ticking, summoned, kick, background_watches = true;
byte watchers = 1;

/* What the background thread gave to ppoll(). */
bool background_sleeps, wakes_for_loop, wakes_for_tick;

/* A caller's queue, while it rests, and its struct sleeper. */
typedef Caller {
    bool rests, has_event;
    bool sleeps, watching, flag
};
Caller callers[2];

bool locked;

#define lock() atomic { !locked -> locked = true }
#define unlock() locked = false

/* ---- base/loop.c ---- */

inline queue_push(owner)
{
    callers[owner].has_event = callers[owner].rests;
    callers[owner].flag = callers[owner].sleeps
}

inline serve()
{
    atomic {
        if
        :: has_work -> queue_push(0)
        :: has_work -> queue_push(1)
        :: true /* nothing, or nothing that gives an event */
        fi;
        source = (has_work -> HOT : (source == ARMED -> COLD : source));
        has_work = false
    }
}

inline maybe_look()
{
    if
    :: bell -> bell = false; source = HOT
    :: true
    fi
}

inline loop_poll()
{
    atomic {
        maybe_look();
        if
        :: serve()
        :: source == COLD /* it was another cold source's turn */
        fi
    }
}

#define arm() atomic { source != COLD -> source = ARMED; asleep = true }

inline loop_settle()
{
    if
    :: arm(); serve()
    :: source == COLD
    fi
}

/* ---- core/progress.c ---- */

inline dismiss(who)
{
    callers[who].flag = callers[who].flag || callers[who].watching;
    callers[who].watching = false
}

inline dismiss_watchers()
{
    atomic { watchers -> dismiss(0); dismiss(1); watchers = 0; background_watches = false };
    ticking = true;
#ifndef WITHOUT_KICK_AT_DISMISSAL
    kick = true
#endif
}

inline try_to_settle()
{
    do
    :: arm(); serve()
    :: break
    od
}

inline progress_ensure()
{
    if
#ifndef WITHOUT_LOOK_WHEN_LEAVING
    :: ticking || (watchers && source == COLD)
#else
    :: ticking || watchers
#endif
    :: else -> ticking = true; kick = true
    fi
}

inline appoint_background_if_unwatched()
{
    background_watches = background_watches || !watchers;
    watchers = (watchers -> watchers : 1)
}

inline progress_hand_over()
{
    try_to_settle();
    if
    :: source == COLD && watchers
    :: else ->
        atomic { appoint_background_if_unwatched() };
        summoned = source != COLD;
        kick = true
    fi
}

inline lie_down(as_watcher)
{
    atomic {
        callers[me].sleeps = true;
        callers[me].watching = as_watcher;
        watchers = watchers + as_watcher
    }
}

/* It may get up at any time, since it may have a timeout. */
inline sleep_and_get_up()
{
    progress_ensure();
    unlock();
    atomic {
        lock();
        watchers = watchers - callers[me].watching;
        callers[me].sleeps = false;
        callers[me].watching = false;
        callers[me].flag = false;
        callers[me].rests = false;
        callers[me].has_event = false;
        maybe_look()
    }
}

/* ---- core/wait.c ---- */

inline do_work()
{
    if
    :: arm(); loop_poll() /* after loop_age() */
    :: loop_poll()
    fi;
    if
    :: dismiss_watchers()
    :: watchers -> try_to_settle()
    :: !watchers
    fi
}

/* Unless settling gives it a reason not to, it lies down. */
inline rest_as_watcher()
{
    callers[me].rests = true;
    loop_settle();
    if
#ifndef WITHOUT_LOOK_AFTER_SETTLING
    :: source != COLD || callers[me].has_event ->
        atomic { callers[me].rests = false; callers[me].has_event = false };
        goto leave
#endif
    :: else
    fi;
    if
    :: dismiss_watchers()
    :: true
    fi;
    lie_down(true)
}

inline context_leave()
{
    progress_ensure();
    atomic {
        assert(watchers == background_watches + callers[0].watching + callers[1].watching);
        unlock()
    }
}

/* Each round is a call, or one turn of weft_wait(). */
proctype caller(byte me)
{
idle:
    do
    :: lock();
        if
        :: progress_hand_over(); goto leave                     /* weft_queue_arm() */
        :: atomic { has_work = true; source = HOT }; goto leave /* a post */
        :: do_work();
            if
            :: goto leave
            :: rest_as_watcher()
            fi
        :: atomic { callers[me].rests = true; lie_down(false) } /* it was dismissed before */
        fi;
        sleep_and_get_up();
leave:  context_leave()
    od
}

/* ---- core/background.c ---- */

#define background_would_wake (kick || wakes_for_tick || (wakes_for_loop && bell))

inline await_work()
{
    do
    :: atomic { summoned -> summoned = false }; break
    :: !summoned ->
        wakes_for_loop = background_watches;
        atomic { wakes_for_tick = ticking; background_sleeps = true };
        atomic {
            background_would_wake ->
            kick = false;
            background_sleeps = false;
            wakes_for_loop = false;
            wakes_for_tick = false;
            if
            :: break
            :: true /* a kick, or a tick that found callers polling */
            fi
        }
    od
}

inline work()
{
    do
    :: loop_poll();
        if
        :: true /* it has worked, or spins */
        :: loop_settle();
            if
            :: source == COLD -> break
            :: else
            fi
        fi;
        unlock();
        atomic {
            lock();
            if
            :: break /* callers are back */
            :: watchers
            fi
        }
    od
}

proctype background()
{
    do
    :: await_work();
        atomic { lock(); appoint_background_if_unwatched() };
        work();
#ifndef WITHOUT_LOOK_AFTER_STEPPING_IN
        atomic { ticking = !watchers || source != COLD; unlock() }
#else
        atomic { ticking = !watchers; unlock() }
#endif
    od
}

/* ---- The peer, and the property ---- */

#define FIRST_CALLER 2 /* its process number */
#define would_wake(who) (callers[who].flag || (callers[who].watching && bell))
#define is_still(who) (caller[FIRST_CALLER + who]@idle || (callers[who].sleeps && !would_wake(who)))
#define background_is_still (background_sleeps && !background_would_wake)

init
{
    atomic { run background(); run caller(0); run caller(1) };
    do
    :: atomic { has_work = true; bell = bell || asleep; asleep = false }
    :: atomic {
        !locked && background_is_still && is_still(0) && is_still(1) ->
        assert(!has_work && !callers[0].has_event && !callers[1].has_event)
    }
    od
}
