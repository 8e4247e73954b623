/* SPDX-License-Identifier: BSD-3-Clause */
/* Datagram endpoints and their routes. */
#include "datagram.h"

#include <string.h>

#include "counters.h"

/*
 * InfiniBand puts a 40-byte routing header (GRH) before each received datagram. Here the sender
 * supplies it: the receiver cannot reserve room, since a receive in an SRQ may go to an endpoint of
 * either kind.
 */
static char routing_header[40];

/* Any endpoint of the zone may send on a route, so the route records the sender of each send. */
struct pending_send {
    DAT_EP_HANDLE sender;
    uint64_t cookie;
    size_t length;
    bool suppressed;
};

/*
 * Created by a connect or an accept of `ep`. Freed with `ep`, or once the connection is closed and
 * the program has dropped both its references. An open route stays even without references, because
 * the peer may still send on it. The adapter's lock guards it.
 */
struct route {
    struct object base;
    struct ep *ep;
    LIST_ENTRY(route) member;
    weft_conn *conn;
    struct ring sends; /* of struct pending_send */
    unsigned holds;    /* enum route_hold */
    bool is_passive, is_established, is_closed;
    struct location remote;
    struct setup_data setup; /* the peer's */
    max_align_t request_data[];
};

/* Completes the oldest send. A lost datagram counts as success; only a freed LMR is an error. */
static void route_complete_send(struct route *route, int status)
{
    const struct pending_send *send = ring_pop(&route->sends);
    struct ep *sender = object_find(route->base.ia->context, send->sender, KIND_EP);
    weft_event event = { WEFT_SEND, .status = status == WEFT_E_STALE ? status : WEFT_OK,
                         .id = send->cookie, .length = send->length };

    if (!sender)
        return;
    sender->requests--;
    if (event.status != WEFT_OK || !send->suppressed)
        dto_complete(sender, &event);
}

static void route_dispose(void *object)
{
    ring_free(&((struct route *)object)->sends);
}

static void route_free(struct route *route)
{
    weft_conn_close(route->conn);
    while (route->sends.count > 0) {
        const struct pending_send *send = ring_at(&route->sends, 0);
        if (send->sender == route->ep->base.handle)
            ring_pop(&route->sends);
        else
            route_complete_send(route, WEFT_E_CANCELLED);
    }
    LIST_REMOVE(route, member);
    object_free(&route->base);
}

static void route_free_if_unused(struct route *route)
{
    if (route->is_closed && !route->holds)
        route_free(route);
}

static DAT_RETURN route_new(struct ep *ep, const struct location *remote, size_t request_length,
                            struct route **made)
{
    struct route *route = object_new(ep->base.ia, KIND_ROUTE, sizeof(*route) + request_length);
    if (!route)
        return NO_MEMORY;

    DAT_RETURN status = ep_open_conn(ep, &route->base, &route->conn);
    if (status) {
        object_free(&route->base);
        return status;
    }
    route->base.dispose = route_dispose;
    route->sends = RING_OF(struct pending_send);
    route->ep = ep;
    route->remote = *remote;
    LIST_INSERT_HEAD(&ep->routes, route, member);
    *made = route;
    return DAT_SUCCESS;
}

void datagram_close_routes(struct ep *ep)
{
    struct route *next;

    for (struct route *route = LIST_FIRST(&ep->routes); route; route = next) {
        next = LIST_NEXT(route, member);
        route_free(route);
    }
}

/* ---- Creating routes ---- */

DAT_RETURN datagram_connect(struct ep *ep, const struct location *to, DAT_TIMEOUT timeout,
                            struct bytes private_data)
{
    struct setup_data setup = { to->qualifier, object_number(&ep->base), private_data };
    struct route *route;

    if (ep->state != DAT_EP_STATE_UNCONNECTED && ep->state != DAT_EP_STATE_CONNECTED)
        return ep_wrong_state(ep);
    DAT_RETURN status = route_new(ep, to, 0, &route);
    if (status)
        return status;
    status = native_connect(ep->base.ia, route->conn, to, &setup, timeout);
    if (status)
        route_free(route);
    else
        ep->base.ia->counters[DCNT_IA_CM_AH_REQ_TX]++;
    return status;
}

DAT_RETURN datagram_accept(struct ep *ep, weft_request *request, const struct location *from,
                           const struct setup_data *setup, struct bytes private_data)
{
    struct setup_data answer = { setup->qualifier, object_number(&ep->base), private_data };
    struct bytes request_data = setup->private_data;
    struct wire_buffer scratch;
    struct route *route;
    DAT_RETURN status = route_new(ep, from, request_data.length, &route);

    if (status)
        return status;
    /* Copy the request's private data: the ESTABLISHED event reports it after Weft frees it. */
    route->is_passive = true;
    route->setup = *setup;
    if (request_data.length)
        route->setup.private_data.data =
            memcpy(route->request_data, request_data.data, request_data.length);

    struct bytes packed = setup_data_pack(&answer, &scratch);
    status = status_of(weft_accept(request, route->conn, packed.data, packed.length));
    if (status) {
        route_free(route);
        return status;
    }
    ep->state = DAT_EP_STATE_CONNECTED;
    ep->base.ia->counters[DCNT_IA_CM_AH_REQ_RX]++;
    return DAT_SUCCESS;
}

static void route_report(struct route *route, DAT_IB_EVENT_NUMBER number, DAT_IB_EXT_TYPE type)
{
    DAT_IB_EXTENSION_EVENT_DATA extension = { .type = type,
                                              .status = route->is_established ? DAT_OP_SUCCESS
                                                                              : DAT_IB_OP_ERR,
                                              .context.as_ptr = route->base.handle };

    route->holds = HOLDS_CONTEXT;
    if (route->is_established) {
        route->holds |= HOLDS_ADDRESS;
        extension.remote_ah.ah = route->base.handle;
        extension.remote_ah.qpn = route->setup.datagram_number;
    }
    extension.remote_ah.ia_addr = route->remote.address.v6;
    event_extend(ep_report_connection(route->ep, number, route->setup.private_data), &extension);
}

static void route_on_connected(struct route *route, const weft_event *event)
{
    struct ep *ep = route->ep;

    if (!route->is_passive)
        route->setup = setup_data_unpack(event, 0);
    route->is_established = true;
    if (ep->state == DAT_EP_STATE_UNCONNECTED)
        ep->state = DAT_EP_STATE_CONNECTED;
    ep->base.ia->counters[DCNT_IA_CM_AH_RESOLVED]++;
    route_report(route, DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED,
                 route->is_passive ? DAT_IB_UD_PASSIVE_REMOTE_AH : DAT_IB_UD_REMOTE_AH);
}

/* The end of an established route raises no event: datagram endpoints have no disconnect. */
static void route_on_closed(struct route *route, const weft_event *event)
{
    route->is_closed = true;
    while (route->sends.count > 0) /* sends that Weft refused while the connection closed */
        route_complete_send(route, WEFT_E_CANCELLED);
    if (route->is_established)
        route_free_if_unused(route);
    else if (rejection_unpack(event, &route->setup.private_data))
        route_report(route, DAT_IB_UD_CONNECTION_REJECT_EVENT, DAT_IB_UD_CONNECT_REJECT);
    else
        route_report(route, DAT_IB_UD_CONNECTION_ERROR_EVENT, DAT_IB_UD_CONNECT_ERROR);
}

static struct route *route_find(const struct ep *ep, void *token, enum route_hold what)
{
    struct route *route = object_find(ep->base.ia->context, token, KIND_ROUTE);

    return route && route->ep->pz == ep->pz && route->holds & what ? route : NULL;
}

DAT_RETURN datagram_release(DAT_EP_HANDLE ep_handle, void *token, enum route_hold what)
{
    SCOPED_LOCK locked = lock_adapter_of(ep_handle);
    const struct ep *ep = object_find(locked, ep_handle, KIND_EP);

    if (!ep)
        return BAD_HANDLE(EP);
    struct route *route = route_find(ep, token, what);
    if (!route)
        return BAD_HANDLE_AT(2);
    route->holds &= ~(unsigned)what;
    route_free_if_unused(route);
    return DAT_SUCCESS;
}

/* ---- Sending ---- */

static DAT_RETURN route_send(struct route *route, struct ep *sender, weft_op *op, size_t length)
{
    struct pending_send *send = ring_push(&route->sends);
    if (!send)
        return NO_MEMORY;
    *send = (struct pending_send){ sender->base.handle, op->id, length, op->flags & WEFT_SILENT };

    /* Copy another endpoint's data: that endpoint may be freed while the send is in flight. */
    op->flags = sender == route->ep ? 0 : WEFT_COPY;
    int result = weft_post(route->conn, op, 1);
    if (result < 0 && result != WEFT_E_CLOSED) {
        route->sends.count--;
        return status_of(result);
    }
    sender->requests++;
    count_post(sender, op, length);
    if (route->is_closed)
        route_complete_send(route, WEFT_E_CANCELLED);
    return DAT_SUCCESS;
}

DAT_RETURN datagram_send(DAT_EP_HANDLE ep_handle, const DAT_IB_ADDR_HANDLE *to,
                         const struct dto *dto)
{
    SCOPED_LOCK locked = lock_adapter_of(ep_handle);
    struct ep *ep = object_find(locked, ep_handle, KIND_EP);
    weft_op op = { .type = WEFT_SEND };
    weft_buffer buffers[1 + MAX_SEGMENTS];
    size_t length;

    if (!ep)
        return BAD_HANDLE(EP);
    if (!ep_is_datagram(ep))
        return UNSUPPORTED;
    if (!ep->request_evd)
        return BAD_STATE(EP_EVD_REQUEST);
    if (ep->requests >= (uint64_t)ep->attr.max_request_dtos)
        return status_of(WEFT_E_AGAIN);
    struct route *route = route_find(ep, to ? to->ah : NULL, HOLDS_ADDRESS);
    if (!route)
        return BAD_HANDLE_AT(4);
    DAT_RETURN status = dto_prepare(&op, buffers + 1, dto, ep->pz, dto_max_segments(ep), &length);
    if (status)
        return status;
    if (length > DATAGRAM_MTU)
        return FAILURE(DAT_LENGTH_ERROR, DAT_NO_SUBTYPE);

    buffers[0] = (weft_buffer){ routing_header, sizeof(routing_header) };
    op.buffers = buffers;
    op.count++;
    return route_send(route, ep, &op, length);
}

void datagram_on_event(struct route *route, const weft_event *event)
{
    switch (event->type) {
    case WEFT_CONNECTED:
        route_on_connected(route, event);
        break;
    case WEFT_CLOSED:
        route_on_closed(route, event);
        break;
    case WEFT_SEND:
        route_complete_send(route, event->status);
        break;
    default:
        dto_on_event(route->ep, event);
    }
}
