/* SPDX-License-Identifier: BSD-3-Clause */
/* A connection's state, its events and its end. See setup.c for how it begins. */
#ifndef CCI_CONNECTION_H
#define CCI_CONNECTION_H

#include "event.h"
#include "watchdog.h"

#include <stdlib.h>

/*
 * cci_connect() or cci_accept() creates a connection, and the program gets the pointer in the
 * CONNECT or ACCEPT event. The program's reference lasts until cci_disconnect() or a failed set-up,
 * and each event that names the connection holds another. So the struct can outlive its Weft
 * connection, and is freed with the last reference or with the endpoint. The endpoint's lock guards
 * it.
 */
struct connection {
    struct cci_connection api;
    weft_conn *native;             /* null once the connection has ended */
    struct event_queue operations; /* SEND events of the operations in flight, oldest first */
    uint32_t in_flight;            /* the length of `operations` */
    uint32_t completed;            /* a wrapping count, by which the watchdog sees progress */
    size_t references;             /* one for each event, and one for the program */
    bool disconnected;             /* the program has called cci_disconnect() */
    bool shares_memory;            /* the transport is shm */
    struct event *setup_event;     /* the CONNECT or ACCEPT event; null once raised */
    struct deadlines deadlines;
    LIST_ENTRY(connection) member;
};

static inline struct endpoint *connection_endpoint(const struct connection *connection)
{
    return (struct endpoint *)connection->api.endpoint;
}

static inline bool connection_is_reliable(const struct connection *connection)
{
    return connection->api.attribute <= CCI_CONN_ATTR_RU;
}

/* Whether send timeouts and keepalives apply. */
static inline bool connection_is_watched(const struct connection *connection)
{
    return connection_is_reliable(connection) && !connection->setup_event &&
           !connection->disconnected;
}

/* Drops a reference. The last one frees the connection. */
static inline void connection_release(struct connection *connection)
{
    if (--connection->references)
        return;
    LIST_REMOVE(connection, member);
    free(connection);
}

/* Frees the endpoint's connections, referenced or not. Its context must be closed already. */
void connection_free_all(struct endpoint *endpoint);

/* Raises the CONNECT or ACCEPT event. With an error, the program's reference is dropped. */
void connection_raise_setup_event(struct connection *connection, int status);

/* Raises the keepalive event and turns the keepalive off. Does neither if memory is short. */
void connection_raise_keepalive(struct connection *connection);

/* Completes the oldest operation with `status`, unless an error is already recorded for it. */
void connection_complete_oldest(struct connection *connection, int status);

/* Closes the Weft connection, if it is still open, and raises no event. */
void connection_close_native(struct connection *connection);

/*
 * Closes the Weft connection, and fails the set-up or the operations in flight with `status`. May
 * free the connection.
 */
void connection_end(struct connection *connection, int status);

#endif
