/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Send timeouts, keepalives, and the timeouts of requests that their server ignores. A thread,
 * started for the first of them, samples the connections, so that no operation reads the clock.
 */
#ifndef CCI_WATCHDOG_H
#define CCI_WATCHDOG_H

#include <cci.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>

struct connection;
struct endpoint;

struct watchdog {
    pthread_t thread;
    sem_t bell;
    bool running, stopping;
    int64_t next_look;
    unsigned polls;
};

enum { POLLS_PER_WATCHDOG_CHECK = 64 };

/* Of one connection. Times are in microseconds, and 0 is none. */
struct deadlines {
    uint32_t send_timeout, keepalive;
    int64_t connect;        /* when an attempt to connect expires */
    int64_t next_probe;     /* when an idle peer is next asked for a sign of life */
    int64_t send_since;     /* when the oldest operation was first seen unfinished */
    int64_t quiet_since;    /* the same, but begun anew when the keepalive is set */
    uint32_t finished_seen; /* the connection's count at the latest look */
    bool idle;              /* it has no sends to time, so the next one must rouse the thread */
};

/* Makes the thread look at the deadlines once the lock is free; starts it if need be. */
int watchdog_rouse(struct endpoint *endpoint);

/* For a poll, now and then: a real-time poller can keep the thread off its CPU for ever. */
void watchdog_look_if_due(struct endpoint *endpoint);

/* Without the lock. */
void watchdog_stop(struct endpoint *endpoint);

/* `timeout` may be WEFT_FOREVER. */
void watchdog_note_connect(struct connection *connection, int64_t timeout);

/* The server will never answer: the attempt ends at its deadline, if it has one. */
void watchdog_await_timeout(struct connection *connection);

void watchdog_note_established(struct connection *connection);
void watchdog_note_operation(struct connection *connection);

/* The connection's option of that name has been set, and counts from now. */
void watchdog_restart(struct connection *connection, cci_opt_name_t name);

/* The connection has ended, which no keepalive needs to wait for. */
void watchdog_note_end(struct connection *connection);

#endif
