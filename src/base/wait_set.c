/* SPDX-License-Identifier: BSD-3-Clause */
/* Sleeping in wait sets, and moving sources between them. */
#include "base/wait_set.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/epoll.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/sleep.h"

enum {
    /*
     * Relayed wake-ups before a source moves. A move takes several system calls, so a source that
     * has a home already needs more.
     */
    RELAYS_TO_MOVE_IN = 2,
    RELAYS_TO_MOVE_ON = 16,
    MAX_VACANT_SETS = 16,
};

/* ---- Sources ---- */

void wait_set_evict_all(struct wait_set *set)
{
    LIST_FOR_EACH (node, &set->sources)
        wait_set_evict(CONTAINER_OF(node, struct source, at_home));
}

void wait_sets_evict_occupied(struct loop *loop)
{
    LIST_FOR_EACH (node, &loop->wait_sets) {
        struct wait_set *set = CONTAINER_OF(node, struct wait_set, member);
        if (set->sleepers)
            wait_set_evict_all(set);
    }
}

void wait_set_note_relay(struct wait_set *set, struct source *source, bool takes_messages)
{
    ASSUME(set);
    if (!source->move || (source->home == set && source->home_takes_messages >= takes_messages))
        return;
    source->relays = source->relayed_to == set ? source->relays + 1 : 1;
    source->relayed_to = set;
    if (source->relays < (source->home ? RELAYS_TO_MOVE_ON : RELAYS_TO_MOVE_IN))
        return;
    if (source->home)
        list_remove(&source->at_home);
    source->home = set;
    source->home_takes_messages = takes_messages;
    source->relays = 0;
    list_append(&set->sources, &source->at_home);
    /* An event loop may be busy elsewhere, so it gets no work that a peer would wait for. */
    source->move(source, set->is_polled ? NULL : set, takes_messages ? set : NULL);
}

/* ---- Waking ---- */

void wait_set_signal(struct wait_set *set)
{
    if (set->is_polled || !set->signalled)
        fd_signal(set->event_fd);
    set->signalled = true;
}

void wait_set_clear(struct wait_set *set)
{
    if (set->signalled)
        fd_clear(set->event_fd);
    set->signalled = false;
}

/* With a sleeper present this would steal its wake-up, and that sleeper runs the watches anyway. */
void wait_set_poll_fds(struct wait_set *set)
{
    if (set->exclusive_watches && !set->sleepers)
        while (loop_dispatch_ready(set->loop, set->epoll_fd) == LOOP_EVENTS)
            continue;
}

/* ---- Life cycle ---- */

static void free_wait_set(struct wait_set *set)
{
    fd_close(&set->event_fd);
    fd_close(&set->epoll_fd);
    free(set);
}

static void limit_vacant_sets(struct loop *loop)
{
    struct wait_set *oldest = NULL;
    size_t count = 0;
    LIST_FOR_EACH (node, &loop->wait_sets) {
        struct wait_set *set = CONTAINER_OF(node, struct wait_set, member);
        if (!set->sleepers && !count++)
            oldest = set;
    }
    if (count >= MAX_VACANT_SETS)
        wait_set_close(oldest);
}

int wait_set_open(struct loop *loop, bool is_polled, struct wait_set **owner)
{
    limit_vacant_sets(loop);
    struct wait_set *set = malloc(sizeof *set);
    if (!set)
        return fail_with(WEFT_E_NO_MEMORY);
    *set = (struct wait_set){ .loop = loop, .is_polled = is_polled, .event_fd = fd_open_event() };
    list_init(&set->sources);
    set->epoll_fd = set->event_fd < 0 ? -1 : FD_OPEN(epoll_create1(EPOLL_CLOEXEC));
    /* For sleepers the eventfd is edge-triggered, so it never has to be read. */
    struct epoll_event flag = { .events = EPOLLIN | (is_polled ? 0 : EPOLLET),
                                .data.fd = set->event_fd };
    if (set->epoll_fd < 0 || epoll_ctl(set->epoll_fd, EPOLL_CTL_ADD, set->event_fd, &flag) < 0) {
        int status = fail_errno("create a descriptor to wait on");
        free_wait_set(set);
        return status;
    }
    set->owner = owner;
    list_init(&set->member);
    if (!is_polled)
        list_append(&loop->wait_sets, &set->member);
    *owner = set;
    return 0;
}

/* For a closed set: each sleeper wakes the next as it leaves, and the last frees the set. */
static void wake_next_or_free(struct wait_set *set)
{
    if (set->sleepers)
        wait_set_signal(set);
    else
        free_wait_set(set);
}

void wait_set_close(struct wait_set *set)
{
    if (!set)
        return;
    wait_set_evict_all(set);
    list_remove(&set->member);
    *set->owner = NULL;
    set->closed = true;
    wake_next_or_free(set);
}

/* ---- Sleeping ---- */

/*
 * Returns the number of events, or -1 after a signal. Only a sleep in epoll_wait() takes an
 * exclusive wake-up, and so spares the background thread. But epoll_wait() counts whole
 * milliseconds, and a debugger's stop interrupts it like a signal. ppoll() covers those cases.
 */
static int await_events(int epoll_fd, struct epoll_event *events, int64_t timeout,
                        bool interruptible)
{
    int timeout_ms = timeout < 0 ? -1 : (int)min_size((size_t)(timeout / MILLISECOND), INT_MAX);
    if (interruptible || !timeout_ms) {
        enum wake_cause cause = sleep_on(-1, epoll_fd, timeout);
        if (cause != WOKEN_BY_LOOP)
            return cause == WOKEN_BY_SIGNAL ? -1 : 0;
        timeout_ms = 0;
    }
    int count = epoll_wait(epoll_fd, events, LOOP_EVENTS, timeout_ms);
    /* Before Linux 5.11, a thread that is just timing out can take a wake-up and not report it. */
    return count || !timeout_ms ? count : epoll_wait(epoll_fd, events, LOOP_EVENTS, 0);
}

bool wait_set_sleep(struct wait_set *set, struct lock *lock, int64_t timeout, bool interruptible)
{
    struct epoll_event events[LOOP_EVENTS];
    set->sleepers++;
    lock_release(lock);
    int count = await_events(set->epoll_fd, events, timeout, interruptible);
    lock_acquire(lock);
    set->sleepers--;
    set->signalled = false;
    loop_dispatch(set->loop, events, count);
    if (set->closed)
        wake_next_or_free(set);
    return count >= 0;
}
