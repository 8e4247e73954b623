/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The CCI drop-in, and its central object, the endpoint.
 *
 * Files, in order. Each calls only those listed before it.
 *   log.c         diagnostics on standard error
 *   status.c      Weft's statuses as CCI's, and their names
 *   netif.c       the host's network interfaces
 *   device.c      devices, in order of preference
 *   uri.c         URIs: listening at one, and resolving one
 *   config.c      the CCI_CONFIG file
 *   region.c      memory registration and RMA handles
 *   event.c       allocation of events, and the ready queue
 *   connection.c  a connection's events, and its end
 *   transfer.c    sends, RMA, their completions, and incoming messages
 *   watchdog.c    the thread that enforces timeouts and keepalives
 *   setup.c       connect, accept and reject
 *   options.c     cci_get_opt() and cci_set_opt()
 *   endpoint.c    opening and closing an endpoint; dispatch of Weft's events; cci_get_event()
 *   library.c     cci_init(), and the lists of devices and endpoints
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

/*
 * An endpoint is a Weft context with one listener, one receive pool and one queue, whose handler
 * turns Weft's events into CCI's. It lives from cci_create_endpoint() until cci_destroy_endpoint()
 * or the last cci_finalize(), and owns its connections, events and regions.
 *
 * The context's lock guards the endpoint and everything it owns. API calls take the lock with
 * endpoint_enter(), the watchdog thread takes it for each scan, and Weft holds it around the
 * handler, which may run on any polling thread or on Weft's background thread. Internal functions
 * expect the lock to be held unless their comment says otherwise.
 */
struct endpoint {
    struct cci_endpoint api;
    weft_context *context;
    weft_queue *queue;
    weft_pool *pool;                  /* opened with the first connection */
    struct condition spare_condition; /* cached for reuse by the next blocking call */

    struct event_queue ready; /* for cci_get_event() */
    struct event_store store;
    struct event *deferred_recv; /* a returned event, recycled by the next cci_get_event() */
    uint32_t buffers_held;       /* receive buffers that RECV events refer to */
    unsigned calls_since_poll;
    size_t ready_sends;     /* the SEND events in `ready` */
    unsigned send_reorders; /* SEND events moved to the front since another type was taken */

    struct event_fd os_handle;
    bool polling; /* cci_get_event() is polling, and will update the OS handle afterwards */

    uint32_t receive_count, send_count, send_timeout, keepalive; /* the options */

    LIST_HEAD(, connection) connections;
    struct region_table regions;
    struct watchdog watchdog;
    char *uri;
    LIST_ENTRY(endpoint) member; /* guarded by the library's mutex */
};

/* Call these two without the lock. `service` and `fd` may be null. */
int endpoint_open(const struct device *device, const char *service, int *fd,
                  struct endpoint **opened);
void endpoint_close(struct endpoint *endpoint);

/* Takes the lock. Returns null for a null endpoint, and for one inherited through fork(). */
static inline struct endpoint *endpoint_enter(cci_endpoint_t *api)
{
    struct endpoint *endpoint = (struct endpoint *)api;

    return endpoint && weft_lock(endpoint->context) == WEFT_OK ? endpoint : NULL;
}

/* Releases the lock, and returns `status`. */
static inline int endpoint_leave(struct endpoint *endpoint, int status)
{
    weft_unlock(endpoint->context);
    return status;
}

/* Makes the watchdog thread, if there is one, scan the deadlines once the lock is free. */
static inline void endpoint_wake_watchdog(struct endpoint *endpoint)
{
    struct watchdog *watchdog = &endpoint->watchdog;

    watchdog->next_scan = 0;
    if (watchdog->running && !watchdog->stopping)
        sem_post(&watchdog->wakeup);
}

#endif
