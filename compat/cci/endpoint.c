/* SPDX-License-Identifier: BSD-3-Clause */
/* Opens and closes endpoints, and hands their events to the program. */
#include "endpoint.h"

#include "connection.h"
#include "log.h"
#include "setup.h"
#include "status.h"
#include "transfer.h"
#include "uri.h"

#include <stdlib.h>
#include <string.h>

enum {
    DEFAULT_BUFFER_COUNT = 16384, /* as in the original's tcp transport; untouched until used */
    CALLS_PER_POLL = 64,          /* poll this often even if the ready queue never empties */
};

/* ---- Life cycle ---- */

static void dispatch_native_event(const weft_event *event, void *user)
{
    switch (event->type) {
    case WEFT_RECV:
        transfer_on_message(event->user, event);
        break;
    case WEFT_REQUEST:
        setup_on_request(user, event);
        break;
    case WEFT_CONNECTED:
        setup_on_connected(event->user, event);
        break;
    case WEFT_CLOSED:
        setup_on_closed(event->user, event);
        break;
    default:
        transfer_on_completion(event->user, event);
    }
}

static int open_context_and_listen(struct endpoint *endpoint, const struct device *device,
                                   const char *service, bool wants_fd)
{
    const weft_queue_options options = { .size = sizeof options,
                                         .handler = dispatch_native_event,
                                         .user = endpoint };

    if (wants_fd && event_fd_get(&endpoint->os_handle) < 0) {
        log_error("cannot make the OS handle: %s", strerror(errno));
        return CCI_ERROR;
    }
    int status = weft_open(NULL, &endpoint->context, NULL);
    if (status == WEFT_OK)
        status = weft_queue_open(endpoint->context, &options, &endpoint->queue);
    if (status == WEFT_OK)
        return uri_listen(device, service, endpoint->queue, &endpoint->uri);
    log_error("%s", weft_last_error());
    return status_from_native(status);
}

int endpoint_open(const struct device *device, const char *service, int *fd,
                  struct endpoint **opened)
{
    struct endpoint *endpoint = malloc(sizeof *endpoint);
    if (!endpoint)
        return CCI_ENOMEM;

    *endpoint = (struct endpoint){ .api.device = &device->api,
                                   .ready = STAILQ_HEAD_INITIALIZER(endpoint->ready),
                                   .receive_count = DEFAULT_BUFFER_COUNT,
                                   .send_count = DEFAULT_BUFFER_COUNT,
                                   .regions = region_table_new() };
    int status = open_context_and_listen(endpoint, device, service, fd != NULL);
    if (status) {
        endpoint_close(endpoint);
        return status;
    }
    if (fd)
        *fd = endpoint->os_handle.fd;
    *opened = endpoint;
    return CCI_SUCCESS;
}

void endpoint_close(struct endpoint *endpoint)
{
    watchdog_stop(endpoint);
    if (endpoint->context)
        weft_close(endpoint->context);
    connection_free_all(endpoint);
    event_store_free(&endpoint->store);
    region_table_free(&endpoint->regions);
    event_fd_close(&endpoint->os_handle);
    free(endpoint->uri);
    free(endpoint);
}

/* ---- The OS handle ---- */

int cci_arm_os_handle(cci_endpoint_t *endpoint, int flags)
{
    struct endpoint *self = endpoint_enter(endpoint);

    (void)flags;
    if (!self)
        return CCI_EINVAL;
    weft_queue_arm(self->queue);
    return endpoint_leave(self, self->os_handle.has_fd ? CCI_SUCCESS : CCI_EINVAL);
}

/* ---- Events ---- */

static void recycle_event(struct endpoint *endpoint, struct event *event)
{
    if (event->api.type == CCI_EVENT_RECV) {
        weft_pool_release(endpoint->pool, (void *)event->api.recv.ptr);
        endpoint->buffers_held--;
    } else if (event->api.type == CCI_EVENT_CONNECT_REQUEST) {
        setup_drop_request(event);
    }
    event_free(event);
}

/* After cci_disconnect() a program expects only the completions of its own operations. */
static bool event_is_unwanted(const struct event *event)
{
    return event->connection && event->connection->disconnected &&
           event->api.type != CCI_EVENT_SEND;
}

static struct event *take_ready_event(struct endpoint *endpoint)
{
    if (endpoint->deferred_recv)
        recycle_event(endpoint, endpoint->deferred_recv);
    endpoint->deferred_recv = NULL;
    if (STAILQ_EMPTY(&endpoint->ready) || ++endpoint->calls_since_poll == CALLS_PER_POLL) {
        endpoint->calls_since_poll = 0;
        endpoint->polling = true;
        weft_poll(endpoint->queue, NULL, 0);
        endpoint->polling = false;
    }

    struct event *event;
    while ((event = event_pop(&endpoint->ready)) && event_is_unwanted(event))
        recycle_event(endpoint, event);
    if (event && event->api.type == CCI_EVENT_SEND)
        endpoint->ready_sends--;
    else
        endpoint->send_reorders = 0;
    return event;
}

int cci_get_event(cci_endpoint_t *endpoint, cci_event_t **event)
{
    struct endpoint *self = event ? endpoint_enter(endpoint) : NULL;
    if (!self)
        return CCI_EINVAL;

    if (++self->watchdog.polls % POLLS_PER_WATCHDOG_CHECK == 0)
        watchdog_scan_if_due(self);
    struct event *taken = take_ready_event(self);
    if (self->os_handle.has_fd)
        event_update_os_handle(self);
    *event = taken ? &taken->api : NULL;
    if (!taken)
        return endpoint_leave(self,
                              self->buffers_held < self->receive_count ? CCI_EAGAIN : CCI_ENOBUFS);
    taken->held = true;
    return endpoint_leave(self, CCI_SUCCESS);
}

/*
 * Releasing a receive buffer later lets the program send its reply first. That is safe only while
 * the pool has another buffer: the next message then raises an event, which brings the
 * cci_get_event() that releases this one.
 */
static bool can_defer_recycling(const struct endpoint *endpoint, const struct event *event)
{
    return event->api.type == CCI_EVENT_RECV && !endpoint->deferred_recv &&
           endpoint->buffers_held < endpoint->receive_count;
}

int cci_return_event(cci_event_t *event)
{
    struct event *self = (struct event *)event;
    struct endpoint *endpoint = self ? endpoint_enter(&self->endpoint->api) : NULL;

    if (!endpoint)
        return CCI_EINVAL;
    if (!self->held)
        return endpoint_leave(endpoint, CCI_EINVAL);
    self->held = false;
    if (can_defer_recycling(endpoint, self))
        endpoint->deferred_recv = self;
    else
        recycle_event(endpoint, self);
    return endpoint_leave(endpoint, CCI_SUCCESS);
}
