/* SPDX-License-Identifier: BSD-3-Clause */
/* Progress: polls or waits for Weft's events and dispatches them. Also the API's waiting calls. */
#include <sched.h>
#include <time.h>

#include "background.h"
#include "connection.h"
#include "settings.h"

enum { EVENT_BATCH = 32 };

/*
 * Programs loop on pscom_wait_any() for conditions that the library cannot see: a time, a signal,
 * or another thread's MPI_Grequest_complete(). So its sleep has a timeout, which grows while the
 * library stays idle.
 */
enum { MIN_IDLE_SLEEP = 10 * MILLISECOND, MAX_IDLE_SLEEP = SECOND, IDLE_SLEEP_DIVISOR = 8 };

/* For PSP_SCHED_YIELD. */
enum {
    YIELD_TIME = 1 * MILLISECOND, /* a wait yields for this long, then sleeps */
    SLOW_YIELD = 1 * MILLISECOND, /* a yield this long lost a whole time slice */
    BACK_OFF_FACTOR = 20,         /* slow yields then take 1/20 of the time at most */
    MAX_BACK_OFF = 200 * MILLISECOND,
    POLL_SLEEP = 200, /* how long a poll sleeps in place of a yield */
};

static void dispatch_event(const weft_event *event)
{
    struct connection *con = event->user;

    if (event->type == WEFT_REQUEST)
        handshake_on_request(event);
    else if (UNLIKELY(event->conn != con->conn))
        return; /* the Weft connection was closed after this event was polled */
    else if (LIKELY(event->type == WEFT_RECV))
        input_on_receive(con, event);
    else if (event->type == WEFT_SEND)
        send_on_completion(con, event);
    else if (event->type == WEFT_CONNECTED)
        handshake_on_connected(con, event);
    else if (con->phase == PHASE_DIALLING)
        handshake_on_failure(con, event);
    else
        input_on_closed(con, event->status);
}

/* Sleeps while another thread polls, until library_notify() or the end of that poll. */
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
 * Yields the core, or returns false if the caller should sleep instead. Yielding to a CPU-bound
 * process loses a whole time slice, whereas a thread that wakes from sleep preempts that process.
 * So a slow yield starts a back-off. Needs no lock.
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

/* weft_wait() spins without yielding, which would starve a peer that shares this core. */
static NOINLINE int wait_yielding(weft_queue *queue, weft_event *events, int max, int64_t timeout)
{
    int64_t began = monotonic_us(), spent = 0;

    for (;; spent = monotonic_us() - began) {
        int count = weft_wait(queue, events, max, 0); /* unlike weft_poll(), reports interrupts */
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
        dispatch_event(&events[i]);
    return count;
}

void progress_begin_wait(void)
{
    if (!library_in_task())
        return;
    handle_events(EVENT_BATCH, 0);
    library.older_tasks_queued = !STAILQ_EMPTY(&library.tasks);
}

static int64_t shorter_timeout(int64_t timeout, int64_t other)
{
    return timeout == WEFT_FOREVER || (other != WEFT_FOREVER && other < timeout) ? other : timeout;
}

static FLATTEN bool progress_step(int max, int64_t timeout)
{
    uint64_t generation = library.generation;

    if (UNLIKELY(library.retry_blocked))
        input_retry_blocked();
    if (UNLIKELY(__atomic_load_n(&library.retry_placement, __ATOMIC_RELAXED)))
        placement_retry();
    if (UNLIKELY(!TAILQ_EMPTY(&library.conn_requests)))
        timeout = shorter_timeout(timeout, handshake_retry_pending());
    if (library.generation != generation || !STAILQ_EMPTY(&library.tasks))
        timeout = 0;

    int count = handle_events(max, timeout);
    if (!STAILQ_EMPTY(&library.tasks))
        library_run_tasks();

    bool worked = count > 0 || library.generation != generation;
    if (!worked && library.acknowledge_by)
        refusal_check_deadline();
    return worked;
}

bool progress(int64_t timeout)
{
    return progress_step(EVENT_BATCH, timeout);
}

/*
 * A short send on shm has completed by the time it is waited for, and asking for just one event
 * lets Weft return that completion without polling the connections. Polling would delay the
 * program's next receive, and steal the cache line that the peer writes its reply to. Other
 * transports need the poll, to flush.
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
        progress_step(max, WEFT_FOREVER);
}

static NOINLINE bool yield_after_poll(void)
{
    uint64_t generation = library.generation;

    library_unlock();
    bool yielded = try_yield();
    library_lock();
    return library.generation != generation || (!yielded && progress(POLL_SLEEP));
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
    int64_t timeout =
        pscom_min(MIN_IDLE_SLEEP + thread->idle_time / IDLE_SLEEP_DIVISOR, MAX_IDLE_SLEEP);
    /*
     * Do not sleep if anything completed since the last call: the program may have tested its
     * condition just before that.
     */
    progress(library.generation == thread->seen_generation ? timeout : 0);
    thread->idle_time =
        library.generation == thread->seen_generation ? thread->idle_time + timeout : 0;
    thread->seen_generation = library.generation;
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

void pscom_flush(pscom_connection_t *connection)
{
    struct connection *con = connection_of(connection);

    if (!con)
        return;
    library_lock();
    con->refs++;
    progress_begin_wait();
    while (!TAILQ_EMPTY(&con->backlog) || !TAILQ_EMPTY(&con->sending))
        progress(WEFT_FOREVER);
    connection_unref(con);
    library_unlock();
}
