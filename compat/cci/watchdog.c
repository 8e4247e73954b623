/* SPDX-License-Identifier: BSD-3-Clause */
/* The thread that enforces an endpoint's timeouts. */
#include "watchdog.h"

#include "background.h"
#include "endpoint.h"
#include "log.h"
#include "transfer.h"

#include <string.h>

#define NEVER INT64_MAX

enum {
    MICROSECONDS = 1000000,
    SCANS_PER_TIMEOUT = 4,
    SHORTEST_PAUSE = 1000,
};

static int64_t earlier(int64_t one, int64_t other)
{
    return one < other ? one : other;
}

/* ---- Scanning. The checks and scans return the time of the next scan ---- */

static int64_t next_scan_time(int64_t now, uint32_t timeout)
{
    return now + SHORTEST_PAUSE + timeout / SCANS_PER_TIMEOUT;
}

/* Whether the oldest operation has been in flight for `timeout`. Updates `*since`. */
static bool is_overdue(const struct connection *connection, int64_t *since, uint32_t timeout,
                       int64_t now)
{
    if (!connection->in_flight)
        *since = 0;
    else if (!*since || connection->completed != connection->deadlines.completed_at_scan)
        *since = now;
    return *since && now - *since >= timeout;
}

static int64_t check_keepalive(struct connection *connection, int64_t now)
{
    struct deadlines *deadlines = &connection->deadlines;
    uint32_t timeout = deadlines->keepalive;

    if (!timeout)
        return NEVER;
    if (connection->native && !connection->in_flight && now >= deadlines->next_probe) {
        deadlines->next_probe = now + timeout;
        transfer_probe(connection);
    }
    if (!connection->native || is_overdue(connection, &deadlines->keepalive_since, timeout, now))
        connection_raise_keepalive(connection);
    return next_scan_time(now, timeout);
}

static int64_t check_send_timeout(struct connection *connection, int64_t now)
{
    struct deadlines *deadlines = &connection->deadlines;
    uint32_t timeout = deadlines->send_timeout;

    if (!timeout || !connection->native)
        return NEVER;
    /* Weft releases the buffers of an operation in flight only if the connection is closed. */
    if (is_overdue(connection, &deadlines->send_since, timeout, now))
        connection_end(connection, CCI_ETIMEDOUT);
    deadlines->idle =
        !connection->in_flight && connection->completed == deadlines->completed_at_scan;
    return deadlines->idle ? NEVER : next_scan_time(now, timeout);
}

static int64_t scan_connection(struct connection *connection, int64_t now)
{
    int64_t deadline = connection->deadlines.connect;

    if (connection->setup_event && !connection->native && deadline) {
        if (now < deadline)
            return deadline;
        connection_end(connection, CCI_ETIMEDOUT);
        return NEVER;
    }
    if (!connection_is_watched(connection))
        return NEVER;

    int64_t next = check_keepalive(connection, now);
    next = earlier(next, check_send_timeout(connection, now));
    connection->deadlines.completed_at_scan = connection->completed;
    return next;
}

static int64_t scan_endpoint(struct endpoint *endpoint)
{
    int64_t now = monotonic_us();
    int64_t next = NEVER;

    /* Poll first, so that an acknowledgement that has already arrived prevents a timeout. */
    weft_poll(endpoint->queue, NULL, 0);
    for (struct connection *connection = LIST_FIRST(&endpoint->connections); connection;
         connection = LIST_NEXT(connection, member))
        next = earlier(next, scan_connection(connection, now));
    endpoint->watchdog.next_scan = next;
    return next;
}

void watchdog_scan_if_due(struct endpoint *endpoint)
{
    if (endpoint->watchdog.running && monotonic_us() >= endpoint->watchdog.next_scan)
        scan_endpoint(endpoint);
}

/* ---- The thread ---- */

static void watchdog_sleep_until(sem_t *wakeup, int64_t time)
{
    const struct timespec limit = { time / MICROSECONDS, time % MICROSECONDS * 1000 };

    if (time == NEVER)
        sem_wait(wakeup);
    else
        sem_clockwait(wakeup, CLOCK_MONOTONIC, &limit);
    while (sem_trywait(wakeup) == 0)
        continue;
}

static void *watchdog_main(void *argument)
{
    struct endpoint *endpoint = argument;

    weft_lock(endpoint->context);
    while (!endpoint->watchdog.stopping) {
        int64_t next = scan_endpoint(endpoint);

        weft_unlock(endpoint->context);
        watchdog_sleep_until(&endpoint->watchdog.wakeup, next);
        weft_lock(endpoint->context);
    }
    weft_unlock(endpoint->context);
    return NULL;
}

int watchdog_start(struct endpoint *endpoint)
{
    struct watchdog *watchdog = &endpoint->watchdog;

    if (watchdog->stopping)
        return CCI_ERROR;
    endpoint_wake_watchdog(endpoint);
    if (watchdog->running)
        return CCI_SUCCESS;
    sem_init(&watchdog->wakeup, 0, 0);
    int error = background_start(&watchdog->thread, watchdog_main, endpoint);
    if (error)
        log_error("cannot start the thread that keeps timeouts: %s", strerror(error));
    watchdog->running = !error;
    return error ? CCI_ERROR : CCI_SUCCESS;
}

void watchdog_stop(struct endpoint *endpoint)
{
    struct watchdog *watchdog = &endpoint->watchdog;

    /* The child of a fork() has neither the context nor the thread. */
    if (weft_lock(endpoint->context) < 0)
        return;
    watchdog->stopping = true;
    weft_unlock(endpoint->context);
    if (!watchdog->running)
        return;
    sem_post(&watchdog->wakeup);
    pthread_join(watchdog->thread, NULL);
    sem_destroy(&watchdog->wakeup);
}

/* ---- Setting deadlines ---- */

void watchdog_await_timeout(struct connection *connection)
{
    if (connection->deadlines.connect && watchdog_start(connection_endpoint(connection)))
        connection_end(connection, CCI_ETIMEDOUT); /* with no thread, time out at once */
}

void watchdog_restart(struct connection *connection, cci_opt_name_t name)
{
    if (name == CCI_OPT_CONN_SEND_TIMEOUT)
        connection->deadlines.send_since = 0;
    else
        connection->deadlines.keepalive_since = connection->deadlines.next_probe = 0;
}
