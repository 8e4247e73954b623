/* SPDX-License-Identifier: BSD-3-Clause */
/* Opens and closes endpoints, and hands their events to the program. */
#include "endpoint.h"

#include "connection.h"
#include "log.h"
#include "status.h"
#include "transfer.h"
#include "uri.h"

#include <stdlib.h>
#include <string.h>

enum {
    DEFAULT_BUFFER_COUNT = 16384, /* as the original's tcp; memory is touched only when used */
    CALLS_PER_POLL = 64,          /* a program that always has events must still hear its peers */
    MAX_OVERTAKINGS = 4,          /* or one that sends on each SEND event would never receive */
};

/* ---- Life cycle ---- */

static void handle(const weft_event *event, void *user)
{
    switch (event->type) {
    case WEFT_RECV:
        transfer_take_message(event->user, event);
        break;
    case WEFT_REQUEST:
        connection_take_request(user, event);
        break;
    case WEFT_CONNECTED:
        connection_established(event->user, event);
        break;
    case WEFT_CLOSED:
        connection_closed(event->user, event);
        break;
    default:
        transfer_take_completion(event->user, event);
    }
}

static int start(struct endpoint *endpoint, const struct device *device, const char *service,
                 bool wants_fd)
{
    const weft_queue_options options = { .size = sizeof options,
                                         .handler = handle,
                                         .user = endpoint };

    if (wants_fd && event_fd_get(&endpoint->os_handle) < 0) {
        complain("cannot make the OS handle: %s", strerror(errno));
        return CCI_ERROR;
    }
    int status = weft_open(NULL, &endpoint->context, NULL);
    if (status == WEFT_OK)
        status = weft_queue_open(endpoint->context, &options, &endpoint->queue);
    if (status == WEFT_OK)
        return uri_listen(device, service, endpoint->queue, &endpoint->uri);
    complain("%s", weft_last_error());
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
    int status = start(endpoint, device, service, fd != NULL);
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

static void update_os_handle(struct endpoint *endpoint)
{
    if (STAILQ_EMPTY(&endpoint->ready))
        event_fd_clear(&endpoint->os_handle);
    else if (!endpoint->os_handle.signalled)
        event_fd_signal(&endpoint->os_handle);
}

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

/*
 * The original reads a message only when asked for an event, while Weft reads ahead. So programs
 * count on seeing the end of their last send before what the peer has said since.
 */
static void queue_send_event(struct endpoint *endpoint, struct event *event)
{
    if (!endpoint->ready_sends++ && !STAILQ_EMPTY(&endpoint->ready) &&
        endpoint->overtakings++ < MAX_OVERTAKINGS)
        STAILQ_INSERT_HEAD(&endpoint->ready, event, queued);
    else
        STAILQ_INSERT_TAIL(&endpoint->ready, event, queued);
}

void endpoint_raise(struct endpoint *endpoint, struct event *event)
{
    if (event->api.type == CCI_EVENT_SEND)
        queue_send_event(endpoint, event);
    else
        STAILQ_INSERT_TAIL(&endpoint->ready, event, queued);
    if (endpoint->os_handle.has_fd && !endpoint->polling)
        update_os_handle(endpoint);
}

static void give_back(struct endpoint *endpoint, struct event *event)
{
    if (event->api.type == CCI_EVENT_RECV) {
        weft_pool_release(endpoint->pool, (void *)event->api.recv.ptr);
        endpoint->lent--;
    } else if (event->api.type == CCI_EVENT_CONNECT_REQUEST) {
        connection_forget_request(event);
    }
    event_free(event);
}

/* After cci_disconnect() a program expects only the ends of its own operations. */
static bool is_unwanted(const struct event *event)
{
    return event->connection && event->connection->abandoned && event->api.type != CCI_EVENT_SEND;
}

static struct event *take_event(struct endpoint *endpoint)
{
    if (endpoint->returned)
        give_back(endpoint, endpoint->returned);
    endpoint->returned = NULL;
    if (STAILQ_EMPTY(&endpoint->ready) || ++endpoint->calls_since_poll == CALLS_PER_POLL) {
        endpoint->calls_since_poll = 0;
        endpoint->polling = true;
        weft_poll(endpoint->queue, NULL, 0);
        endpoint->polling = false;
    }

    struct event *event;
    while ((event = event_pop(&endpoint->ready)) && is_unwanted(event))
        give_back(endpoint, event);
    if (event && event->api.type == CCI_EVENT_SEND)
        endpoint->ready_sends--;
    else
        endpoint->overtakings = 0;
    return event;
}

int cci_get_event(cci_endpoint_t *endpoint, cci_event_t **event)
{
    struct endpoint *self = event ? endpoint_enter(endpoint) : NULL;
    if (!self)
        return CCI_EINVAL;

    if (++self->watchdog.polls % POLLS_PER_WATCHDOG_CHECK == 0)
        watchdog_look_if_due(self);
    struct event *taken = take_event(self);
    if (self->os_handle.has_fd)
        update_os_handle(self);
    *event = taken ? &taken->api : NULL;
    if (!taken)
        return endpoint_leave(self, self->lent < self->receive_count ? CCI_EAGAIN : CCI_ENOBUFS);
    taken->held = true;
    return endpoint_leave(self, CCI_SUCCESS);
}

/*
 * Lets the program's reply go first. The pool must have another buffer, so that the next message
 * raises an event, and so brings the next cci_get_event().
 */
static bool can_give_back_later(const struct endpoint *endpoint, const struct event *event)
{
    return event->api.type == CCI_EVENT_RECV && !endpoint->returned &&
           endpoint->lent < endpoint->receive_count;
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
    if (can_give_back_later(endpoint, self))
        endpoint->returned = self;
    else
        give_back(endpoint, self);
    return endpoint_leave(endpoint, CCI_SUCCESS);
}
