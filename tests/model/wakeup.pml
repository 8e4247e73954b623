/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Which thread is woken for a queue's events. It follows src/core/wakeup.c, src/api/wait.c and
 * src/base/wait_set.c. Threads make any calls, and up to two sleep on the queue. An event loop may
 * wait for the queue's descriptor too. The peer sends plain messages at any time.
 *
 * The property: whenever no thread would run without a new wake-up, nobody waits while there is an
 * event or a message.
 *
 * It assumes what watch.pml shows: that the background thread serves a hot source and the loop's
 * epoll set. Interruptions, waits with `max` 0, and closing are left out.
 */

#define MAX_SLEEPERS 2
#define MAX_EVENTS 2 /* a call takes one */
#define at_most(limit, count) (count < limit -> count : limit)

/* The loop, with one shm pipe. */
mtype = { COLD, HOT, ARMED };
mtype source = COLD;
byte messages; /* in the ring */
bool asleep = true;
bool watching = true;

/*
 * The message doorbell's home: none, the sleepers' wait set (with WAKE_HOME_FIRST or
 * WAKE_HOME_ONLY), or the event loop's wait set.
 */
mtype = { NOWHERE, FIRST, ONLY, POLLED };
mtype home = NOWHERE;
#define at_sleepers (home == FIRST || home == ONLY)
#define keeps_messages (home == ONLY || home == POLLED)

/* Pending edges: the doorbell's in each epoll set, and the event fd's in the sleepers' set. */
bool edge_in_loop, edge_at_home, event_fd_edge;
bool descriptor_edge; /* given to the event loop since weft_queue_arm() began */

/* The queue. Sleepers are interchangeable, so the model only counts how many are at each step. */
byte events;
bool armed, signalled, caller_has_events;
byte entering_sleep, in_epoll_wait, woken_without_edge, woken_with_edge;
#define sleepers (entering_sleep + in_epoll_wait + woken_without_edge + woken_with_edge)

bool locked;

/* ---- core/wakeup.c and base/wait_set.c ---- */

/* Adding the doorbell to a set gives an edge, since it is always writable. */
inline move_to(new_home)
{
    home = new_home;
    edge_at_home = home != NOWHERE;
    edge_in_loop = !keeps_messages;
    descriptor_edge = home == POLLED
}

inline evict_if(condition)
{
    if
    :: condition -> move_to(NOWHERE)
    :: else
    fi
}

/* A disarmed queue's descriptor stays readable, so the property need not check it. */
inline wakeup_notify()
{
    if
    :: events && !caller_has_events ->
        armed = false;
        event_fd_edge = event_fd_edge || (sleepers && !signalled);
        signalled = signalled || sleepers
    :: else
    fi
}

inline sleeper_add()
{
#ifndef WITHOUT_EVICTION_AT_SLEEP
    evict_if(home == POLLED);
#endif
    entering_sleep++
}

/* ---- base/loop.c ---- */

inline take_edge(edge)
{
    source = (edge -> HOT : source);
    edge = false
}

inline serve()
{
    if
    :: source != COLD && messages ->
        source = HOT;
        events = at_most(MAX_EVENTS, events + messages);
        messages = 0;
        wakeup_notify()
    :: else -> source = (source == ARMED -> COLD : source)
    fi
}

#define arm() source = (source == COLD -> COLD : ARMED); asleep = asleep || source == ARMED

/* ---- api/wait.c ---- */

inline take_and_pass_on()
{
    events--;
#ifndef WITHOUT_PASSING_ON
    if
    :: sleepers -> wakeup_notify()
    :: else
    fi
#endif
}

inline weft_queue_arm()
{
    d_step {
        descriptor_edge = false;
#ifndef WITHOUT_POLL_AT_ARMING
        if
        :: home == POLLED -> take_edge(edge_at_home)
        :: else
        fi;
#endif
        arm()
    };
    d_step {
        serve();
        watching = true;
#ifndef WITHOUT_EVICTION_AT_ARMING
        evict_if(home == ONLY);
#endif
        armed = true;
        wakeup_notify()
    }
}

/* Includes wakeup_poll_fds(), which a wait may skip. */
inline do_work()
{
    atomic {
        caller_has_events = watching;
        if
        :: home == POLLED || (home == ONLY && !sleepers) -> take_edge(edge_at_home)
        :: true
        fi;
        serve();
        caller_has_events = false;
#ifndef WITHOUT_NOTIFYING_OF_THE_REST
        if
        :: watching && events > 1 -> wakeup_notify()
        :: else
        fi
#endif
    }
}

inline sleep_in_wait()
{
    d_step { arm() };
    d_step {
        serve();
        if
#ifndef WITHOUT_CHECK_AFTER_ARMING
        :: source != COLD || events
#endif
        :: else -> watching = true; sleeper_add()
        fi
    }
}

/* All of the process's threads. Each iteration is what one thread does while it holds the lock. */
active proctype threads()
{
    bool has_slept;
    do
    :: d_step { take_edge(edge_in_loop); serve() } /* the background thread, or any poll */
    :: d_step { messages -> source = HOT; serve() } /* a poll visits a cold source */
    :: d_step { arm() }
    :: d_step { watching = !watching; evict_if(!watching && at_sleepers && sleepers) }
    :: locked = true;
        if
        :: weft_queue_arm()
        :: goto work /* a poll, or a pass of a wait */
        :: atomic { /* a sleeper wakes */
                if
                :: woken_without_edge -> woken_without_edge--
                :: woken_with_edge -> woken_with_edge--; source = HOT
                fi;
                signalled = false;
                has_slept = true
            };
            if
            :: d_step { !watching && events -> take_and_pass_on() } /* it is on standby */
            :: d_step { !watching && !events -> sleeper_add() }
            :: watching ->
work:           do_work();
                if
                :: d_step { events -> take_and_pass_on() }
                :: d_step { events && !has_slept -> events-- } /* a poll passes nothing on */
                :: !events
                :: !events && sleepers < MAX_SLEEPERS -> sleep_in_wait()
                fi
            fi
        fi;
        atomic { has_slept = false; locked = false }
    od
}

/* ---- The peer, the kernel, and the property ---- */

/* An exclusive wake-up stops at a set that has a thread inside epoll_wait(). */
inline send_message()
{
    messages = at_most(MAX_EVENTS, messages + 1);
    if
    :: asleep ->
        asleep = false;
        edge_at_home = home != NOWHERE;
        edge_in_loop = edge_in_loop || home == NOWHERE || (home == FIRST && !in_epoll_wait);
        descriptor_edge = home == POLLED
    :: else
    fi
}

/* A sleeper may time out at any moment. It consumes the set's edges, so the other gets none. */
inline leave_epoll_wait()
{
    in_epoll_wait--;
    event_fd_edge = false;
    if
    :: at_sleepers && edge_at_home -> edge_at_home = false; woken_with_edge++
    :: else -> woken_without_edge++
    fi
}

#ifndef WITHOUT_CARE_FOR_OTHER_WAITERS
#define can_keep_messages(other_is_in_use) (!(other_is_in_use))
#else
#define can_keep_messages(other_is_in_use) true
#endif

#define may_move (!locked && watching)
#define sleeper_would_wake (sleepers && (event_fd_edge || (at_sleepers && edge_at_home)))
#define loop_is_idle (!locked && source == COLD && !edge_in_loop)

active proctype world()
{
    do
    :: d_step { send_message() }
    :: d_step { entering_sleep -> entering_sleep--; in_epoll_wait++ }
    :: d_step { in_epoll_wait -> leave_epoll_wait() }
    :: d_step { may_move && sleepers && !at_sleepers -> move_to(FIRST) }
    :: d_step { may_move && sleepers && can_keep_messages(armed) -> move_to(ONLY) }
    :: d_step { may_move && can_keep_messages(sleepers) -> move_to(POLLED) }
    :: d_step {
        loop_is_idle && sleepers == in_epoll_wait && !sleeper_would_wake ->
        assert(!messages || (keeps_messages && edge_at_home));
        assert(!sleepers || (!events && !messages));
        assert(!armed || (!events && (!messages || descriptor_edge)))
    }
    od
}
