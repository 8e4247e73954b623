/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Send timeouts, keepalives, and the timeouts of connection requests that the server ignores. A
 * thread scans the connections periodically, so that no operation has to read the clock.
 */
#ifndef CCI_WATCHDOG_H
#define CCI_WATCHDOG_H

#include <cci.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>

struct connection;
struct endpoint;

/*
 * Part of an endpoint, and guarded by its lock. The thread starts with the first timeout that needs
 * it, sleeps on `wakeup` between scans, and is joined when the endpoint closes.
 */
struct watchdog {
    pthread_t thread;
    sem_t wakeup;
    bool running, stopping;
    int64_t next_scan;
    unsigned polls; /* calls of cci_get_event() */
};

enum { POLLS_PER_WATCHDOG_CHECK = 64 };

/* A connection's timeouts. Times are in microseconds, and 0 means unset. */
struct deadlines {
    uint32_t send_timeout, keepalive;
    int64_t connect;            /* when an attempt to connect expires */
    int64_t next_probe;         /* when an idle connection sends its next keepalive probe */
    int64_t send_since;         /* when a scan first saw the oldest operation in flight */
    int64_t keepalive_since;    /* like `send_since`, but reset when the keepalive is set */
    uint32_t completed_at_scan; /* the connection's `completed` at the latest scan */
    bool idle; /* not being scanned for a send timeout: the next post wakes the thread */
};

/* Starts the thread, or wakes it if it is running. */
int watchdog_start(struct endpoint *endpoint);

/* Scans on the caller's thread: a real-time poller can starve the watchdog thread for ever. */
void watchdog_scan_if_due(struct endpoint *endpoint);

/* Joins the thread. Call it without the lock. */
void watchdog_stop(struct endpoint *endpoint);

/* For a request that the server ignores: fails the connect at its deadline, if it has one. */
void watchdog_await_timeout(struct connection *connection);

/* Restarts the period of the connection's option `name`, which has just been set. */
void watchdog_restart(struct connection *connection, cci_opt_name_t name);

#endif
