/* SPDX-License-Identifier: BSD-3-Clause */
/* An endpoint's connection: connecting, accepting, disconnecting, and the events for each. */
#include "datagram.h"
#include "dto.h"

#define KNOWN_QOS                                                                                  \
    (DAT_QOS_HIGH_THROUGHPUT | DAT_QOS_LOW_LATENCY | DAT_QOS_ECONOMY | DAT_QOS_PREMIUM)

/* ---- Events ---- */

static void connection_on_connected(struct ep *ep, const weft_event *event)
{
    bool active = ep->state == DAT_EP_STATE_ACTIVE_CONNECTION_PENDING;

    if (ep->state == DAT_EP_STATE_DISCONNECT_PENDING)
        return;
    ep->state = DAT_EP_STATE_CONNECTED;
    ep->base.ia->counters[active ? DCNT_IA_CM_ACTIVE_EST : DCNT_IA_CM_PASSIVE_EST]++;
    ep_report_connection(ep, DAT_CONNECTION_EVENT_ESTABLISHED,
                         (struct bytes){ event->length ? event->data : NULL, event->length });
}

static DAT_EVENT_NUMBER connect_failure_event(struct ep *ep, const weft_event *event)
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

static DAT_EVENT_NUMBER close_event_of(struct ep *ep, const weft_event *event)
{
    if (ep->state == DAT_EP_STATE_ACTIVE_CONNECTION_PENDING)
        return connect_failure_event(ep, event);

    /* A disconnect by either side is never BROKEN, even if it flushed operations. */
    if (ep->state == DAT_EP_STATE_DISCONNECT_PENDING || event->status == WEFT_OK ||
        event->status == WEFT_E_ABORTED || event->status == WEFT_E_CANCELLED)
        return DAT_CONNECTION_EVENT_DISCONNECTED;
    return DAT_CONNECTION_EVENT_BROKEN;
}

/*
 * Reports the end of the connection. That event follows all flushed completions, so a program that
 * then resets or frees the endpoint misses none.
 */
static void report_final_event(struct ep *ep)
{
    DAT_EVENT_NUMBER final_event = ep->final_event;
    const weft_event *flushed;

    while ((flushed = ring_pop(&ep->late_posts)))
        dto_complete(ep, flushed);
    ep->state = DAT_EP_STATE_DISCONNECTED;
    ep->final_event = 0;
    ep_report_connection(ep, final_event, ep->rejection);
    ep->rejection = (struct bytes){ 0 };

    /* Like verbs' "last WQE reached": the endpoint takes no more receives from its SRQ. */
    if (ep->srq && (final_event == DAT_CONNECTION_EVENT_DISCONNECTED ||
                    final_event == DAT_CONNECTION_EVENT_BROKEN)) {
        ep->base.ia->counters[DCNT_IA_ASYNC_QP_ERROR]++;
        evd_report_async(ep->base.ia, DAT_ASYNC_ERROR_EP_BROKEN, ep->base.handle,
                         DAT_EP_OTHER_ERROR);
    }
}

void connection_on_event(struct ep *ep, const weft_event *event)
{
    switch (event->type) {
    case WEFT_CONNECTED:
        connection_on_connected(ep, event);
        break;
    case WEFT_CLOSED:
        ep->final_event = close_event_of(ep, event);
        if (ep->receives > 0)
            weft_disconnect(ep->conn); /* flushes the receives, also after the peer's close */
        break;
    default:
        dto_on_event(ep, event);
    }
    if (ep->final_event && ep->receives == 0)
        report_final_event(ep);
}

/* ---- Connecting ---- */

static DAT_RETURN connect_reliable(struct ep *ep, const struct location *to, DAT_TIMEOUT timeout,
                                   struct bytes private_data)
{
    struct setup_data setup = { .qualifier = to->qualifier, .private_data = private_data };

    if (ep->state != DAT_EP_STATE_UNCONNECTED)
        return ep_wrong_state(ep);
    DAT_RETURN status = native_connect(ep->base.ia, ep->conn, to, &setup, timeout);
    if (status)
        return status;
    ep->state = DAT_EP_STATE_ACTIVE_CONNECTION_PENDING;
    ep->remote = *to;
    return DAT_SUCCESS;
}

/*
 * `position` is the number of the argument `timeout` in the API call. DAT's error codes name
 * arguments by number, and `size`, `data` and `qos` are the next three.
 */
static DAT_RETURN start_connect(struct ep *ep, const struct location *to, int position,
                                DAT_TIMEOUT timeout, DAT_COUNT size, void *data, DAT_QOS qos)
{
    struct bytes private_data;
    DAT_RETURN status;

    if (timeout == 0)
        return BAD_ARGUMENT(position);
    if (qos & ~(unsigned)KNOWN_QOS)
        return BAD_ARGUMENT(position + 3);
    if ((status = private_data_set(&private_data, size, data, position + 1)) ||
        (status = ep_check_configured(ep)))
        return status;

    status = ep_is_datagram(ep) ? datagram_connect(ep, to, timeout, private_data)
                                : connect_reliable(ep, to, timeout, private_data);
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
    SCOPED_LOCK locked = lock_adapter_of(ep_handle);
    struct ep *ep = object_find(locked, ep_handle, KIND_EP);
    struct location to;

    if (!ep)
        return BAD_HANDLE(EP);
    if (!address)
        return BAD_ARGUMENT(2);
    if (flags & DAT_CONNECT_MULTIPATH_REQUIRED_FLAG)
        return UNSUPPORTED;
    if (flags & ~(unsigned)DAT_CONNECT_MULTIPATH_FLAG)
        return BAD_ARGUMENT(8);
    DAT_RETURN status = location_set(&to, address, qualifier);
    return status ? status : start_connect(ep, &to, 4, timeout, size, data, qos);
}

DAT_RETURN dat_ep_dup_connect(DAT_EP_HANDLE ep_handle, DAT_EP_HANDLE model_handle,
                              DAT_TIMEOUT timeout, DAT_COUNT size, DAT_PVOID data, DAT_QOS qos)
{
    SCOPED_LOCK locked = lock_adapter_of(ep_handle);
    struct ep *ep = object_find(locked, ep_handle, KIND_EP);
    struct ep *model = object_find(locked, model_handle, KIND_EP);

    if (!ep || !model)
        return BAD_HANDLE(EP);
    if (model->state != DAT_EP_STATE_CONNECTED)
        return ep_wrong_state(model);
    if (ep_is_datagram(model))
        return BAD_ARGUMENT(2);
    ep_resolve_remote(model);
    return start_connect(ep, &model->remote, 3, timeout, size, data, qos);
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

/* An abrupt disconnect is graceful too: programs use it and still expect their sends to arrive. */
DAT_RETURN dat_ep_disconnect(DAT_EP_HANDLE ep_handle, DAT_CLOSE_FLAGS flags)
{
    SCOPED_LOCK locked = lock_adapter_of(ep_handle);
    struct ep *ep = object_find(locked, ep_handle, KIND_EP);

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
