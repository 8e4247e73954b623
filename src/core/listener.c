/* SPDX-License-Identifier: BSD-3-Clause */
/* Listening, and answering requests. */
#include "core/listener.h"

#include <string.h>

#include "base/error.h"
#include "core/conn.h"
#include "core/sized.h"

/* ---- Requests ---- */

static size_t request_size(size_t length)
{
    return sizeof(struct request) + sizeof(struct completion) + length;
}

void request_withdraw(struct request *request, int status)
{
    request->origin = NULL;
    request->status = status;
    timer_stop(&request->expiry);
}

static int refuse(struct request *request, int status, const void *data, size_t length)
{
    int result = request->origin ? request->transport->reject(request, status, data, length) : 0;
    if (result == 0)
        request_withdraw(request, status);
    return result;
}

static void request_expired(struct timer *timer)
{
    refuse(CONTAINER_OF(timer, struct request, expiry), WEFT_E_TIMEOUT, NULL, 0);
}

static void free_request(struct request *request)
{
    request->context->request_bytes -= request_size(request->length);
    request->route->requests--;
    timer_stop(&request->expiry);
    route_release(request->route);
    handle_close(request->handle);
    list_remove(&request->member);
    free(request);
}

static bool is_still_needed(const struct listener *listener)
{
    const struct context *context = listener->context;
    for (size_t i = 0; i < context->transport_count; i++) {
        struct transport *transport = context->transports[i];
        if (transport->ops->awaits_requests &&
            transport->ops->awaits_requests(transport, endpoint_port(&listener->bound)))
            return true;
    }
    return false;
}

static bool is_awaited(struct context *context, struct request *request)
{
    for (size_t i = 0; i < context->transport_count; i++) {
        struct transport *transport = context->transports[i];
        if (transport->ops->take_request && transport->ops->take_request(transport, request))
            return true;
    }
    return false;
}

static void add_request(struct listener *listener, struct request *request)
{
    struct context *context = listener->context;
    context->request_bytes += request_size(request->length);
    request->route->requests++;
    list_append(&context->requests, &request->member);
    loop_start_timer(&context->loop, &request->expiry, listener->answer_timeout, request_expired);
}

static void announce(struct listener *listener, struct request *request,
                     struct completion *completion)
{
    completion->event = (weft_event){ .type = WEFT_REQUEST,
                                      .user = listener->user,
                                      .data = request->length ? request->data : NULL,
                                      .length = request->length,
                                      .request = request->handle };
    queue_push(listener->queue, completion);
    queue_suspect_all(listener->queue);
}

int request_arrive(struct listener *listener, const struct transport_ops *transport, void *origin,
                   struct route *route, const void *data, size_t length, struct request **request)
{
    struct context *context = listener->context;
    /* The last quarter is kept for peers with nothing unanswered, so a flood shuts out no other. */
    size_t limit = route->requests ? MAX_REQUEST_BYTES / 4 * 3 : MAX_REQUEST_BYTES;
    if (context->request_bytes + request_size(length) > limit)
        return fail_with(WEFT_E_LIMIT);
    struct request *made = malloc(sizeof *made + length);
    struct completion *completion = malloc(sizeof *completion);
    weft_request *handle =
        made && completion ? handle_open(HANDLE_REQUEST, made, context->lock) : NULL;
    if (!handle) {
        free(made);
        free(completion);
        return fail_with(WEFT_E_NO_MEMORY);
    }
    *made = (struct request){ .context = context,
                              .listener = listener,
                              .transport = transport,
                              .origin = origin,
                              .route = route_hold(route),
                              .handle = handle,
                              .length = length };
    memcpy(made->data, data, length);
    add_request(listener, made);
    if (is_awaited(context, made)) {
        made->listener = NULL;
        made->is_accepted = true;
        free(completion);
    } else if (listener->queue) {
        announce(listener, made, completion);
    } else {
        free(completion);
        free_request(made);
        return fail_with(WEFT_E_REFUSED);
    }
    *request = made;
    return 0;
}

bool request_hand_out(struct context *context, weft_request *handle)
{
    struct request *request = handle_object(handle, HANDLE_REQUEST, context->lock);
    if (request)
        request->listener = NULL;
    return request != NULL;
}

static int accept_onto(struct request *request, struct conn *conn, const void *data, size_t length)
{
    int status = request->origin ? request->transport->accept(request, conn, data, length) : 0;
    if (status < 0)
        return status;
    conn_set_route(conn, request->route);
    if (request->origin)
        conn->transport = request->transport;
    if (status == ACCEPT_DEFERRED)
        conn_enter(conn, PHASE_CONNECTING);
    else
        conn_establish(conn, NULL, 0);
    if (!request->origin)
        conn_end(conn, request->status, "the peer gave up, or died, before it was accepted");
    free_request(request);
    return 0;
}

int weft_accept(weft_request *request, weft_conn *conn, const void *data, size_t length)
{
    struct request *self = handle_lock(request, HANDLE_REQUEST);
    if (!self)
        return handle_error(request, HANDLE_REQUEST);
    struct context *context = self->context;
    struct conn *onto = handle_object(conn, HANDLE_CONN, context->lock);
    int status = onto ? check_private_data(data, length) : handle_error(conn, HANDLE_CONN);
    if (status == 0)
        status = conn_check_new(onto);
    return context_leave(context, status == 0 ? accept_onto(self, onto, data, length) : status);
}

static int reject(struct request *request, int reason, const void *data, size_t length)
{
    int status = refuse(request, reason, data, length);
    if (status == 0)
        free_request(request);
    return status;
}

void request_accept_deferred(struct request *request, struct conn *conn, const void *data,
                             size_t length)
{
    if (conn)
        conn_drop_transport(conn, WEFT_OK);
    int status = conn ? accept_onto(request, conn, data, length) : WEFT_E_ABORTED;
    if (status < 0)
        reject(request, status, NULL, 0);
    if (status < 0 && conn)
        conn_end(conn, status, NULL);
}

int weft_reject(weft_request *request, const void *data, size_t length)
{
    struct request *self = handle_lock(request, HANDLE_REQUEST);
    if (!self)
        return handle_error(request, HANDLE_REQUEST);
    struct context *context = self->context;
    int status = check_private_data(data, length);
    if (status == 0)
        status = reject(self, WEFT_E_REJECTED, data, length);
    return context_leave(context, status);
}

int weft_request_query(weft_request *request, weft_conn_info *info)
{
    struct request *self = handle_lock(request, HANDLE_REQUEST);
    if (!self)
        return handle_error(request, HANDLE_REQUEST);
    weft_conn_info all = { .state = WEFT_STATE_CONNECTING };
    route_describe(self->route, &all);
    return context_leave(self->context, sized_write(info, &all, sizeof all));
}

/* ---- Listeners ---- */

/*
 * The first transport decides. The others take the same address if they can. A shared port has no
 * others: a caller that an adapter sends on to a link would reach any of its listeners.
 */
static int open_ports(struct listener *listener, const struct endpoints *endpoints)
{
    struct context *context = listener->context;
    struct transport *first = context->transports[0];
    int status = first->ops->listen(first, listener, endpoints, &listener->ports[0]);
    const struct endpoints chosen = { { listener->bound }, 1 };
    for (size_t i = 1; status == 0 && !listener->shared && i < context->transport_count; i++) {
        struct transport *other = context->transports[i];
        if (other->ops->listen(other, listener, &chosen, &listener->ports[i]) < 0)
            log_line(&context->settings, LOG_INFO, "a listener takes links only: %s",
                     weft_last_error());
        listener->bound = chosen.at[0];
    }
    return status;
}

/* Debian and Ubuntu map the host's own name to 127.0.1.1. */
static void warn_of_loopback(const struct listener *listener, const struct address *asked)
{
    char bound[WEFT_ADDRESS_SIZE];
    if (!endpoint_is_loopback(&listener->bound) || address_means_loopback(asked))
        return;
    endpoint_format(&listener->bound, bound);
    log_line(&listener->context->settings, LOG_WARN,
             "the listener for '%s' is at %s, a loopback address that other hosts cannot reach; "
             "listen at :%u, or correct the name in /etc/hosts",
             asked->host, bound, endpoint_port(&listener->bound));
}

static void close_stand_ins_at(struct context *context, unsigned port);

static int create(struct queue *queue, const struct address *address,
                  const struct endpoints *endpoints, const weft_listen_options *options,
                  weft_listener **handle)
{
    struct context *context = queue->context;
    if (shutdown_check(context) < 0)
        return WEFT_E_STATE;
    struct listener *listener = malloc(sizeof *listener);
    if (!listener)
        return fail_with(WEFT_E_NO_MEMORY);
    *listener = (struct listener){
        .context = context,
        .queue = queue,
        .user = options->user,
        .answer_timeout =
            options->answer_timeout_us ? options->answer_timeout_us : DEFAULT_ANSWER_TIMEOUT,
        .shared = options->shared != 0,
        .handle = handle_open(HANDLE_LISTENER, listener, context->lock),
    };
    int status = listener->handle ? open_ports(listener, endpoints) : WEFT_E_NO_MEMORY;
    if (status == WEFT_E_IN_USE) {
        close_stand_ins_at(context, endpoint_port(&endpoints->at[0]));
        status = open_ports(listener, endpoints);
    }
    if (status < 0) {
        handle_close(listener->handle);
        free(listener);
        return status;
    }
    warn_of_loopback(listener, address);
    queue->users++;
    list_append(&context->listeners, &listener->member);
    *handle = listener->handle;
    return 0;
}

/* Leaves the links' port open, which is the first. */
static void become_stand_in(struct listener *listener)
{
    /* A caller that is refused dials again, and so finds another listener of a shared port. */
    int reason = listener->shared ? WEFT_E_REFUSED : WEFT_E_REJECTED;
    LIST_FOR_EACH (node, &listener->context->requests) {
        struct request *request = CONTAINER_OF(node, struct request, member);
        if (request->listener == listener)
            reject(request, reason, NULL, 0);
    }
    for (size_t i = 1; i < listener->context->transport_count; i++)
        if (listener->ports[i])
            listener->context->transports[i]->ops->unlisten(listener->ports[i]);
    listener->queue->users--;
    listener->queue = NULL;
    handle_close(listener->handle);
}

static void destroy(struct listener *listener)
{
    if (listener->queue)
        become_stand_in(listener);
    listener->context->transports[0]->ops->unlisten(listener->ports[0]);
    list_remove(&listener->member);
    free(listener);
}

void listener_open_stand_in(struct context *context, const char *address)
{
    struct transport *links = context->transports[0];
    struct address parsed;
    struct endpoints endpoints;
    struct listener *listener = malloc(sizeof *listener);
    if (!listener)
        return;
    *listener = (struct listener){ .context = context, .answer_timeout = DEFAULT_ANSWER_TIMEOUT };
    if (address_parse(&parsed, address) == 0 && address_resolve_numeric(&parsed, &endpoints) &&
        links->ops->listen(links, listener, &endpoints, &listener->ports[0]) == 0)
        list_append(&context->listeners, &listener->member);
    else
        free(listener); /* most likely the program's is still there */
}

static void close_stand_ins_at(struct context *context, unsigned port)
{
    LIST_FOR_EACH (node, &context->listeners) {
        struct listener *listener = CONTAINER_OF(node, struct listener, member);
        if (!listener->queue && endpoint_port(&listener->bound) == port)
            destroy(listener);
    }
}

static void close_listener(struct listener *listener)
{
    if (!is_still_needed(listener))
        destroy(listener);
    else if (listener->queue)
        become_stand_in(listener);
}

void listener_prune_stand_ins(struct context *context)
{
    LIST_FOR_EACH (node, &context->listeners) {
        struct listener *listener = CONTAINER_OF(node, struct listener, member);
        if (!listener->queue)
            close_listener(listener);
    }
}

void listener_close_all(struct context *context)
{
    LIST_FOR_EACH (node, &context->listeners)
        close_listener(CONTAINER_OF(node, struct listener, member));
    LIST_FOR_EACH (node, &context->requests) {
        struct request *request = CONTAINER_OF(node, struct request, member);
        if (!request->is_accepted)
            refuse(request, WEFT_E_REJECTED, NULL, 0);
    }
}

void listener_destroy_all(struct context *context)
{
    LIST_FOR_EACH (node, &context->listeners)
        destroy(CONTAINER_OF(node, struct listener, member));
    LIST_FOR_EACH (node, &context->requests) {
        struct request *request = CONTAINER_OF(node, struct request, member);
        refuse(request, WEFT_E_REJECTED, NULL, 0);
        free_request(request);
    }
}

int weft_listen(weft_queue *queue, const char *address, const weft_listen_options *options,
                weft_listener **listener)
{
    weft_listen_options chosen;
    struct address parsed;
    struct endpoints endpoints;
    int status = listener ? sized_read(&chosen, sizeof chosen, options) : FAIL_NULL("listener");
    if (status == 0)
        status = address_parse(&parsed, address);
    if (status == 0)
        status = address_resolve(&parsed, &endpoints); /* before the lock: it can block */
    if (status < 0)
        return status;
    struct queue *events = handle_lock(queue, HANDLE_QUEUE);
    if (!events)
        return handle_error(queue, HANDLE_QUEUE);
    return context_leave(events->context, create(events, &parsed, &endpoints, &chosen, listener));
}

int weft_listener_query(weft_listener *listener, weft_listener_info *info)
{
    struct listener *self = handle_lock(listener, HANDLE_LISTENER);
    if (!self)
        return handle_error(listener, HANDLE_LISTENER);
    weft_listener_info all = { .port = endpoint_port(&self->bound) };
    endpoint_format(&self->bound, all.address);
    return context_leave(self->context, sized_write(info, &all, sizeof all));
}

int weft_listener_close(weft_listener *listener)
{
    struct listener *self = handle_lock(listener, HANDLE_LISTENER);
    if (!self)
        return handle_error(listener, HANDLE_LISTENER);
    struct context *context = self->context;
    close_listener(self);
    return context_leave(context, 0);
}
