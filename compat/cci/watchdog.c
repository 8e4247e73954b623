/* SPDX-License-Identifier: BSD-3-Clause */
/* The thread that keeps an endpoint's deadlines. */
#include "watchdog.h"

#include "background.h"
#include "endpoint.h"
#include "log.h"
#include "transfer.h"

#include <string.h>

#define NEVER INT64_MAX

enum {
    MICROSECONDS = 1000000,
    LOOKS_PER_TIMEOUT = 4,
    SHORTEST_PAUSE = 1000,
};

static int64_t earlier(int64_t one, int64_t other)
{
    return one < other ? one : other;
}

static bool is_watched(const struct connection *connection)
{
    return connection_is_reliable(connection) && !connection->outcome && !connection->abandoned;
}

/* ---- Looking. Each function returns when to look again. ---- */

static int64_t next_look(int64_t now, uint32_t timeout)
{
    return now + SHORTEST_PAUSE + timeout / LOOKS_PER_TIMEOUT;
}

/* If memory is short, the keepalive stays on, and the next look tries again. */
static void raise_keepalive(struct connection *connection)
{
    struct endpoint *endpoint = connection_endpoint(connection);
    struct event *event = event_new(endpoint, CCI_EVENT_KEEPALIVE_TIMEDOUT, connection);

    if (!event)
        return;
    connection->deadlines.keepalive = 0;
    event->api.keepalive.connection = &connection->api;
    endpoint_raise(endpoint, event);
}

/* Whether the oldest operation has stayed unfinished for `timeout`. */
static bool is_overdue(const struct connection *connection, int64_t *since, uint32_t timeout,
                       int64_t now)
{
    if (!connection->unfinished)
        *since = 0;
    else if (!*since || connection->finished != connection->deadlines.finished_seen)
        *since = now;
    return *since && now - *since >= timeout;
}

static int64_t keep_alive(struct connection *connection, int64_t now)
{
    struct deadlines *deadlines = &connection->deadlines;
    uint32_t timeout = deadlines->keepalive;

    if (!timeout)
        return NEVER;
    if (connection->native && !connection->unfinished && now >= deadlines->next_probe) {
        deadlines->next_probe = now + timeout;
        transfer_probe(connection);
    }
    if (!connection->native || is_overdue(connection, &deadlines->quiet_since, timeout, now))
        raise_keepalive(connection);
    return next_look(now, timeout);
}

static int64_t time_sends(struct connection *connection, int64_t now)
{
    struct deadlines *deadlines = &connection->deadlines;
    uint32_t timeout = deadlines->send_timeout;

    if (!timeout || !connection->native)
        return NEVER;
    /* Only the end of the connection makes Weft give an operation's buffers back. */
    if (is_overdue(connection, &deadlines->send_since, timeout, now))
        connection_end(connection, CCI_ETIMEDOUT);
    deadlines->idle = !connection->unfinished && connection->finished == deadlines->finished_seen;
    return deadlines->idle ? NEVER : next_look(now, timeout);
}

static int64_t look_at(struct connection *connection, int64_t now)
{
    int64_t deadline = connection->deadlines.connect;

    if (connection->outcome && !connection->native && deadline) {
        if (now < deadline)
            return deadline;
        connection_end(connection, CCI_ETIMEDOUT);
        return NEVER;
    }
    if (!is_watched(connection))
        return NEVER;

    int64_t next = keep_alive(connection, now);
    next = earlier(next, time_sends(connection, now));
    connection->deadlines.finished_seen = connection->finished;
    return next;
}

static int64_t look_at_all(struct endpoint *endpoint)
{
    int64_t now = monotonic_us();
    int64_t next = NEVER;

    /* An answer that has come but was not read yet must not count as silence. */
    weft_poll(endpoint->queue, NULL, 0);
    for (struct connection *connection = LIST_FIRST(&endpoint->connections); connection;
         connection = LIST_NEXT(connection, member))
        next = earlier(next, look_at(connection, now));
    endpoint->watchdog.next_look = next;
    return next;
}

void watchdog_look_if_due(struct endpoint *endpoint)
{
    if (endpoint->watchdog.running && monotonic_us() >= endpoint->watchdog.next_look)
        look_at_all(endpoint);
}

/* ---- The thread ---- */

static void sleep_until(sem_t *bell, int64_t time)
{
    const struct timespec limit = { time / MICROSECONDS, time % MICROSECONDS * 1000 };

    if (time == NEVER)
        sem_wait(bell);
    else
        sem_clockwait(bell, CLOCK_MONOTONIC, &limit);
    while (sem_trywait(bell) == 0)
        continue;
}

static void *run(void *argument)
{
    struct endpoint *endpoint = argument;

    weft_lock(endpoint->context);
    while (!endpoint->watchdog.stopping) {
        int64_t next = look_at_all(endpoint);

        weft_unlock(endpoint->context);
        sleep_until(&endpoint->watchdog.bell, next);
        weft_lock(endpoint->context);
    }
    weft_unlock(endpoint->context);
    return NULL;
}

int watchdog_rouse(struct endpoint *endpoint)
{
    struct watchdog *watchdog = &endpoint->watchdog;

    if (watchdog->stopping)
        return CCI_ERROR;
    watchdog->next_look = 0;
    if (watchdog->running) {
        sem_post(&watchdog->bell);
        return CCI_SUCCESS;
    }
    sem_init(&watchdog->bell, 0, 0);
    int error = background_start(&watchdog->thread, run, endpoint);
    if (error)
        complain("cannot start the thread that keeps timeouts: %s", strerror(error));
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
    sem_post(&watchdog->bell);
    pthread_join(watchdog->thread, NULL);
    sem_destroy(&watchdog->bell);
}

/* ---- News of connections ---- */

void watchdog_note_connect(struct connection *connection, int64_t timeout)
{
    connection->deadlines.connect = timeout < 0 ? 0 : monotonic_us() + timeout;
}

void watchdog_await_timeout(struct connection *connection)
{
    if (connection->deadlines.connect && watchdog_rouse(connection_endpoint(connection)))
        connection_end(connection, CCI_ETIMEDOUT); /* early is better than never */
}

void watchdog_note_established(struct connection *connection)
{
    if (connection->deadlines.send_timeout || connection->deadlines.keepalive)
        watchdog_rouse(connection_endpoint(connection));
}

void watchdog_note_operation(struct connection *connection)
{
    if (!connection->deadlines.idle)
        return;
    connection->deadlines.idle = false;
    watchdog_rouse(connection_endpoint(connection));
}

void watchdog_restart(struct connection *connection, cci_opt_name_t name)
{
    if (name == CCI_OPT_CONN_SEND_TIMEOUT)
        connection->deadlines.send_since = 0;
    else
        connection->deadlines.quiet_since = connection->deadlines.next_probe = 0;
}

void watchdog_note_end(struct connection *connection)
{
    if (connection->deadlines.keepalive && is_watched(connection))
        raise_keepalive(connection);
}
