/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A wait set is an epoll set in which the program's threads sleep, beside the loop's own set.
 *
 * At first the background thread does a source's work, and then signals the wait set: a relayed
 * wake-up. A source that causes this repeatedly gets the wait set as its home. From then on the
 * kernel wakes a sleeper of that set, and not the background thread.
 *
 * The context's lock guards it.
 */
#pragma once

#include "base/lock.h"
#include "base/loop.h"

struct wait_set {
    struct loop *loop;
    int epoll_fd;
    int event_fd;   /* an eventfd in the set, for relayed wake-ups */
    bool is_polled; /* the program polls `epoll_fd`; otherwise threads sleep in wait_set_sleep() */
    bool signalled; /* `event_fd` was signalled, and no sleeper has woken since */
    bool closed;    /* the last sleeper frees it */
    unsigned sleepers;          /* in wait_set_sleep() */
    unsigned exclusive_watches; /* watches with WAKE_HOME_ONLY */
    struct list sources;        /* the sources that have this set as their home */
    struct wait_set **owner;
    struct list member;
};

/*
 * Stores the new set in `*owner`. A set takes two descriptors, so the loop keeps only a few that
 * have no sleepers. This call may close the oldest of those, which makes its `*owner` null. A
 * polled set is never closed in that way.
 */
int wait_set_open(struct loop *loop, bool is_polled, struct wait_set **owner);

/* Wakes the set's sleepers, and makes its `*owner` null. Null is harmless. */
void wait_set_close(struct wait_set *set);

/* Wakes one sleeper. A polled set becomes readable, with a new edge, until wait_set_clear(). */
void wait_set_signal(struct wait_set *set);
void wait_set_clear(struct wait_set *set);

/*
 * Releases `lock`, sleeps, takes the lock again, and runs the watches that are ready. The set may
 * be closed meanwhile. False if a signal ended the sleep. With `interruptible`, a debugger's stop
 * does not count as a signal, but each wake-up also wakes the background thread.
 */
bool wait_set_sleep(struct wait_set *set, struct lock *lock, int64_t timeout, bool interruptible);

/* Runs the set's ready watches, if it has any that the loop's own epoll set lacks. */
void wait_set_poll_fds(struct wait_set *set);

/*
 * Counts a wake-up that `source` caused and another thread relayed. After enough of them, the set
 * becomes the source's home. With `takes_messages`, its plain messages then wake no other set.
 */
void wait_set_note_relay(struct wait_set *set, struct source *source, bool takes_messages);

/* Takes the source out of its home, if it has one, so that only the loop's epoll set watches it. */
static inline void wait_set_evict(struct source *source)
{
    if (!source->home)
        return;
    source->home = NULL;
    list_remove(&source->at_home);
    source->move(source, NULL, NULL);
}

void wait_set_evict_all(struct wait_set *set);

/*
 * Evicts the sources of each set that has sleepers. Call it when one thread starts to poll
 * constantly. The sleepers would be woken for nothing, and one that cannot get a CPU would swallow
 * the wake-up.
 */
void wait_sets_evict_occupied(struct loop *loop);
