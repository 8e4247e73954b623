/* SPDX-License-Identifier: BSD-3-Clause */
/* Endpoints, their connections, and shared receive queues. */
#ifndef DAT_EP_H
#define DAT_EP_H

#include "evd.h"
#include "region.h"

/* A Weft receive pool. It cannot be freed while an endpoint uses it. */
struct srq {
    struct object base;
    struct pz *pz;
    weft_pool *pool;
    DAT_SRQ_ATTR attr;
    DAT_COUNT receives; /* posted and not yet completed */
};

/*
 * An endpoint is created by the program, or by a service point for a connection request. It holds a
 * reference to its zone, dispatchers and SRQ. The adapter's lock guards it.
 *
 * A connected (RC) endpoint opens its Weft connection on creation, so that receives can be posted
 * before it connects. It goes from UNCONNECTED through a pending state to CONNECTED, and ends in
 * DISCONNECTED; dat_ep_reset() then opens a new Weft connection. A datagram (UD) endpoint has a
 * route for each peer instead, and stays CONNECTED from the first route on.
 */
struct ep {
    struct object base;
    DAT_EP_STATE state;
    DAT_EVENT_NUMBER final_event; /* the closing event, delayed until receives are flushed; or 0 */
    weft_conn *conn;              /* null for a datagram endpoint */
    struct pz *pz;                /* the zone, the dispatchers and the SRQ may each be null */
    struct evd *recv_evd;
    struct evd *request_evd;
    struct evd *connect_evd;
    struct srq *srq;
    DAT_COUNT receives; /* posted and not yet completed */
    uint64_t requests;  /* all ever posted on `conn`; for a datagram endpoint, those in flight */
    DAT_EP_ATTR attr;
    struct location remote; /* on the accepting side, set by ep_resolve_remote() */
    DAT_CONN_QUAL local_qualifier;
    struct bytes rejection; /* the private data for `final_event` */
    struct ring binds;      /* of struct pending_bind */
    struct ring late_posts; /* of weft_event: flushes of posts made while closing */

    weft_pool *pool; /* the receives of a datagram endpoint that has no SRQ */
    LIST_HEAD(, route) routes;

    DAT_UINT64 counters[DCNT_EP_ALL_COUNTERS];
};

static inline bool ep_is_datagram(const struct ep *ep)
{
    return ep->attr.service_type != DAT_SERVICE_TYPE_RC;
}

/* ---- ep_common.c ---- */

/* The error for a call that the endpoint's state does not allow. */
DAT_RETURN ep_wrong_state(const struct ep *ep);

/* Checks that the endpoint has a zone and a connection dispatcher. */
DAT_RETURN ep_check_configured(const struct ep *ep);

/* Opens a Weft connection with the endpoint's limits, zone and pool. Its events go to `owner`. */
DAT_RETURN ep_open_conn(const struct ep *ep, struct object *owner, weft_conn **conn);

/* Starts to connect an open Weft connection to `to`. */
DAT_RETURN native_connect(struct ia *ia, weft_conn *conn, const struct location *to,
                          const struct setup_data *setup, DAT_TIMEOUT timeout);

/* Queues an event on the connection dispatcher, and returns it as evd_append() does. */
DAT_EVENT *ep_report_connection(struct ep *ep, unsigned number, struct bytes private_data);

/* Fills in `ep->remote`, which the accepting side looks up only on demand. */
void ep_resolve_remote(struct ep *ep);

/* ---- connection.c ---- */

DAT_RETURN connection_accept(struct ep *ep, weft_request *request, DAT_CONN_QUAL qualifier,
                             struct bytes private_data);

/* Handles every Weft event of a connected endpoint, completions included. */
void connection_on_event(struct ep *ep, const weft_event *event);

/* ---- ep.c ---- */

/* Creates an endpoint for a connection request, with no zone or dispatcher. Null on failure. */
struct ep *ep_new_tentative(struct ia *ia, bool datagram);
void ep_free(struct ep *ep);

#endif
