/* SPDX-License-Identifier: BSD-3-Clause */
/* The life of an endpoint's connection: connecting, being established, and ending. */
#include "datagram.h"
#include "dto.h"

/* Servers publish their address before they listen, and clients do not try again. */
#define LISTENER_PATIENCE_US 2000000

#define KNOWN_QOS                                                                                  \
    (DAT_QOS_HIGH_THROUGHPUT | DAT_QOS_LOW_LATENCY | DAT_QOS_ECONOMY | DAT_QOS_PREMIUM)

/* ---- Events ---- */

DAT_EVENT *connection_report(struct ep *ep, unsigned number, struct bytes private_data)
{
    DAT_EVENT *event = evd_append(ep->connect_evd, number);

    ep->connect_evd->counters[DCNT_EVD_CONN_CALLBACK]++;
    event->event_data.connect_event_data =
        (DAT_CONNECTION_EVENT_DATA){ ep->base.handle, (DAT_COUNT)private_data.length,
                                     private_data.data };
    return event;
}

static void on_connected(struct ep *ep, const weft_event *event)
{
    bool active = ep->state == DAT_EP_STATE_ACTIVE_CONNECTION_PENDING;

    if (ep->state == DAT_EP_STATE_DISCONNECT_PENDING)
        return;
    ep->state = DAT_EP_STATE_CONNECTED;
    ep->base.ia->counters[active ? DCNT_IA_CM_ACTIVE_EST : DCNT_IA_CM_PASSIVE_EST]++;
    connection_report(ep, DAT_CONNECTION_EVENT_ESTABLISHED,
                      (struct bytes){ event->length ? event->data : NULL, event->length });
}

static DAT_EVENT_NUMBER why_not_connected(struct ep *ep, const weft_event *event)
{
    DAT_UINT64 *counters = ep->base.ia->counters;

    if (rejection_unpack(event, &ep->rejection)) {
        counters[DCNT_IA_CM_USER_REJ_RX]++;
        return DAT_CONNECTION_EVENT_PEER_REJECTED;
    }
    counters[DCNT_IA_CM_ERR]++;
    switch (event->status) {
    case WEFT_E_TIMEOUT:
        counters[DCNT_IA_CM_ERR_TIMEOUT]++;
        return DAT_CONNECTION_EVENT_TIMED_OUT;
    case WEFT_E_RESOLVE:
    case WEFT_E_UNREACHABLE:
    case WEFT_E_PEER_SILENT:
        return DAT_CONNECTION_EVENT_UNREACHABLE;
    default:
        counters[DCNT_IA_CM_ERR_REFUSED]++;
        return DAT_CONNECTION_EVENT_NON_PEER_REJECTED;
    }
}

static DAT_EVENT_NUMBER why_closed(struct ep *ep, const weft_event *event)
{
    if (ep->state == DAT_EP_STATE_ACTIVE_CONNECTION_PENDING)
        return why_not_connected(ep, event);

    /* A close that either side asked for is never BROKEN, even if it left work undone. */
    if (ep->state == DAT_EP_STATE_DISCONNECT_PENDING || event->status == WEFT_OK ||
        event->status == WEFT_E_ABORTED || event->status == WEFT_E_CANCELLED)
        return DAT_CONNECTION_EVENT_DISCONNECTED;
    return DAT_CONNECTION_EVENT_BROKEN;
}

/* The last event comes after every flush, so a program that resets or frees then misses none. */
static void finish(struct ep *ep)
{
    DAT_EVENT_NUMBER ending = ep->ending;
    const weft_event *flushed;

    while ((flushed = ring_pop(&ep->late_posts)))
        dto_complete(ep, flushed);
    ep->state = DAT_EP_STATE_DISCONNECTED;
    ep->ending = 0;
    connection_report(ep, ending, ep->rejection);
    ep->rejection = (struct bytes){ 0 };

    /* As an adapter's "last work request reached": the endpoint takes nothing more from its SRQ. */
    if (ep->srq &&
        (ending == DAT_CONNECTION_EVENT_DISCONNECTED || ending == DAT_CONNECTION_EVENT_BROKEN)) {
        ep->base.ia->counters[DCNT_IA_ASYNC_QP_ERROR]++;
        ia_report(ep->base.ia, DAT_ASYNC_ERROR_EP_BROKEN, ep->base.handle, DAT_EP_OTHER_ERROR);
    }
}

void connection_on_event(struct ep *ep, const weft_event *event)
{
    switch (event->type) {
    case WEFT_CONNECTED:
        on_connected(ep, event);
        break;
    case WEFT_CLOSED:
        ep->ending = why_closed(ep, event);
        if (ep->receives > 0)
            weft_disconnect(ep->conn); /* cancels them, if it was the peer that closed */
        break;
    default:
        dto_on_event(ep, event);
    }
    if (ep->ending && ep->receives == 0)
        finish(ep);
}

/* ---- Connecting ---- */

DAT_RETURN connection_check_configured(const struct ep *ep)
{
    if (!ep->pz)
        return BAD_STATE(EP_PZ);
    return ep->connect_evd ? DAT_SUCCESS : BAD_STATE(EP_EVD_CONNECT);
}

DAT_RETURN connection_dial(struct ia *ia, weft_conn *conn, const struct place *to,
                           const struct greeting *greeting, DAT_TIMEOUT timeout)
{
    struct envelope envelope;
    struct bytes packed = greeting_pack(greeting, &envelope);
    weft_connect_options options = {
        .size = sizeof(options),
        .data = packed.data,
        .length = packed.length,
        .timeout_us = timeout == DAT_TIMEOUT_INFINITE ? WEFT_FOREVER : (int64_t)timeout,
        /* Within half the timeout, so that a missing listener is reported as such. */
        .retry_us = timeout / 2 < LISTENER_PATIENCE_US ? timeout / 2 : LISTENER_PATIENCE_US,
    };

    return status_of(weft_connect(conn, place_format(&ia->dialled, to), &options));
}

static DAT_RETURN dial_connected(struct ep *ep, const struct place *to, DAT_TIMEOUT timeout,
                                 struct bytes private_data)
{
    struct greeting greeting = { .qualifier = to->qualifier, .private_data = private_data };

    if (ep->state != DAT_EP_STATE_UNCONNECTED)
        return ep_wrong_state(ep);
    DAT_RETURN status = connection_dial(ep->base.ia, ep->conn, to, &greeting, timeout);
    if (status)
        return status;
    ep->state = DAT_EP_STATE_ACTIVE_CONNECTION_PENDING;
    ep->remote = *to;
    return DAT_SUCCESS;
}

/* The timeout is the argument at `position`; the private data and the quality follow it. */
static DAT_RETURN start(struct ep *ep, const struct place *to, int position, DAT_TIMEOUT timeout,
                        DAT_COUNT size, void *data, DAT_QOS qos)
{
    struct bytes private_data;
    DAT_RETURN status;

    if (timeout == 0)
        return BAD_ARGUMENT(position);
    if (qos & ~(unsigned)KNOWN_QOS)
        return BAD_ARGUMENT(position + 3);
    if ((status = private_data_set(&private_data, size, data, position + 1)) ||
        (status = connection_check_configured(ep)))
        return status;

    status = ep_is_datagram(ep) ? datagram_dial(ep, to, timeout, private_data)
                                : dial_connected(ep, to, timeout, private_data);
    if (status)
        return status;
    ep->counters[DCNT_EP_CONNECT]++;
    ep->base.ia->counters[DCNT_IA_CM_REQ_TX]++;
    return DAT_SUCCESS;
}

DAT_RETURN dat_ep_connect(DAT_EP_HANDLE ep_handle, DAT_IA_ADDRESS_PTR address,
                          DAT_CONN_QUAL qualifier, DAT_TIMEOUT timeout, DAT_COUNT size,
                          DAT_PVOID data, DAT_QOS qos, DAT_CONNECT_FLAGS flags)
{
    HELD held = hold(ep_handle);
    struct ep *ep = find(held, ep_handle, KIND_EP);
    struct place to;

    if (!ep)
        return BAD_HANDLE(EP);
    if (!address)
        return BAD_ARGUMENT(2);
    if (flags & DAT_CONNECT_MULTIPATH_REQUIRED_FLAG)
        return UNSUPPORTED;
    if (flags & ~(unsigned)DAT_CONNECT_MULTIPATH_FLAG)
        return BAD_ARGUMENT(8);
    DAT_RETURN status = place_set(&to, address, qualifier);
    return status ? status : start(ep, &to, 4, timeout, size, data, qos);
}

DAT_RETURN dat_ep_dup_connect(DAT_EP_HANDLE ep_handle, DAT_EP_HANDLE model_handle,
                              DAT_TIMEOUT timeout, DAT_COUNT size, DAT_PVOID data, DAT_QOS qos)
{
    HELD held = hold(ep_handle);
    struct ep *ep = find(held, ep_handle, KIND_EP);
    struct ep *model = find(held, model_handle, KIND_EP);

    if (!ep || !model)
        return BAD_HANDLE(EP);
    if (model->state != DAT_EP_STATE_CONNECTED)
        return ep_wrong_state(model);
    if (ep_is_datagram(model))
        return BAD_ARGUMENT(2);
    ep_learn_remote(model);
    return start(ep, &model->remote, 3, timeout, size, data, qos);
}

DAT_RETURN connection_accept(struct ep *ep, weft_request *request, DAT_CONN_QUAL qualifier,
                             struct bytes private_data)
{
    int result = weft_accept(request, ep->conn, private_data.data, private_data.length);

    if (result < 0)
        return status_of(result);
    ep->state = DAT_EP_STATE_COMPLETION_PENDING;
    ep->local_qualifier = qualifier;
    return DAT_SUCCESS;
}

/* Both kinds are orderly: programs disconnect abruptly and expect what they sent to arrive. */
DAT_RETURN dat_ep_disconnect(DAT_EP_HANDLE ep_handle, DAT_CLOSE_FLAGS flags)
{
    HELD held = hold(ep_handle);
    struct ep *ep = find(held, ep_handle, KIND_EP);

    if (!ep)
        return BAD_HANDLE(EP);
    if (flags != DAT_CLOSE_ABRUPT_FLAG && flags != DAT_CLOSE_GRACEFUL_FLAG)
        return BAD_ARGUMENT(2);
    switch (ep->state) {
    case DAT_EP_STATE_DISCONNECT_PENDING:
    case DAT_EP_STATE_DISCONNECTED:
        return DAT_SUCCESS;
    case DAT_EP_STATE_ACTIVE_CONNECTION_PENDING:
    case DAT_EP_STATE_COMPLETION_PENDING:
    case DAT_EP_STATE_CONNECTED:
        break;
    default:
        return ep_wrong_state(ep);
    }
    if (ep_is_datagram(ep))
        return DAT_SUCCESS;
    ep->state = DAT_EP_STATE_DISCONNECT_PENDING;
    ep->counters[DCNT_EP_DISCONNECT]++;
    return status_of(weft_disconnect(ep->conn));
}
