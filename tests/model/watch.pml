/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Which thread does a context's work. It follows src/core/{progress,background}.c and
 * src/api/wait.c, function by function. Threads make any calls, one of them may be asleep, and the
 * peer sends at any time.
 *
 * The properties:
 * - Whenever no thread would run without a new wake-up, no work is left.
 * - A caller that has taken over can find all work, even if the sleeper never runs again.
 *
 * It assumes what lock.pml and doorbell.pml show, so the lock is a plain mutex, and the peer
 * publishes and rings in one step. It needs no store buffers: whatever the background thread reads
 * without the lock is written before a system call that wakes that thread. Counters, clocks and
 * `tick_flags` become free choices, so any tick may start the background thread's work. wakeup.pml
 * covers events. Handlers and closing are left out.
 */

/* The loop, with one shm pipe. */
mtype = { COLD, HOT, ARMED };
mtype source = COLD;
bool has_work;      /* a chunk in the ring, or output that waits for the next service */
bool asleep = true; /* the ring's reader state */
bool doorbell; /* has rung, so the loop's epoll set is readable */

/* The thread in weft_wait(). If its wait set is the source's home, it may consume a doorbell. */
mtype = { ABSENT, ENTERING_SLEEP, IN_EPOLL_WAIT, WOKEN };
mtype sleeper = ABSENT;
bool at_home;

/* struct progress, as background_start() leaves it. */
bool ticking, work_pending, kick, watching = true;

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
    :: d_step { doorbell -> doorbell = false; source = HOT }
    :: d_step { source != COLD -> source = ARMED; asleep = true }
    :: d_step { serve() }
    :: break
    od
}

/* ---- core/progress.c ---- */

inline count_watched_polls()
{
    if
    :: watching ->
#ifndef WITHOUT_EVICTION_AT_TAKEOVER
        /* wait_sets_evict_occupied(): re-adding the socket to the loop's set finds it readable. */
        atomic { doorbell = doorbell || sleeper == WOKEN; at_home = at_home && sleeper == ABSENT };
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
#ifndef WITHOUT_CHECK_WHEN_LEAVING
    :: ticking || (watching && source == COLD)
#else
    :: ticking || watching
#endif
    :: else -> ticking = true; kick = true
    fi
}

/* The part after try_to_arm_all(), which any_work() covers. */
inline progress_hand_over()
{
    atomic { needs_kick = source != COLD || !watching; watching = true };
    if
    :: source == COLD -> ticking = false
    :: else -> work_pending = true
    fi;
#ifndef WITHOUT_KICK_AT_HAND_OVER
    atomic { kick = kick || needs_kick; needs_kick = false }
#endif
}

/* ---- api/wait.c ---- */

/* All of the program's threads. Each iteration is what one thread does while it holds the lock. */
active proctype callers()
{
    bool needs_kick, may_sleep;
    do
    :: if
        :: atomic { lock(); has_work = true; source = HOT } /* a post */
        :: atomic { lock() };
work:       any_work();
            count_watched_polls();
            if
            :: true
            :: progress_hand_over(); may_sleep = true /* a wait, or weft_queue_arm() */
            fi
        :: atomic {
                sleeper != ABSENT && lock(); /* at any time, by timeout */
                source = (sleeper == WOKEN -> HOT : source);
                sleeper = ABSENT
            };
            if
            :: watching -> goto work
            :: else -> may_sleep = true /* it is on standby */
            fi
        fi;
        progress_ensure();
        atomic {
            if
            :: may_sleep && sleeper == ABSENT -> sleeper = ENTERING_SLEEP
            :: true
            fi;
            may_sleep = false;
            unlock()
        }
    od
}

/* ---- core/background.c ---- */

#define background_would_wake (kick || wakes_for_tick || (wakes_for_loop && doorbell))

inline await_work()
{
    do
    :: atomic { work_pending -> work_pending = false }; break
    :: !work_pending ->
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

/* do_background_work(). It may stop after any poll, since callers may have come back. */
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
            count_watched_polls(); /* after a needless wake-up */
#ifndef WITHOUT_CHECK_AFTER_BACKGROUND_WORK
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
    :: else -> doorbell = doorbell || asleep
    fi;
    has_work = true;
    asleep = false
}

#define is_idle (!locked && sleeper != WOKEN && background_sleeps && !background_would_wake)

active proctype world()
{
    do
    :: d_step { send() }
    :: d_step { sleeper == ENTERING_SLEEP -> sleeper = IN_EPOLL_WAIT }
    :: d_step { !locked && watching && sleeper != ABSENT -> at_home = true }
    :: d_step { is_idle -> assert(!has_work) }
    :: d_step { !watching -> assert(!has_work || source != COLD || doorbell) }
    od
}
