/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A wait set is an epoll set that a program's threads sleep on, beside the loop's own. A source
 * that keeps giving them work makes its home there, so that the kernel wakes one of them directly.
 * The context's lock guards it.
 */
#pragma once

#include "base/lock.h"
#include "base/loop.h"

struct wait_set {
    struct loop *loop;
    int epoll_fd;
    int event_fd;      /* an eventfd in the set, for news that no source tells of */
    bool is_polled;    /* an event loop polls `epoll_fd`; otherwise threads sleep in the set */
    bool signalled;    /* the flag, and no sleeper has got up since */
    bool closed;       /* the last sleeper frees it */
    unsigned sleepers; /* in wait_set_sleep() */
    unsigned exclusive_watches; /* with WAKE_HOME_ONLY */
    struct list sources;        /* at home here */
    struct wait_set **owner;
    struct list member;
};

/*
 * A set takes two descriptors, so a loop keeps only a few in which nobody sleeps. It may close one
 * here, and then makes its `*owner` null. A polled set is never closed in that way.
 */
int wait_set_open(struct loop *loop, bool is_polled, struct wait_set **owner);

/* Wakes its sleepers, and makes its `*owner` null. Null is harmless. */
void wait_set_close(struct wait_set *set);

/* Wakes one sleeper; or makes a polled set readable, with a new edge, until wait_set_clear(). */
void wait_set_signal(struct wait_set *set);
void wait_set_clear(struct wait_set *set);

/*
 * Releases `lock`, sleeps, takes it again, and runs the watches that are ready. The set may be
 * closed meanwhile. False if a signal ended the sleep. With `interruptible` a debugger's stop does
 * not count as one, but each wake-up then reaches the loop's set too.
 */
bool wait_set_sleep(struct wait_set *set, struct lock *lock, int64_t timeout, bool interruptible);

/* Runs the watches that are ready, if the loop's own set might not hear of them. */
void wait_set_poll_fds(struct wait_set *set);

/*
 * `source` has given the set's threads work, and another thread had to pass it on. If that keeps
 * happening, the source moves here. With `takes_messages`, its plain messages wake nobody else.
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
 * For a caller that does the loop's work for long: evicts the sources of each set that has
 * sleepers. Those would be woken in vain, and could keep a wake-up from a caller that never lets
 * them run.
 */
void wait_sets_evict_occupied(struct loop *loop);
