/* SPDX-License-Identifier: BSD-3-Clause */
/* Makes and recycles events. */
#include "event.h"

#include "connection.h"
#include "endpoint.h"

#include <stdlib.h>

static struct event *make(struct endpoint *endpoint)
{
    struct event *event = malloc(sizeof *event);

    if (event) {
        *event = (struct event){ .endpoint = endpoint, .next_made = endpoint->store.made };
        endpoint->store.made = event;
    }
    return event;
}

struct event *event_new(struct endpoint *endpoint, cci_event_type_t type,
                        struct connection *connection)
{
    struct event *event = endpoint->store.spare;

    if (event)
        endpoint->store.spare = STAILQ_NEXT(event, queued);
    else if (!(event = make(endpoint)))
        return NULL;
    event->api = (union cci_event){ .send = { .type = type } };
    event->connection = connection;
    if (connection)
        connection->references++;
    return event;
}

static void free_payload(struct event *event)
{
    if (event->api.type == CCI_EVENT_CONNECT_REQUEST) {
        free((void *)event->api.request.data_ptr);
        event->api.request.data_ptr = NULL;
    }
}

void event_free(struct event *event)
{
    struct event_store *store = &event->endpoint->store;

    free_payload(event);
    if (event->connection)
        connection_release(event->connection);
    event->held = false;
    STAILQ_NEXT(event, queued) = store->spare;
    store->spare = event;
}

void event_store_free(struct event_store *store)
{
    for (struct event *event = store->made, *next; event; event = next) {
        next = event->next_made;
        free_payload(event);
        free(event);
    }
}
