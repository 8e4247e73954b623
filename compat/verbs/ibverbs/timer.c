/* SPDX-License-Identifier: BSD-3-Clause */
/* Coarse timers. Their thread runs only while one is set, which only a fault brings about. */
#include "adapter.h"

#include "background.h"

#include <unistd.h>

enum { PERIOD_US = 5000 };

void timer_cancel(struct timer *timer)
{
    if (timer->due_us)
        LIST_REMOVE(timer, member);
    timer->due_us = 0;
}

static struct timer *find_due(const struct adapter *adapter, int64_t now)
{
    struct timer *timer = LIST_FIRST(&adapter->timers);

    while (timer && timer->due_us >= now)
        timer = LIST_NEXT(timer, member);
    return timer;
}

/* A callback may set and cancel any timer, so each search starts afresh. */
static void *run_timers(void *user)
{
    struct adapter *adapter = user;
    bool goes_on = true;

    while (goes_on && engine_lock(&adapter->engine) == 0) {
        int64_t now = monotonic_us();

        for (struct timer *timer; (timer = find_due(adapter, now)); timer->expired(timer))
            timer_cancel(timer);
        goes_on = adapter->has_timer_thread = !LIST_EMPTY(&adapter->timers);
        engine_unlock(&adapter->engine, 0);
        usleep(PERIOD_US);
    }
    return NULL;
}

bool timer_set(struct adapter *adapter, struct timer *timer, int64_t delay_us,
               void (*expired)(struct timer *timer))
{
    pthread_t thread;

    if (timer->due_us)
        return true;
    if (!adapter->has_timer_thread) {
        if (background_start(&thread, run_timers, adapter))
            return false;
        pthread_detach(thread);
        adapter->has_timer_thread = true;
    }
    *timer = (struct timer){ .due_us = monotonic_us() + delay_us, .expired = expired };
    LIST_INSERT_HEAD(&adapter->timers, timer, member);
    return true;
}
