/* SPDX-License-Identifier: BSD-3-Clause */
/* Raises a connection's events, and ends the connection. */
#include "connection.h"

#include "endpoint.h"

void connection_free_all(struct endpoint *endpoint)
{
    for (struct connection *connection = LIST_FIRST(&endpoint->connections), *next; connection;
         connection = next) {
        next = LIST_NEXT(connection, member);
        free(connection);
    }
}

/* CONNECT and ACCEPT events have the same layout. */
void connection_raise_setup_event(struct connection *connection, int status)
{
    struct event *event = connection->setup_event;

    connection->setup_event = NULL;
    event->api.connect.status = (cci_status_t)status;
    event->api.connect.context = connection->api.context;
    event->api.connect.connection = status ? NULL : &connection->api;
    if (status)
        connection->references--; /* the program never gets the pointer */
    event_raise(event->endpoint, event);
}

void connection_close_native(struct connection *connection)
{
    if (connection->native)
        weft_conn_close(connection->native);
    connection->native = NULL;
}

void connection_raise_keepalive(struct connection *connection)
{
    struct endpoint *endpoint = connection_endpoint(connection);
    struct event *event = event_new(endpoint, CCI_EVENT_KEEPALIVE_TIMEDOUT, connection);

    if (!event)
        return;
    connection->deadlines.keepalive = 0;
    event->api.keepalive.connection = &connection->api;
    event_raise(endpoint, event);
}

void connection_complete_oldest(struct connection *connection, int status)
{
    struct event *event = event_pop(&connection->operations);

    connection->in_flight--;
    connection->completed++;
    if (!event->api.send.status)
        event->api.send.status = (cci_status_t)status;
    event_report_operation(event);
}

static void fail_operations(struct connection *connection, int status)
{
    connection->references++;
    while (connection->in_flight)
        connection_complete_oldest(connection, status);
    connection_release(connection);
}

void connection_end(struct connection *connection, int status)
{
    connection_close_native(connection);
    if (connection->setup_event) {
        connection_raise_setup_event(connection, status);
        return;
    }
    if (connection->deadlines.keepalive && connection_is_watched(connection))
        connection_raise_keepalive(connection); /* at once: no need to wait for the timeout */
    fail_operations(connection, status);
}

int cci_disconnect(cci_connection_t *connection)
{
    struct connection *self = (struct connection *)connection;
    struct endpoint *endpoint = self ? endpoint_enter(connection->endpoint) : NULL;

    if (!endpoint)
        return CCI_EINVAL;
    if (self->disconnected)
        return endpoint_leave(endpoint, CCI_EINVAL);

    /* Operations in flight hold references, and the last completion closes the connection. */
    self->disconnected = true;
    if (self->in_flight)
        weft_disconnect(self->native);
    else
        connection_close_native(self);
    connection_release(self);
    return endpoint_leave(endpoint, CCI_SUCCESS);
}
