/* SPDX-License-Identifier: BSD-3-Clause */
/* Allocates and recycles events, and queues them for the program. */
#include "event.h"

#include "connection.h"
#include "endpoint.h"

#include <stdlib.h>

enum { MAX_SEND_REORDERS = 4 }; /* or a program that sends on each SEND event never receives */

/* ---- Allocation ---- */

static struct event *allocate_event(struct endpoint *endpoint)
{
    struct event *event = malloc(sizeof *event);

    if (event) {
        *event =
            (struct event){ .endpoint = endpoint, .next_allocated = endpoint->store.allocated };
        endpoint->store.allocated = event;
    }
    return event;
}

struct event *event_new(struct endpoint *endpoint, cci_event_type_t type,
                        struct connection *connection)
{
    struct event *event = endpoint->store.spare;

    if (event)
        endpoint->store.spare = STAILQ_NEXT(event, queued);
    else if (!(event = allocate_event(endpoint)))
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
    for (struct event *event = store->allocated, *next; event; event = next) {
        next = event->next_allocated;
        free_payload(event);
        free(event);
    }
}

/* ---- The ready queue ---- */

void event_update_os_handle(struct endpoint *endpoint)
{
    if (STAILQ_EMPTY(&endpoint->ready))
        event_fd_clear(&endpoint->os_handle);
    else if (!endpoint->os_handle.signalled)
        event_fd_signal(&endpoint->os_handle);
}

/*
 * The original CCI reads a message only in cci_get_event(), so programs expect a send's completion
 * before the peer's reply. Weft reads ahead, so a SEND event moves to the front of the queue,
 * unless it would pass another SEND event.
 */
static void queue_send_event(struct endpoint *endpoint, struct event *event)
{
    if (!endpoint->ready_sends++ && !STAILQ_EMPTY(&endpoint->ready) &&
        endpoint->send_reorders++ < MAX_SEND_REORDERS)
        STAILQ_INSERT_HEAD(&endpoint->ready, event, queued);
    else
        STAILQ_INSERT_TAIL(&endpoint->ready, event, queued);
}

void event_raise(struct endpoint *endpoint, struct event *event)
{
    if (event->api.type == CCI_EVENT_SEND)
        queue_send_event(endpoint, event);
    else
        STAILQ_INSERT_TAIL(&endpoint->ready, event, queued);
    if (endpoint->os_handle.has_fd && !endpoint->polling)
        event_update_os_handle(endpoint);
}

void event_report_operation(struct event *event)
{
    struct waiter *waiter = event->operation.waiter;

    if (waiter) {
        waiter->status = (int)event->api.send.status;
        waiter->done = true;
        condition_signal(&waiter->completed);
    }
    if (waiter || event->operation.silent)
        event_free(event);
    else
        event_raise(event->endpoint, event);
}
