/* SPDX-License-Identifier: BSD-3-Clause */
/* The event loop. */
#include "base/loop.h"

#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "base/barrier.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/wait_set.h"

enum {
    MAX_EPOLL_INTERVAL = 64,
    IDLE_TICKS_TO_COOL = 8,
    BUSY_POLLS_PER_COLD = 16,
};

/* ---- Watches ---- */

static int grow_watches(struct loop *loop, size_t fd)
{
    if (fd < loop->watch_capacity)
        return 0;
    size_t capacity = 2 * (fd + 1);
    struct watch **grown = reallocarray(loop->watches, capacity, sizeof(struct watch *));
    if (!grown)
        return fail_with(WEFT_E_NO_MEMORY);
    for (size_t i = loop->watch_capacity; i < capacity; i++)
        grown[i] = NULL;
    loop->watches = grown;
    loop->watch_capacity = capacity;
    return 0;
}

/*
 * An event carries the descriptor. A pointer could be freed by an earlier event of the same batch.
 */
static int change_epoll(int epoll_fd, int change, const struct watch *watch, uint32_t events)
{
    struct epoll_event event = { .events = events, .data.fd = watch->fd };
    return epoll_ctl(epoll_fd, change, watch->fd, &event);
}

static void leave_sets(struct loop *loop, struct watch *watch)
{
    if (!watch->events)
        return;
    if (watch->home)
        change_epoll(watch->home->epoll_fd, EPOLL_CTL_DEL, watch, 0);
    if (watch->home && watch->rule == WAKE_HOME_ONLY)
        watch->home->exclusive_watches--;
    else
        change_epoll(loop->epoll_fd, EPOLL_CTL_DEL, watch, 0);
    loop->watches[watch->fd] = NULL;
    watch->events = 0;
}

/* Joins the home first: the kernel offers an exclusive wake-up to epoll sets in joining order. */
static int join_sets(struct loop *loop, struct watch *watch, uint32_t events)
{
    uint32_t flags = events | (watch->rule == WAKE_HOME_FIRST ? EPOLLEXCLUSIVE : 0);
    if (!events)
        return 0;
    if (grow_watches(loop, (size_t)watch->fd) < 0)
        return WEFT_E_NO_MEMORY;
    if (watch->home &&
        change_epoll(watch->home->epoll_fd, EPOLL_CTL_ADD, watch, flags | EPOLLET) < 0) {
        watch->home = NULL; /* a home only saves a wake-up */
        watch->rule = WAKE_BOTH;
        flags = events;
    }
    loop->watches[watch->fd] = watch;
    watch->events = events;
    if (watch->home && watch->rule == WAKE_HOME_ONLY) {
        watch->home->exclusive_watches++;
    } else if (change_epoll(loop->epoll_fd, EPOLL_CTL_ADD, watch, flags) < 0) {
        int status = fail_errno("watch a descriptor");
        leave_sets(loop, watch);
        return status;
    }
    return 0;
}

int loop_watch(struct loop *loop, struct watch *watch, uint32_t events)
{
    if (events == watch->events)
        return 0;
    if (events && watch->events && !watch->home) {
        if (change_epoll(loop->epoll_fd, EPOLL_CTL_MOD, watch, events) < 0)
            return fail_errno("watch a descriptor");
        watch->events = events;
        return 0;
    }
    leave_sets(loop, watch); /* epoll cannot modify an exclusive entry */
    return join_sets(loop, watch, events);
}

void loop_share_watch(struct watch *watch, struct wait_set *home)
{
    if (watch->events && watch->home)
        change_epoll(watch->home->epoll_fd, EPOLL_CTL_DEL, watch, 0);
    watch->home = home;
    if (watch->events && home)
        change_epoll(home->epoll_fd, EPOLL_CTL_ADD, watch,
                     watch->events | EPOLLET); /* a failure only costs time */
}

int loop_move_watch(struct loop *loop, struct watch *watch, struct wait_set *home,
                    enum wake_rule rule)
{
    uint32_t events = watch->events;
    if (!home && !watch->home)
        return 0;
    leave_sets(loop, watch);
    watch->home = home;
    watch->rule = home ? rule : WAKE_BOTH;
    return join_sets(loop, watch, events);
}

void loop_close_watch(struct loop *loop, struct watch *watch)
{
    loop_watch(loop, watch, 0);
    fd_close(&watch->fd);
}

void loop_dispatch(struct loop *loop, const struct epoll_event *events, int count)
{
    for (int i = 0; i < count; i++) {
        size_t fd = (size_t)events[i].data.fd;
        struct watch *watch = fd < loop->watch_capacity ? loop->watches[fd] : NULL;
        if (watch)
            watch->ready(watch, events[i].events);
    }
}

int loop_dispatch_ready(struct loop *loop, int epoll_fd)
{
    struct epoll_event events[LOOP_EVENTS];
    int count = epoll_wait(epoll_fd, events, LOOP_EVENTS, 0);
    loop_dispatch(loop, events, count);
    return count;
}

NOINLINE bool loop_poll_fds(struct loop *loop)
{
    bool found = loop_dispatch_ready(loop, loop->epoll_fd) > 0;
    if (found || !loop->polled_sources)
        loop->epoll_interval = 1;
    else if (loop->epoll_interval < MAX_EPOLL_INTERVAL)
        loop->epoll_interval *= 2;
    loop->epoll_countdown = loop->epoll_interval;
    return found;
}

/* ---- Timers ---- */

/* The timerfd only ever moves earlier, so stopping a timer costs no system call. */
static void advance_alarm(struct loop *loop)
{
    if (!loop->timers || loop->timers->deadline >= loop->alarm_time)
        return;
    loop->alarm_time = loop->timers->deadline;
    struct itimerspec setting = { .it_value = clock_timespec(loop->alarm_time) };
    timerfd_settime(loop->alarm.fd, TFD_TIMER_ABSTIME, &setting, NULL);
}

/*
 * Keeps timers that restart themselves from starving the sources. The rest fire in the next round.
 */
enum { TIMERS_AT_ONCE = 256 };

static void run_timers(struct watch *alarm, uint32_t events)
{
    struct loop *loop = CONTAINER_OF(alarm, struct loop, alarm);
    (void)events;
    fd_clear(alarm->fd);
    int64_t now = clock_now();
    for (int left = TIMERS_AT_ONCE; left && loop->timers && loop->timers->deadline <= now; left--) {
        struct timer *timer = loop->timers;
        timer_stop(timer);
        timer->expired(timer);
    }
    loop->alarm_time = NEVER;
    advance_alarm(loop);
}

void loop_start_timer(struct loop *loop, struct timer *timer, int64_t timeout,
                      void (*expired)(struct timer *timer))
{
    timer_stop(timer);
    timer->deadline = clock_after(timeout);
    timer->expired = expired;
    if (timer->deadline == NEVER)
        return;
    timer_insert(&loop->timers, timer);
    advance_alarm(loop);
}

/* ---- Sources ---- */

static void unlink_source(struct loop *loop, struct source *source)
{
    if (loop->up_next == &source->node)
        loop->up_next = source->node.next;
    list_remove(&source->node);
}

NOINLINE void loop_move_to_hot(struct loop *loop, struct source *source)
{
    if (source->state == SOURCE_COLD) {
        unlink_source(loop, source);
        list_append(&loop->hot, &source->node);
    }
    source->state = SOURCE_HOT;
    source->idle_ticks = 0;
}

static NOINLINE void make_cold(struct loop *loop, struct source *source)
{
    unlink_source(loop, source);
    if (source->in_memory)
        list_append(&loop->cold, &source->node);
    source->state = SOURCE_COLD;
}

void loop_add_source(struct loop *loop, struct source *source)
{
    list_init(&source->node);
    source->state = SOURCE_COLD;
    loop_move_to_hot(loop, source);
    loop->polled_sources += source->in_memory;
}

void loop_remove_source(struct loop *loop, struct source *source)
{
    wait_set_evict(source);
    unlink_source(loop, source);
    if (loop->serving == source)
        loop->serving = NULL;
    loop->polled_sources -= source->in_memory;
}

static ALWAYS_INLINE bool serve_source(struct loop *loop, struct source *source)
{
    loop->serving = source;
    bool worked = source->serve(source);
    if (UNLIKELY(!loop->serving))
        return true;
    if (worked) {
        source->idle_ticks = 0;
        if (source->state != SOURCE_HOT)
            loop_move_to_hot(loop, source);
    } else if (UNLIKELY(source->state == SOURCE_ARMED)) {
        make_cold(loop, source);
    }
    return worked;
}

bool loop_serve_hot(struct loop *loop, struct list *first)
{
    bool worked = false;
    for (struct list *at = first; at != &loop->hot; at = loop_skip_quiet(loop, loop->up_next)) {
        loop->up_next = at->next;
        worked |= serve_source(loop, CONTAINER_OF(at, struct source, node));
    }
    loop->was_idle = !worked;
    return worked;
}

/*
 * Serves the cold sources in turn, one for each poll. That finds an idle peer's message long before
 * its doorbell would, at a cost that does not grow with the number of peers.
 */
static NOINLINE bool serve_one_cold(struct loop *loop)
{
    struct list *node = list_pop(&loop->cold);
    list_append(&loop->cold, node);
    struct source *source = CONTAINER_OF(node, struct source, node);
    return !source_is_quiet(source) && serve_source(loop, source);
}

bool loop_poll(struct loop *loop)
{
    bool worked = loop->sockets && --loop->epoll_countdown == 0 && loop_poll_fds(loop);
    worked |= loop_serve(loop);
    /* After work, the program is waiting for its events, so a cold source is mostly skipped. */
    if (!list_empty(&loop->cold) && (!worked || ++loop->busy_polls % BUSY_POLLS_PER_COLD == 0))
        worked |= serve_one_cold(loop);
    return worked;
}

/* Arms the hot sources that have been idle for `idle_ticks`, with one barrier for them all. */
static void arm_idle(struct loop *loop, unsigned idle_ticks)
{
    bool needs_barrier = false;
    LIST_FOR_EACH (node, &loop->hot) {
        struct source *source = CONTAINER_OF(node, struct source, node);
        if (source->idle_ticks >= idle_ticks) {
            source->state = SOURCE_ARMED;
            source_forget_mark(source); /* a source goes cold only when it is served */
            needs_barrier |= source->arm(source);
        }
    }
    if (needs_barrier)
        barrier_processes();
}

void loop_age(struct loop *loop)
{
    if (loop_has_one_source(loop))
        return; /* a lone source delays no other, so it can stay hot */
    LIST_FOR_EACH (node, &loop->hot)
        CONTAINER_OF(node, struct source, node)->idle_ticks++;
    arm_idle(loop, IDLE_TICKS_TO_COOL);
}

bool loop_arm_all(struct loop *loop)
{
    arm_idle(loop, 0);
    loop_serve(loop); /* work that came before the arming rang no doorbell */
    return loop_is_cold(loop);
}

/* ---- Life cycle ---- */

int loop_init(struct loop *loop)
{
    *loop = (struct loop){ .epoll_interval = 1,
                           .epoll_countdown = 1,
                           .alarm = { .fd = -1, .ready = run_timers },
                           .alarm_time = NEVER };
    list_init(&loop->hot);
    list_init(&loop->cold);
    list_init(&loop->wait_sets);
    loop->epoll_fd = FD_OPEN(epoll_create1(EPOLL_CLOEXEC));
    if (loop->epoll_fd < 0)
        return fail_errno("create an epoll set");
    loop->alarm.fd = FD_OPEN(timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC));
    if (loop->alarm.fd < 0)
        return fail_errno("create a timer");
    return loop_watch(loop, &loop->alarm, EPOLLIN);
}

void loop_destroy(struct loop *loop)
{
    loop_close_watch(loop, &loop->alarm);
    fd_close(&loop->epoll_fd);
    free(loop->watches);
}
