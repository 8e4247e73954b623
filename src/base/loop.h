/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The event loop of a context: descriptors, timers, and sources of work that are polled without a
 * system call. It has no thread and never blocks; the context's lock guards it.
 */
#pragma once

#include "base/list.h"
#include "base/timer.h"

struct epoll_event;
struct wait_set;

/* Whom a watch wakes if it has a home, which is a wait set. */
enum wake_rule {
    WAKE_BOTH,       /* the home, and the loop's set */
    WAKE_HOME_FIRST, /* a thread asleep at home; the loop's set only if there is none */
    WAKE_HOME_ONLY,
};

/*
 * A descriptor in the epoll set. `ready` may be called with nothing to do. It is level-triggered,
 * unless `events` say otherwise or the watch wakes its home alone.
 */
struct watch {
    int fd;
    uint32_t events; /* 0 while not in the set */
    void (*ready)(struct watch *watch, uint32_t events);
    struct wait_set *home;
    enum wake_rule rule; /* WAKE_BOTH without a home */
};

enum source_state {
    SOURCE_COLD,  /* a watch will tell of new work */
    SOURCE_HOT,   /* served by every poll */
    SOURCE_ARMED, /* hot; cold if the next service finds nothing */
};

enum { SOURCE_TAG_UNIT = 1 << 18 }; /* the lowest bit of a tag */

struct source {
    struct list node;
    /* If not null, `serve` would find nothing until this word's upper bits are `tag`. */
    const _Atomic uint32_t *mark;
    uint32_t tag;
    enum source_state state;
    unsigned idle_ticks;
    /* It is so cheap to look at that polls visit it even when cold, one such source each. */
    bool in_memory;
    /* Does a bounded amount of work, and tells whether there was any. May remove any source. */
    bool (*serve)(struct source *source);
    /* Makes a watch tell of new work. True if that holds only after barrier_processes(). */
    bool (*arm)(struct source *source);
    /*
     * Optional. Moves its watches, so that any work wakes a thread of `first`, and a plain message
     * wakes `only` and no other. Either may be null. It may leave any of them where they are.
     */
    void (*move)(struct source *source, struct wait_set *first, struct wait_set *only);

    /* The owner's: the queue that all its messages go to, or null; and whether in lent buffers. */
    const void *sole_queue;
    bool only_lends;

    /* See wait_set.c. */
    struct wait_set *home;
    struct list at_home;
    const void *relayed_to;
    unsigned relays;
    bool home_takes_messages;
};

enum { LOOP_EVENTS = 64 }; /* taken from an epoll set at once */

struct loop {
    struct list hot;
    struct list cold;       /* those in memory only */
    struct source *serving; /* the latest; null once that source has been removed */
    struct list *up_next;   /* in `hot`, while it is being walked */
    bool was_idle;          /* the latest poll found no work in a hot source */

    /* Traffic comes through watched sockets too, so polls must look at the epoll set. */
    unsigned sockets;
    /* Sources that need no epoll. While there are any, looks that find nothing get rarer. */
    unsigned polled_sources;
    unsigned epoll_interval, epoll_countdown;
    unsigned busy_polls;
    const void *last_reader; /* lets a socket tell that it alone is busy */

    int epoll_fd;           /* readable when a watch or a timer has work */
    struct watch **watches; /* by descriptor */
    size_t watch_capacity;
    struct list wait_sets; /* those that threads sleep in, oldest first */

    struct timer *timers;
    struct watch alarm;
    int64_t alarm_time;
};

/* loop_destroy() is due even if this fails. */
int loop_init(struct loop *loop);
void loop_destroy(struct loop *loop);

/* Sets the epoll events that `watch` waits for; with 0 it cannot fail. */
int loop_watch(struct loop *loop, struct watch *watch, uint32_t events);

/* For a watch that always has WAKE_BOTH. `home` may be null. */
void loop_share_watch(struct watch *watch, struct wait_set *home);

/* For any other. After a failure the descriptor is not watched. */
int loop_move_watch(struct loop *loop, struct watch *watch, struct wait_set *home,
                    enum wake_rule rule);

/* Stops watching, and closes the descriptor if it is open. */
void loop_close_watch(struct loop *loop, struct watch *watch);

/* (Re)starts a timer; with a negative timeout it only stops. */
void loop_start_timer(struct loop *loop, struct timer *timer, int64_t timeout,
                      void (*expired)(struct timer *timer));

/* A new source is hot. */
void loop_add_source(struct loop *loop, struct source *source);
void loop_remove_source(struct loop *loop, struct source *source);
void loop_move_to_hot(struct loop *loop, struct source *source);

/* Has `source` served by the next poll. */
static inline void loop_schedule(struct loop *loop, struct source *source)
{
    source->mark = NULL;
    if (source->state != SOURCE_HOT)
        loop_move_to_hot(loop, source);
}

/* For the end of a service: polls need only read `mark`, until loop_schedule() comes. */
static inline void source_await_mark(struct source *source, const _Atomic uint32_t *mark,
                                     uint32_t tag)
{
    source->mark = mark;
    source->tag = tag;
}

static inline void source_forget_mark(struct source *source)
{
    source->mark = NULL;
}

/* For the end of a service that found nothing: a watch will tell of new work. */
static inline void source_let_cool(struct source *source)
{
    source->state = SOURCE_ARMED;
}

static ALWAYS_INLINE bool source_is_quiet(const struct source *source)
{
    return source->mark && (LOAD_RELAXED(*source->mark) ^ source->tag) >= SOURCE_TAG_UNIT;
}

/* Whether loop_poll() comes down to loop_serve_hot(). */
static ALWAYS_INLINE bool loop_has_only_hot(const struct loop *loop)
{
    return !loop->sockets && list_empty(&loop->cold);
}

/* From `at` on, the first hot source that may have work, or the head of their list. */
static ALWAYS_INLINE struct list *loop_skip_quiet(const struct loop *loop, struct list *at)
{
    while (at != &loop->hot && source_is_quiet(CONTAINER_OF(at, struct source, node)))
        at = at->next;
    return at;
}

/* For a poll that ends with loop_skip_quiet(), having found all quiet. */
static inline void loop_note_idle(struct loop *loop)
{
    loop->was_idle = true;
}

/* A pipe's traffic begins or ceases to come through a socket in the epoll set. */
static inline void loop_count_sockets(struct loop *loop, int change)
{
    loop->sockets += (unsigned)change;
}

/* A source that is not in memory begins or ceases to be polled without epoll. */
static inline void loop_count_polled_sources(struct loop *loop, int change)
{
    loop->polled_sources += (unsigned)change;
}

/* `reader` has just read from its socket. True if the read before that was its own too. */
static inline bool loop_note_reader(struct loop *loop, const void *reader)
{
    bool is_same = loop->last_reader == reader;
    loop->last_reader = reader;
    return is_same;
}

static inline bool loop_is_cold(const struct loop *loop)
{
    return list_empty(&loop->hot);
}

/* What is woken from now on is not the latest source's doing. Not from within a service. */
static inline void loop_forget_source(struct loop *loop)
{
    loop->serving = NULL;
}

/* At most one is hot. */
static inline bool loop_has_one_source(const struct loop *loop)
{
    return loop->hot.next == loop->hot.prev;
}

/* Runs the watches that `count` events of an epoll set name. */
void loop_dispatch(struct loop *loop, const struct epoll_event *events, int count);

/* The same for the events that a set has now. Returns their number, up to LOOP_EVENTS. */
int loop_dispatch_ready(struct loop *loop, int epoll_fd);

/* Runs the watches and timers that are ready: one system call. True if there were any. */
bool loop_poll_fds(struct loop *loop);

/* Serves the hot sources, from one that loop_skip_quiet() gave. True if there was work. */
bool loop_serve_hot(struct loop *loop, struct list *first);

static inline bool loop_serve(struct loop *loop)
{
    return loop_serve_hot(loop, loop_skip_quiet(loop, loop->hot.next));
}

/* Serves the sources, and looks now and then. True if there was work. */
bool loop_poll(struct loop *loop);

/* To be called about every millisecond while polling: lets sources that stay idle go cold. */
void loop_age(struct loop *loop);

/* Tries to make every source cold. If so, it is safe to sleep on `epoll_fd`. */
bool loop_arm_all(struct loop *loop);
