/* SPDX-License-Identifier: BSD-3-Clause */
/* Connections: how they begin and end. What passes over them is in transfer.h. */
#ifndef CCI_CONNECTION_H
#define CCI_CONNECTION_H

#include "event.h"
#include "watchdog.h"

struct connection {
    struct cci_connection api;
    weft_conn *native;             /* null once it has ended */
    struct event_queue operations; /* unfinished, oldest first */
    uint32_t unfinished;           /* their number */
    uint32_t finished;             /* counts on for ever, as a sign of life */
    size_t references;             /* one for each event, and one for the program */
    bool abandoned;                /* the program has given up its reference */
    bool shares_memory;            /* with the peer */
    struct event *outcome;         /* its CONNECT or ACCEPT event, until that is raised */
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

void connection_free(struct connection *connection);

static inline void connection_release(struct connection *connection)
{
    if (!--connection->references)
        connection_free(connection);
}

/* After the context is closed. */
void connection_free_all(struct endpoint *endpoint);

/* For Weft's events. */
void connection_take_request(struct endpoint *endpoint, const weft_event *event);
void connection_established(struct connection *connection, const weft_event *event);
void connection_closed(struct connection *connection, const weft_event *event);

/* The program returns a request's event, answered or not. */
void connection_forget_request(struct event *event);

/*
 * Ends the connection, and with `status` its unfinished operations or its attempt to connect. It
 * may be freed.
 */
void connection_end(struct connection *connection, int status);

#endif
