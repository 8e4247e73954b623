/* SPDX-License-Identifier: BSD-3-Clause */
/* CCI events: their allocation, and the queue from which the program takes them. */
#ifndef CCI_EVENT_H
#define CCI_EVENT_H

#include "condition.h"

#include <cci.h>
#include <stdbool.h>
#include <sys/queue.h>
#include <weft.h>

struct connection;
struct endpoint;

/* A thread in a blocking send or RMA. Lives on that thread's stack. */
struct waiter {
    struct condition completed;
    int status;
    bool done;
};

/*
 * An event goes from the free list to the ready queue, to the program (`held`), and back to the
 * free list. An operation takes its event when it is posted, and keeps it in the connection's
 * `operations` until it completes, so a completion never allocates. Events are freed only with
 * their endpoint, so a second cci_return_event() can be detected. The endpoint's lock guards them;
 * the program reads `api` of a held event without the lock.
 */
struct event {
    union cci_event api;
    STAILQ_ENTRY(event) queued;
    struct endpoint *endpoint;
    struct connection *connection; /* holds a reference; may be null */
    bool held;                     /* the program has taken the event and not yet returned it */
    union {
        struct {
            struct waiter *waiter; /* if not null, gets the status, and no event is raised */
            bool silent;
            bool refused; /* never posted; completes after the earlier operations */
        } operation;
        struct {
            weft_request *native; /* null once accepted or rejected */
            uint32_t max_send_size;
        } request;
    };
    struct event *next_allocated;
};

STAILQ_HEAD(event_queue, event);

struct event_store {
    struct event *spare;     /* the free list, most recently used first */
    struct event *allocated; /* every event, linked by `next_allocated` */
};

/* The caller fills in the rest of `api`. Returns null if memory is short. */
struct event *event_new(struct endpoint *endpoint, cci_event_type_t type,
                        struct connection *connection);

/* Puts the event on the free list, and drops its reference to the connection. */
void event_free(struct event *event);

void event_store_free(struct event_store *store);

/* Puts the event into the ready queue, for cci_get_event(). */
void event_raise(struct endpoint *endpoint, struct event *event);

/*
 * Delivers the SEND event of a completed operation: to its waiter, to the ready queue, or nowhere
 * if the operation is silent. May free the event, and with it the connection.
 */
void event_report_operation(struct event *event);

/* Makes the OS handle readable if and only if the ready queue has events. */
void event_update_os_handle(struct endpoint *endpoint);

/* Removes the first event. Returns null if the queue is empty. */
static inline struct event *event_pop(struct event_queue *queue)
{
    struct event *event = STAILQ_FIRST(queue);

    if (event)
        STAILQ_REMOVE_HEAD(queue, queued);
    return event;
}

#endif
