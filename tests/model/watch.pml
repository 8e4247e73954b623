/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Who does a context's work: src/core/{progress,background,wait}.c, function by function. Threads
 * make any calls, one of them may be asleep, and the peer sends at any time. Whenever no thread
 * would move by itself, no work is left. And a caller that has taken over can find all work, even
 * if the sleeper never runs again.
 *
 * It relies on lock.pml for a plain mutex, and on bell.pml for a peer that publishes and rings in
 * one step. It needs no store buffers: what the background thread reads without the lock is written
 * before a system call that wakes it. Counters, clocks and `attention` become free choices, so any
 * tick may step in. Events are left to wakeup.pml. Handlers and closing are left out.
 */

/* The loop, with one shm pipe. */
mtype = { COLD, HOT, ARMED };
mtype source = COLD;
bool has_work;      /* a chunk in the ring, or output that waits for the next service */
bool asleep = true; /* the ring's reader state */
bool bell;          /* it makes the loop's descriptor readable */

/* The sleeper. It may have taken the edge of a source that is at home in its set. */
mtype = { ABSENT, LYING_DOWN, IN_EPOLL_WAIT, WOKEN };
mtype sleeper = ABSENT;
bool at_home;

/* struct progress, as background_start() leaves it. */
bool ticking, summoned, kick, watching = true;

/* What the background thread gave to ppoll(). */
bool background_sleeps, wakes_for_loop, wakes_for_tick;

bool locked;

#define lock() !locked -> locked = true
#define unlock() locked = false

/* ---- base/loop.c ---- */

inline serve()
{
    source = (has_work -> HOT : (source == ARMED -> COLD : source));
    has_work = false
}

/* Any part of loop_poll(), loop_age() or loop_arm_all(), as often as the caller likes. */
inline any_work()
{
    do
    :: d_step { bell -> bell = false; source = HOT }
    :: d_step { source != COLD -> source = ARMED; asleep = true }
    :: d_step { serve() }
    :: break
    od
}

/* ---- core/progress.c ---- */

inline maybe_take_over()
{
    if
    :: watching ->
#ifndef WITHOUT_STANDING_DOWN
        /* Joining the loop's set anew finds the socket readable. */
        atomic { bell = bell || sleeper == WOKEN; at_home = at_home && sleeper == ABSENT };
#endif
        watching = false;
        ticking = true;
#ifndef WITHOUT_KICK_AT_TAKEOVER
        kick = true
#endif
    :: true
    fi
}

inline progress_ensure()
{
    if
#ifndef WITHOUT_LOOK_WHEN_LEAVING
    :: ticking || (watching && source == COLD)
#else
    :: ticking || watching
#endif
    :: else -> ticking = true; kick = true
    fi
}

/* After its tries to settle. */
inline progress_hand_over()
{
    atomic { needs_kick = source != COLD || !watching; watching = true };
    if
    :: source == COLD -> ticking = false
    :: else -> summoned = true
    fi;
#ifndef WITHOUT_KICK_AT_HAND_OVER
    atomic { kick = kick || needs_kick; needs_kick = false }
#endif
}

/* ---- api/wait.c ---- */

/* All the program's threads: each round is what one of them does while it has the lock. */
active proctype callers()
{
    bool needs_kick, may_sleep;
    do
    :: if
        :: atomic { lock(); has_work = true; source = HOT } /* a post */
        :: atomic { lock() };
work:       any_work();
            maybe_take_over();
            if
            :: true
            :: progress_hand_over(); may_sleep = true /* a wait, or weft_queue_arm() */
            fi
        :: atomic {
                sleeper != ABSENT && lock(); /* at any time, since it may have a timeout */
                source = (sleeper == WOKEN -> HOT : source);
                sleeper = ABSENT
            };
            if
            :: watching -> goto work
            :: else -> may_sleep = true /* it stands by */
            fi
        fi;
        progress_ensure();
        atomic {
            if
            :: may_sleep && sleeper == ABSENT -> sleeper = LYING_DOWN
            :: true
            fi;
            may_sleep = false;
            unlock()
        }
    od
}

/* ---- core/background.c ---- */

#define background_would_wake (kick || wakes_for_tick || (wakes_for_loop && bell))

inline await_work()
{
    do
    :: atomic { summoned -> summoned = false }; break
    :: !summoned ->
        wakes_for_loop = watching;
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

/* It may stop after any turn, since callers may be back. */
active proctype background()
{
    do
    :: await_work();
        atomic { lock(); watching = true };
        do
        :: any_work();
            if
            :: break
            :: unlock(); atomic { lock() }
            fi
        od;
        atomic {
            maybe_take_over(); /* after a needless wake-up */
#ifndef WITHOUT_LOOK_AFTER_STEPPING_IN
            ticking = !watching || source != COLD;
#else
            ticking = !watching;
#endif
            unlock()
        }
    od
}

/* ---- The peer, the kernel, and the property ---- */

/* An exclusive wake-up stops at a set that has a thread inside epoll_wait(). */
inline send()
{
    if
    :: asleep && at_home && sleeper == IN_EPOLL_WAIT -> sleeper = WOKEN
    :: else -> bell = bell || asleep
    fi;
    has_work = true;
    asleep = false
}

#define is_still (!locked && sleeper != WOKEN && background_sleeps && !background_would_wake)

active proctype world()
{
    do
    :: d_step { send() }
    :: d_step { sleeper == LYING_DOWN -> sleeper = IN_EPOLL_WAIT }
    :: d_step { !locked && watching && sleeper != ABSENT -> at_home = true }
    :: d_step { is_still -> assert(!has_work) }
    :: d_step { !watching -> assert(!has_work || source != COLD || bell) }
    od
}
