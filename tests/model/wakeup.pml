/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Who is woken for a queue's events: src/core/{wakeup,wait}.c and src/base/wait_set.c. Threads make
 * any calls, two of them can sleep on the queue, an event loop may wait for it too, and the peer
 * sends plain messages at any time. Whenever no thread would move by itself, nobody waits while
 * there is an event or a message.
 *
 * It relies on watch.pml for a background thread that serves a hot source and the loop's set.
 * Interruptions, waits with no room for events, and closing are left out.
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

/* The message doorbell's home: the sleepers' set, first or alone, or the event loop's set. */
mtype = { NOWHERE, FIRST, ONLY, POLLED };
mtype home = NOWHERE;
#define at_sleepers (home == FIRST || home == ONLY)
#define keeps_messages (home == ONLY || home == POLLED)

/* The kernel's edges: the doorbell's in each epoll set, and the flag's in the sleepers'. */
bool edge_in_loop, edge_at_home, flag_edge;
bool descriptor_edge; /* given to the event loop since weft_queue_arm() began */

/* The queue. Its sleepers are alike, so they are only counted, by how far they have come. */
byte events;
bool armed, raised, caller_has_events;
byte lying_down, in_epoll_wait, up_with_nothing, up_with_edge;
#define sleepers (lying_down + in_epoll_wait + up_with_nothing + up_with_edge)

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

/* A descriptor that is disarmed stays readable, so nothing more is asked of it. */
inline wakeup_notify()
{
    if
    :: events && !caller_has_events ->
        armed = false;
        flag_edge = flag_edge || (sleepers && !raised);
        raised = raised || sleepers
    :: else
    fi
}

inline lie_down()
{
#ifndef WITHOUT_EVICTION_AT_SLEEP
    evict_if(home == POLLED);
#endif
    lying_down++
}

/* ---- base/loop.c ---- */

inline poll_fds_at(edge)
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
#ifndef WITHOUT_LOOK_AT_ARMING
        if
        :: home == POLLED -> poll_fds_at(edge_at_home)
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

/* With its wakeup_poll_fds(), which a wait may leave out. */
inline do_work()
{
    atomic {
        caller_has_events = watching;
        if
        :: home == POLLED || (home == ONLY && !sleepers) -> poll_fds_at(edge_at_home)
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

inline rest()
{
    d_step { arm() };
    d_step {
        serve();
        if
#ifndef WITHOUT_LOOK_AFTER_SETTLING
        :: source != COLD || events
#endif
        :: else -> watching = true; lie_down()
        fi
    }
}

/* All threads: each round is what one of them does while it has the lock. */
active proctype threads()
{
    bool has_slept;
    do
    :: d_step { poll_fds_at(edge_in_loop); serve() } /* the background thread, or any poll */
    :: d_step { messages -> source = HOT; serve() } /* a poll visits a cold source */
    :: d_step { arm() }
    :: d_step { watching = !watching; evict_if(!watching && at_sleepers && sleepers) }
    :: locked = true;
        if
        :: weft_queue_arm()
        :: goto work /* a poll, or a turn of a wait */
        :: atomic { /* a sleeper gets up */
                if
                :: up_with_nothing -> up_with_nothing--
                :: up_with_edge -> up_with_edge--; source = HOT
                fi;
                raised = false;
                has_slept = true
            };
            if
            :: d_step { !watching && events -> take_and_pass_on() } /* it stands by */
            :: d_step { !watching && !events -> lie_down() }
            :: watching ->
work:           do_work();
                if
                :: d_step { events -> take_and_pass_on() }
                :: d_step { events && !has_slept -> events-- } /* a poll passes nothing on */
                :: !events
                :: !events && sleepers < MAX_SLEEPERS -> rest()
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

/* At any time, since it may have a timeout. It takes the set's edges from the other sleeper. */
inline leave_epoll_wait()
{
    in_epoll_wait--;
    flag_edge = false;
    if
    :: at_sleepers && edge_at_home -> edge_at_home = false; up_with_edge++
    :: else -> up_with_nothing++
    fi
}

#ifndef WITHOUT_CARE_FOR_OTHER_WAITERS
#define can_keep_messages(other_is_in_use) (!(other_is_in_use))
#else
#define can_keep_messages(other_is_in_use) true
#endif

#define may_attract (!locked && watching)
#define sleeper_would_wake (sleepers && (flag_edge || (at_sleepers && edge_at_home)))
#define loop_is_still (!locked && source == COLD && !edge_in_loop)

active proctype world()
{
    do
    :: d_step { send_message() }
    :: d_step { lying_down -> lying_down--; in_epoll_wait++ }
    :: d_step { in_epoll_wait -> leave_epoll_wait() }
    :: d_step { may_attract && sleepers && !at_sleepers -> move_to(FIRST) }
    :: d_step { may_attract && sleepers && can_keep_messages(armed) -> move_to(ONLY) }
    :: d_step { may_attract && can_keep_messages(sleepers) -> move_to(POLLED) }
    :: d_step {
        loop_is_still && sleepers == in_epoll_wait && !sleeper_would_wake ->
        assert(!messages || (keeps_messages && edge_at_home));
        assert(!sleepers || (!events && !messages));
        assert(!armed || (!events && (!messages || descriptor_edge)))
    }
    od
}
