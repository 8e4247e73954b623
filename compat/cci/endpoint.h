/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An endpoint is a Weft context with one listener, one pool and one queue, whose handler turns
 * Weft's events into CCI's. The context's lock guards the endpoint and all that belongs to it;
 * internal functions expect it held unless they say otherwise.
 */
#ifndef CCI_ENDPOINT_H
#define CCI_ENDPOINT_H

#include "condition.h"
#include "device.h"
#include "event.h"
#include "event_fd.h"
#include "region.h"
#include "watchdog.h"

#include <weft.h>

struct endpoint {
    struct cci_endpoint api;
    weft_context *context;
    weft_queue *queue;
    weft_pool *pool;                  /* made for the first connection */
    struct condition spare_condition; /* the next blocking call takes it, and puts it back */

    struct event_queue ready; /* for cci_get_event() */
    struct event_store store;
    struct event *returned; /* a message whose buffer the next cci_get_event() gives back */
    uint32_t lent;          /* receive buffers that events hold */
    unsigned calls_since_poll;
    size_t ready_sends;   /* the SEND events in `ready` */
    unsigned overtakings; /* by those, since an event of another type was taken */

    struct event_fd os_handle;
    bool polling; /* cci_get_event() runs the handler, and sets the OS handle afterwards */

    uint32_t receive_count, send_count, send_timeout, keepalive; /* the options */

    LIST_HEAD(, connection) connections;
    struct region_table regions;
    struct watchdog watchdog;
    char *uri;
    LIST_ENTRY(endpoint) member; /* guarded by the library's mutex */
};

/* Both without the lock. `service` and `fd` may be null. */
int endpoint_open(const struct device *device, const char *service, int *fd,
                  struct endpoint **opened);
void endpoint_close(struct endpoint *endpoint);

/* Begins a call of the API. Null for a null endpoint, and for one inherited through fork(). */
static inline struct endpoint *endpoint_enter(cci_endpoint_t *api)
{
    struct endpoint *endpoint = (struct endpoint *)api;

    return endpoint && weft_lock(endpoint->context) == WEFT_OK ? endpoint : NULL;
}

/* Ends a call of the API, and returns `status`. */
static inline int endpoint_leave(struct endpoint *endpoint, int status)
{
    weft_unlock(endpoint->context);
    return status;
}

/* Gives the event to the program. */
void endpoint_raise(struct endpoint *endpoint, struct event *event);

#endif
