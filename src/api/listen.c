/* SPDX-License-Identifier: BSD-3-Clause */
/* Listening, and answering connection requests. */
#include "api/api.h"
#include "api/sized.h"
#include "base/error.h"
#include "core/conn.h"
#include "core/listener.h"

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
        /* It can block, so it comes before the lock. */
        status = address_resolve(&parsed, &endpoints);
    if (status < 0)
        return status;
    struct queue *events = handle_lock(queue, HANDLE_QUEUE);
    if (!events)
        return handle_error(queue, HANDLE_QUEUE);
    return context_leave(events->context,
                         listener_create(events, &parsed, &endpoints, &chosen, listener));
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
    listener_close(self);
    return context_leave(context, 0);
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
    return context_leave(context, status == 0 ? request_accept(self, onto, data, length) : status);
}

int weft_reject(weft_request *request, const void *data, size_t length)
{
    struct request *self = handle_lock(request, HANDLE_REQUEST);
    if (!self)
        return handle_error(request, HANDLE_REQUEST);
    struct context *context = self->context;
    int status = check_private_data(data, length);
    if (status == 0)
        status = request_reject(self, WEFT_E_REJECTED, data, length);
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
