/* SPDX-License-Identifier: BSD-3-Clause */
/* Connection requests: their arrival, their answer, and their expiry. */
#include <string.h>

#include "base/error.h"
#include "core/conn.h"
#include "core/listener.h"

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

int request_refuse(struct request *request, int status, const void *data, size_t length)
{
    int result = request->origin ? request->transport->reject(request, status, data, length) : 0;
    if (result == 0)
        request_withdraw(request, status);
    return result;
}

static void request_expired(struct timer *timer)
{
    request_refuse(CONTAINER_OF(timer, struct request, expiry), WEFT_E_TIMEOUT, NULL, 0);
}

void request_free(struct request *request)
{
    request->context->request_bytes -= request_size(request->length);
    request->route->requests--;
    timer_stop(&request->expiry);
    route_release(request->route);
    handle_close(request->handle);
    list_remove(&request->member);
    free(request);
}

static bool is_taken_by_deferred_accept(struct context *context, struct request *request)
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

static void push_request_event(struct listener *listener, struct request *request,
                               struct completion *completion)
{
    completion->event = (weft_event){ .type = WEFT_REQUEST,
                                      .user = listener->user,
                                      .data = request->length ? request->data : NULL,
                                      .length = request->length,
                                      .request = request->handle };
    queue_push(listener->queue, completion);
    queue_require_checks(listener->queue);
}

int request_arrive(struct listener *listener, const struct transport_ops *transport, void *origin,
                   struct route *route, const void *data, size_t length, struct request **request)
{
    struct context *context = listener->context;
    /*
     * The last quarter is kept for peers with no unanswered request, so one flood blocks nobody
     * else.
     */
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
    if (is_taken_by_deferred_accept(context, made)) {
        made->listener = NULL;
        made->is_accepted = true;
        free(completion);
    } else if (listener->queue) {
        push_request_event(listener, made, completion);
    } else {
        free(completion);
        request_free(made);
        return fail_with(WEFT_E_REFUSED);
    }
    *request = made;
    return 0;
}

bool request_deliver(struct context *context, weft_request *handle)
{
    struct request *request = handle_object(handle, HANDLE_REQUEST, context->lock);
    if (request)
        request->listener = NULL;
    return request != NULL;
}

int request_accept(struct request *request, struct conn *conn, const void *data, size_t length)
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
    request_free(request);
    return 0;
}

int request_reject(struct request *request, int reason, const void *data, size_t length)
{
    int status = request_refuse(request, reason, data, length);
    if (status == 0)
        request_free(request);
    return status;
}

void request_accept_deferred(struct request *request, struct conn *conn, const void *data,
                             size_t length)
{
    if (conn)
        conn_drop_transport(conn, WEFT_OK);
    int status = conn ? request_accept(request, conn, data, length) : WEFT_E_ABORTED;
    if (status < 0)
        request_reject(request, status, NULL, 0);
    if (status < 0 && conn)
        conn_end(conn, status, NULL);
}
