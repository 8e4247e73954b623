/* SPDX-License-Identifier: BSD-3-Clause */
/* Helpers for both kinds of endpoint, connected and datagram. */
#include "ep.h"

/* Servers publish their address before they listen, and DAT clients do not retry. */
#define CONNECT_RETRY_US 2000000

DAT_RETURN ep_wrong_state(const struct ep *ep)
{
    switch (ep->state) {
    case DAT_EP_STATE_UNCONNECTED:
        return BAD_STATE(EP_UNCONNECTED);
    case DAT_EP_STATE_RESERVED:
        return BAD_STATE(EP_RESERVED);
    case DAT_EP_STATE_PASSIVE_CONNECTION_PENDING:
        return BAD_STATE(EP_PASSCONNPENDING);
    case DAT_EP_STATE_ACTIVE_CONNECTION_PENDING:
        return BAD_STATE(EP_ACTCONNPENDING);
    case DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING:
        return BAD_STATE(EP_TENTCONNPENDING);
    case DAT_EP_STATE_COMPLETION_PENDING:
        return BAD_STATE(EP_COMPLPENDING);
    case DAT_EP_STATE_DISCONNECT_PENDING:
        return BAD_STATE(EP_DISCPENDING);
    case DAT_EP_STATE_DISCONNECTED:
        return BAD_STATE(EP_DISCONNECTED);
    default:
        return BAD_STATE(EP_CONNECTED);
    }
}

DAT_RETURN ep_check_configured(const struct ep *ep)
{
    if (!ep->pz)
        return BAD_STATE(EP_PZ);
    return ep->connect_evd ? DAT_SUCCESS : BAD_STATE(EP_EVD_CONNECT);
}

DAT_RETURN ep_open_conn(const struct ep *ep, struct object *owner, weft_conn **conn)
{
    /* A datagram endpoint limits its own sends, which may use another endpoint's routes. */
    DAT_COUNT depth = ep_is_datagram(ep) ? MAX_DTOS : ep->attr.max_request_dtos;
    weft_conn_options options = {
        .size = sizeof(options),
        .user = owner,
        .pool = ep->srq ? ep->srq->pool : ep->pool,
        .depth = depth ? (uint32_t)depth : 1,
        .domain = ep->pz ? object_number(&ep->pz->base) : 0,
    };

    return status_of(weft_conn_open(ep->base.ia->queue, &options, conn));
}

DAT_RETURN native_connect(struct ia *ia, weft_conn *conn, const struct location *to,
                          const struct setup_data *setup, DAT_TIMEOUT timeout)
{
    struct wire_buffer scratch;
    struct bytes packed = setup_data_pack(setup, &scratch);
    weft_connect_options options = {
        .size = sizeof(options),
        .data = packed.data,
        .length = packed.length,
        .timeout_us = timeout == DAT_TIMEOUT_INFINITE ? WEFT_FOREVER : (int64_t)timeout,
        /* Retry for at most half the timeout, so that a missing listener is not a timeout. */
        .retry_us = timeout / 2 < CONNECT_RETRY_US ? timeout / 2 : CONNECT_RETRY_US,
    };

    return status_of(weft_connect(conn, location_format(&ia->last_formatted, to), &options));
}

DAT_EVENT *ep_report_connection(struct ep *ep, unsigned number, struct bytes private_data)
{
    DAT_EVENT *event = evd_append(ep->connect_evd, number);

    ep->connect_evd->counters[DCNT_EVD_CONN_CALLBACK]++;
    event->event_data.connect_event_data =
        (DAT_CONNECTION_EVENT_DATA){ ep->base.handle, (DAT_COUNT)private_data.length,
                                     private_data.data };
    return event;
}

void ep_resolve_remote(struct ep *ep)
{
    weft_conn_info info = { sizeof(info) };

    if (ep->remote.address.any.sa_family == AF_UNSPEC && ep->conn &&
        weft_conn_query(ep->conn, &info) == WEFT_OK && info.peer[0])
        ep->remote = *location_parse(&ep->base.ia->last_parsed, info.peer);
}
