/* SPDX-License-Identifier: BSD-3-Clause */
/* Taking Weft's events, and the calls that wait. */
#include <sched.h>
#include <time.h>

#include "background.h"
#include "connection.h"
#include "settings.h"

enum {
    EVENT_BATCH = 32,
    /* Programs loop on pscom_wait_any() for things that it cannot see, such as the time. */
    NAP = 10 * MILLISECOND,
    /* Under PSP_SCHED_YIELD, a wait sleeps only after this long: a wake-up costs many yields. */
    YIELD_TIME = 1 * MILLISECOND,
};

static void dispatch(const weft_event *event)
{
    struct connection *con = event->user;

    if (event->type == WEFT_REQUEST)
        handshake_on_request(event);
    else if (event->conn != con->conn)
        return; /* closed since the event was taken */
    else if (event->type == WEFT_RECV)
        input_on_receive(con, event);
    else if (event->type == WEFT_SEND)
        send_on_completion(con, event);
    else if (event->type == WEFT_CONNECTED)
        handshake_on_connected(con, event);
    else if (con->phase == PHASE_DIALLING)
        handshake_on_failure(con, event);
    else
        connection_on_closed(con, event->status);
}

/* Ends early with any news, or when the polling thread leaves its post. */
static void sleep_beside_poller(int64_t timeout)
{
    library.sleepers++;
    if (timeout == WEFT_FOREVER) {
        pthread_cond_wait(&library.wake_up, &library.mutex);
    } else {
        int64_t until = monotonic_us() + timeout;
        struct timespec limit = { .tv_sec = until / SECOND, .tv_nsec = until % SECOND * 1000 };
        pthread_cond_clockwait(&library.wake_up, &library.mutex, CLOCK_MONOTONIC, &limit);
    }
    library.sleepers--;
}

/* weft_wait() spins without yielding, which keeps the awaited rank off a shared core. */
static int wait_yielding(weft_queue *queue, weft_event *events, int64_t timeout)
{
    int64_t began = monotonic_us();

    do {
        int count = weft_wait(queue, events, EVENT_BATCH, 0); /* a poll that sees interrupts */
        if (count)
            return count;
        sched_yield();
    } while (monotonic_us() - began < YIELD_TIME);
    return weft_wait(queue, events, EVENT_BATCH,
                     timeout == WEFT_FOREVER ? timeout : pscom_max(timeout - YIELD_TIME, 0));
}

static int wait_for_events(weft_queue *queue, weft_event *events, int64_t timeout)
{
    return settings.sched_yield ? wait_yielding(queue, events, timeout)
                                : weft_wait(queue, events, EVENT_BATCH, timeout);
}

static int wait_unlocked(weft_event *events, int64_t timeout)
{
    weft_queue *queue = library.queue;

    library.polling = true;
    library_unlock();
    int count = wait_for_events(queue, events, timeout);
    library_lock();
    library.polling = false;
    STAILQ_CONCAT(&library.tasks, &library.after_poll);
    if (library.sleepers)
        pthread_cond_broadcast(&library.wake_up);
    return count;
}

static int take_events(weft_event *events, int64_t timeout)
{
    if (library.polling || !library.queue) {
        if (timeout && library.threaded)
            sleep_beside_poller(timeout);
        return 0;
    }
    if (!timeout)
        return weft_poll(library.queue, events, EVENT_BATCH);
    return library.threaded ? wait_unlocked(events, timeout)
                            : wait_for_events(library.queue, events, timeout);
}

static int handle_events(int64_t timeout)
{
    weft_event events[EVENT_BATCH];
    int count = take_events(events, timeout);

    for (int i = 0; i < count; i++)
        dispatch(&events[i]);
    return count;
}

void progress_begin_wait(void)
{
    if (!library_in_task())
        return;
    handle_events(0);
    library.tasks_claimed = !STAILQ_EMPTY(&library.tasks);
}

bool progress(int64_t timeout)
{
    uint64_t news = library.news;

    if (library.to_refill)
        input_refill();
    if (library.review_waiting)
        input_review_waiting();
    if (!TAILQ_EMPTY(&library.callers)) {
        handshake_review_callers();
        timeout = timeout ? NAP : 0;
    }
    if (library.news != news || !STAILQ_EMPTY(&library.tasks))
        timeout = 0;

    int count = handle_events(timeout);
    if (!STAILQ_EMPTY(&library.tasks))
        library_run_tasks();

    bool worked = count > 0 || library.news != news;
    if (!worked && library.heed_by)
        refusal_review();
    if (!worked && settings.sched_yield)
        sched_yield();
    return worked;
}

int pscom_test_any(void)
{
    library_lock();
    bool worked = progress(0);
    library_unlock();
    return worked;
}

void pscom_wait_any(void)
{
    /* The caller tests a flag and then calls, so it must not sleep through news in between. */
    static _Thread_local uint64_t news_seen;

    library_lock();
    progress(library.news == news_seen ? NAP : 0);
    news_seen = library.news;
    library_unlock();
}

void pscom_wait(pscom_request_t *request)
{
    library_lock();
    request_wait(request_of(request));
    library_unlock();
}

void pscom_wait_all(pscom_request_t **requests)
{
    for (; *requests; requests++)
        pscom_wait(*requests);
}
