/* SPDX-License-Identifier: BSD-3-Clause */
/* Taking Weft's events, and the calls that wait. */
#include <sched.h>
#include <time.h>

#include "background.h"
#include "connection.h"
#include "settings.h"

enum { EVENT_BATCH = 32 };

/*
 * Programs loop on pscom_wait_any() for things that it cannot see: the time, a signal, or another
 * thread's MPI_Grequest_complete(). So it returns even without news, ever more rarely while idle.
 */
enum { FIRST_NAP = 10 * MILLISECOND, LONGEST_NAP = SECOND, IDLE_TIME_PER_NAP = 8 };

/* For PSP_SCHED_YIELD. */
enum {
    YIELD_TIME = 1 * MILLISECOND, /* then a wait sleeps, though a wake-up costs many yields */
    SLOW_YIELD = 1 * MILLISECOND, /* somebody kept the core for a time slice */
    BACK_OFF_FACTOR = 20,         /* so slow yields take a twentieth of the time at most */
    MAX_BACK_OFF = 200 * MILLISECOND,
    SHORT_NAP = 200, /* of a poll, in place of a yield */
};

static void dispatch(const weft_event *event)
{
    struct connection *con = event->user;

    if (event->type == WEFT_REQUEST)
        handshake_on_request(event);
    else if (UNLIKELY(event->conn != con->conn))
        return; /* closed since the event was taken */
    else if (LIKELY(event->type == WEFT_RECV))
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
static NOINLINE void sleep_beside_poller(int64_t timeout)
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

/*
 * Yields, unless the caller should sleep instead. A process that computes keeps a core that is
 * yielded to it for a whole time slice, but loses it to one that wakes up. Needs no lock.
 */
static bool try_yield(void)
{
    static _Thread_local int64_t back_off_until;
    int64_t before = monotonic_us();

    if (before < back_off_until)
        return false;
    sched_yield();
    int64_t taken = monotonic_us() - before;
    if (taken >= SLOW_YIELD)
        back_off_until = before + taken + pscom_min(BACK_OFF_FACTOR * taken, MAX_BACK_OFF);
    return true;
}

/* weft_wait() spins without yielding, which keeps the awaited rank off a shared core. */
static NOINLINE int wait_yielding(weft_queue *queue, weft_event *events, int max, int64_t timeout)
{
    int64_t began = monotonic_us(), spent = 0;

    for (;; spent = monotonic_us() - began) {
        int count = weft_wait(queue, events, max, 0); /* a poll that sees interrupts */
        if (count)
            return count;
        if (spent >= YIELD_TIME || !try_yield())
            break;
    }
    return weft_wait(queue, events, max,
                     timeout == WEFT_FOREVER ? timeout : pscom_max(timeout - spent, 0));
}

static int wait_for_events(weft_queue *queue, weft_event *events, int max, int64_t timeout)
{
    if (settings.sched_yield)
        return wait_yielding(queue, events, max, timeout);
    return weft_wait(queue, events, max, timeout);
}

static NOINLINE int wait_unlocked(weft_event *events, int max, int64_t timeout)
{
    weft_queue *queue = library.queue;

    library.polling = true;
    library_unlock();
    poller_begin(&library.unlocked_poller);
    int count = wait_for_events(queue, events, max, timeout);
    poller_end(&library.unlocked_poller);
    library_lock();
    library.polling = false;
    STAILQ_CONCAT(&library.tasks, &library.after_poll);
    if (library.sleepers)
        pthread_cond_broadcast(&library.wake_up);
    return count;
}

static int take_events(weft_event *events, int max, int64_t timeout)
{
    if (UNLIKELY(library.polling || !library.queue)) {
        if (timeout && library.threaded)
            sleep_beside_poller(timeout);
        return 0;
    }
    if (timeout && library.threaded)
        return wait_unlocked(events, max, timeout);
    poller_begin(&library.locked_poller);
    int count = timeout ? wait_for_events(library.queue, events, max, timeout)
                        : weft_poll(library.queue, events, max);
    poller_end(&library.locked_poller);
    return count;
}

static int handle_events(int max, int64_t timeout)
{
    weft_event events[EVENT_BATCH];
    int count = take_events(events, max, timeout);

    for (int i = 0; i < count; i++)
        dispatch(&events[i]);
    return count;
}

void progress_begin_wait(void)
{
    if (!library_in_task())
        return;
    handle_events(EVENT_BATCH, 0);
    library.tasks_claimed = !STAILQ_EMPTY(&library.tasks);
}

static int64_t shorter(int64_t timeout, int64_t other)
{
    return timeout == WEFT_FOREVER || (other != WEFT_FOREVER && other < timeout) ? other : timeout;
}

static FLATTEN bool advance(int max, int64_t timeout)
{
    uint64_t news = library.news;

    if (UNLIKELY(library.review_waiting))
        input_review_waiting();
    if (UNLIKELY(__atomic_load_n(&library.ask_again, __ATOMIC_RELAXED)))
        arrival_ask_again();
    if (UNLIKELY(!TAILQ_EMPTY(&library.callers)))
        timeout = shorter(timeout, handshake_review_callers());
    if (library.news != news || !STAILQ_EMPTY(&library.tasks))
        timeout = 0;

    int count = handle_events(max, timeout);
    if (!STAILQ_EMPTY(&library.tasks))
        library_run_tasks();

    bool worked = count > 0 || library.news != news;
    if (!worked && library.heed_by)
        refusal_review();
    return worked;
}

bool progress(int64_t timeout)
{
    return advance(EVENT_BATCH, timeout);
}

/*
 * A short send on shm has its event already, and Weft hands out one event without polling. That
 * poll would delay the program's next receive, and steal the line that the peer writes its reply
 * in. Other transports need it to flush.
 */
static bool is_shm_send(const pscom_request_t *request)
{
    return (request->state & (PSCOM_REQ_STATE_SEND_REQUEST | PSCOM_REQ_STATE_IO_DONE)) ==
               PSCOM_REQ_STATE_SEND_REQUEST &&
           request->connection->type == PSCOM_CON_TYPE_SHM;
}

void request_wait(struct request *request)
{
    progress_begin_wait();
    for (int max = is_shm_send(&request->public) ? 1 : EVENT_BATCH;
         !pscom_req_is_done(&request->public); max = EVENT_BATCH)
        advance(max, WEFT_FOREVER);
}

static NOINLINE bool yield_after_poll(void)
{
    uint64_t news = library.news;

    library_unlock();
    bool yielded = try_yield();
    library_lock();
    return library.news != news || (!yielded && progress(SHORT_NAP));
}

bool progress_poll(void)
{
    return progress(0) || (UNLIKELY(settings.sched_yield) && yield_after_poll());
}

FLATTEN int pscom_test_any(void)
{
    library_lock();
    bool worked = progress_poll();
    library_unlock();
    return worked;
}

void pscom_wait_any(void)
{
    struct per_thread *thread = library_thread();

    library_lock();
    int64_t nap = pscom_min(FIRST_NAP + thread->idle_time / IDLE_TIME_PER_NAP, LONGEST_NAP);
    /* The caller tests a flag and then calls, so it must not sleep through news in between. */
    progress(library.news == thread->news_seen ? nap : 0);
    thread->idle_time = library.news == thread->news_seen ? thread->idle_time + nap : 0;
    thread->news_seen = library.news;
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
