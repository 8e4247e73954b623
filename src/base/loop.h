/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The event loop of a context. It has no thread of its own and never blocks: whichever thread holds
 * the context's lock runs it. It drives three kinds of things:
 *
 * - A watch is a descriptor in the loop's epoll set.
 * - A timer expires through one timerfd in that set.
 * - A source, such as a pipe, has work that can be found without epoll. To serve a source is to
 *   call it to do that work.
 *
 * A hot source is served by every poll. A source that stays idle is armed, which asks its peer for
 * a doorbell, and then goes cold. The loop can sleep in epoll only when all sources are cold.
 */
#pragma once

#include "base/list.h"
#include "base/timer.h"

struct epoll_event;
struct wait_set;

/*
 * A watch can have a home: a second epoll set, in which the program's threads sleep (wait_set.h).
 * This says which of the two sets the watch wakes.
 */
enum wake_rule {
    WAKE_BOTH,       /* the home and the loop's set */
    WAKE_HOME_FIRST, /* a thread asleep in the home; failing that, the loop's set */
    WAKE_HOME_ONLY,
};

/*
 * A descriptor in the epoll set. `ready` may be called spuriously. The watch is level-triggered,
 * unless `events` has EPOLLET or the rule is WAKE_HOME_ONLY.
 */
struct watch {
    int fd;
    uint32_t events; /* 0 while not in the set */
    void (*ready)(struct watch *watch, uint32_t events);
    struct wait_set *home;
    enum wake_rule rule; /* WAKE_BOTH without a home */
};

enum source_state {
    SOURCE_COLD,  /* a watch will report new work */
    SOURCE_HOT,   /* served by every poll */
    SOURCE_ARMED, /* served by every poll, and cold once a service finds no work */
};

enum { SOURCE_TAG_UNIT = 1 << 18 }; /* the lowest bit of a mark that belongs to its tag */

/* Something that the loop polls. Its owner embeds it, and fills in the functions. */
struct source {
    struct list node;
    /*
     * The mark is the first word of the next chunk in a shm ring. If `mark` is set, the source has
     * no work until the word's upper bits equal `tag`, so a poll reads the word and skips the call
     * of `serve`.
     */
    const _Atomic uint32_t *mark;
    uint32_t tag;
    enum source_state state;
    unsigned idle_ticks;
    /* Checking the source takes no system call, so polls check it now and then even when cold. */
    bool in_memory;
    /* Does a bounded amount of work, and returns whether there was any. May remove any source. */
    bool (*serve)(struct source *source);
    /* Makes a watch report new work. True if that takes effect only after barrier_processes(). */
    bool (*arm)(struct source *source);
    /*
     * Optional. Gives the source's watches a home, so that any work wakes a sleeper of `first`, and
     * a plain message wakes `only` and no other set. Either may be null. It is only a hint.
     */
    void (*move)(struct source *source, struct wait_set *first, struct wait_set *only);

    /*
     * Set by the source's owner: the queue that receives all the source's messages, or null; and
     * whether the program can see none of them before its event.
     */
    const void *sole_queue;
    bool hides_buffers;

    /* The wait set that the source wakes first, and wait_set.c's record for choosing it. */
    struct wait_set *home;
    struct list at_home;
    const void *relayed_to;
    unsigned relays;
    bool home_takes_messages;
};

enum { LOOP_EVENTS = 64 }; /* the most events that one epoll_wait() takes */

struct loop {
    struct list hot;
    struct list cold;       /* only the cold sources that are `in_memory` */
    struct source *serving; /* the source served last; null once it has been removed */
    struct list *up_next;   /* the next node of `hot`, during a walk of that list */
    bool was_idle;          /* the latest poll found no work in a hot source */

    /* Pipes whose traffic comes through a watched socket. While there are any, polls call epoll. */
    unsigned sockets;
    /* Sources that are polled without epoll. While there are any, idle epoll calls back off. */
    unsigned polled_sources;
    unsigned epoll_interval, epoll_countdown;
    unsigned busy_polls;
    const void *last_reader; /* see loop_note_reader() */

    int epoll_fd;           /* readable when a watch or a timer has work */
    struct watch **watches; /* indexed by descriptor */
    size_t watch_capacity;
    struct list wait_sets; /* the sets that threads can sleep in, oldest first */

    struct timer *timers;
    struct watch alarm;
    int64_t alarm_time;
};

/* Call loop_destroy() even if this fails. */
int loop_init(struct loop *loop);
void loop_destroy(struct loop *loop);

/* Sets the epoll events that `watch` waits for. With 0 it stops watching, and cannot fail. */
int loop_watch(struct loop *loop, struct watch *watch, uint32_t events);

/* Changes the home of a watch whose rule is always WAKE_BOTH. `home` may be null. */
void loop_share_watch(struct watch *watch, struct wait_set *home);

/* Changes the home and the rule of any other watch. After a failure it is not watched. */
int loop_move_watch(struct loop *loop, struct watch *watch, struct wait_set *home,
                    enum wake_rule rule);

/* Stops watching, and closes the descriptor if it is open. */
void loop_close_watch(struct loop *loop, struct watch *watch);

/* Starts or restarts a timer. A negative timeout only stops it. */
void loop_start_timer(struct loop *loop, struct timer *timer, int64_t timeout,
                      void (*expired)(struct timer *timer));

/* A new source starts hot. */
void loop_add_source(struct loop *loop, struct source *source);
void loop_remove_source(struct loop *loop, struct source *source);
void loop_move_to_hot(struct loop *loop, struct source *source);

/* Makes the next poll serve `source`. */
static inline void loop_schedule(struct loop *loop, struct source *source)
{
    source->mark = NULL;
    if (source->state != SOURCE_HOT)
        loop_move_to_hot(loop, source);
}

/* Call it at the end of a service. Until loop_schedule(), polls only compare `*mark` with `tag`. */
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

/* Call it at the end of a service that found no work, if a watch will report the next. */
static inline void source_let_cool(struct source *source)
{
    source->state = SOURCE_ARMED;
}

static ALWAYS_INLINE bool source_is_quiet(const struct source *source)
{
    return source->mark && (LOAD_RELAXED(*source->mark) ^ source->tag) >= SOURCE_TAG_UNIT;
}

/* Whether loop_poll() would do no more than loop_serve_hot(). */
static ALWAYS_INLINE bool loop_has_only_hot(const struct loop *loop)
{
    return !loop->sockets && list_empty(&loop->cold);
}

/* Returns the first hot source from `at` on that may have work, or else the list's head. */
static ALWAYS_INLINE struct list *loop_skip_quiet(const struct loop *loop, struct list *at)
{
    while (at != &loop->hot && source_is_quiet(CONTAINER_OF(at, struct source, node)))
        at = at->next;
    return at;
}

/* Call it for a poll in which loop_skip_quiet() skipped every source. */
static inline void loop_note_idle(struct loop *loop)
{
    loop->was_idle = true;
}

/* Counts a pipe in (1) or out (-1) of `sockets`. */
static inline void loop_count_sockets(struct loop *loop, int change)
{
    loop->sockets += (unsigned)change;
}

/* Counts a source that is not `in_memory` in (1) or out (-1) of `polled_sources`. */
static inline void loop_count_polled_sources(struct loop *loop, int change)
{
    loop->polled_sources += (unsigned)change;
}

/* Notes a read from a socket. True if the previous read was also `reader`'s: it alone is busy. */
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

/* Stops crediting wake-ups to the source served last. Do not call it during a service. */
static inline void loop_forget_source(struct loop *loop)
{
    loop->serving = NULL;
}

/* Whether at most one source is hot. */
static inline bool loop_has_one_source(const struct loop *loop)
{
    return loop->hot.next == loop->hot.prev;
}

/* Calls the watches that `count` events from an epoll set name. */
void loop_dispatch(struct loop *loop, const struct epoll_event *events, int count);

/* Polls `epoll_fd`, and dispatches its events. Returns their number, up to LOOP_EVENTS. */
int loop_dispatch_ready(struct loop *loop, int epoll_fd);

/* Polls the loop's epoll set, and runs ready watches and timers. True if there were any. */
bool loop_poll_fds(struct loop *loop);

/* Serves the hot sources from `first`, a result of loop_skip_quiet(). True if there was work. */
bool loop_serve_hot(struct loop *loop, struct list *first);

static inline bool loop_serve(struct loop *loop)
{
    return loop_serve_hot(loop, loop_skip_quiet(loop, loop->hot.next));
}

/*
 * One poll: serves the sources, and polls the descriptors if that is due. True if there was work.
 */
bool loop_poll(struct loop *loop);

/* Call it about every millisecond while polling. It arms sources that have stayed idle. */
void loop_age(struct loop *loop);

/* Arms and serves every hot source. True if all are cold then, so that a sleep misses nothing. */
bool loop_arm_all(struct loop *loop);
