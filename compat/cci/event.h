/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Events. An operation gets its event when it starts, so that no completion fails for want of
 * memory. Their memory lasts as long as the endpoint, so one that is returned twice is noticed.
 */
#ifndef CCI_EVENT_H
#define CCI_EVENT_H

#include <cci.h>
#include <stdbool.h>
#include <sys/queue.h>
#include <weft.h>

struct connection;
struct endpoint;

struct event {
    union cci_event api;
    STAILQ_ENTRY(event) queued;
    struct endpoint *endpoint;
    struct connection *connection; /* which it keeps alive; may be null */
    bool held;                     /* by the program */
    union {
        struct {
            struct waiter *waiter; /* takes the status in place of the program */
            bool silent;
            bool refused; /* never reached Weft, and ends when those before it have */
        } operation;
        struct {
            weft_request *native; /* null once answered */
            uint32_t max_send_size;
        } request;
    };
    struct event *next_made;
};

STAILQ_HEAD(event_queue, event);

struct event_store {
    struct event *spare; /* the one used last comes first */
    struct event *made;
};

/* The caller fills in the rest of `api`. Null if memory is short. */
struct event *event_new(struct endpoint *endpoint, cci_event_type_t type,
                        struct connection *connection);

void event_free(struct event *event);

void event_store_free(struct event_store *store);

/* Null if there is none. */
static inline struct event *event_pop(struct event_queue *queue)
{
    struct event *event = STAILQ_FIRST(queue);

    if (event)
        STAILQ_REMOVE_HEAD(queue, queued);
    return event;
}

#endif
