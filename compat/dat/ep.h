/* SPDX-License-Identifier: BSD-3-Clause */
/* Endpoints, their connections, and shared receive queues. */
#ifndef DAT_EP_H
#define DAT_EP_H

#include "evd.h"
#include "region.h"

struct srq {
    struct object base;
    struct pz *pz;
    weft_pool *pool;
    DAT_SRQ_ATTR attr;
    DAT_COUNT receives; /* posted and not yet completed */
};

struct ep {
    struct object base;
    DAT_EP_STATE state;
    DAT_EVENT_NUMBER ending; /* the connection's last event, while it waits for the flushes */
    weft_conn *conn;         /* of a connected endpoint, from its creation on */
    struct pz *pz;           /* any of these five may be null */
    struct evd *recv_evd;
    struct evd *request_evd;
    struct evd *connect_evd;
    struct srq *srq;
    DAT_COUNT receives; /* posted and not yet completed */
    uint64_t requests;  /* ever posted on `conn`; of a datagram endpoint, the unfinished ones */
    DAT_EP_ATTR attr;
    struct place remote; /* on the side that accepted, unset until it is asked for */
    DAT_CONN_QUAL local_qualifier;
    struct bytes rejection; /* the private data for `ending` */
    struct ring binds;      /* of struct pending_bind */
    struct ring late_posts; /* of weft_event: what was posted while the connection closed */

    weft_pool *pool; /* the receives of a datagram endpoint that has no SRQ */
    LIST_HEAD(, route) routes;

    DAT_UINT64 counters[DCNT_EP_ALL_COUNTERS];
};

static inline bool ep_is_datagram(const struct ep *ep)
{
    return ep->attr.service_type != DAT_SERVICE_TYPE_RC;
}

/* An endpoint with no zone and no dispatchers, for a request; null if memory is short. */
struct ep *ep_new_tentative(struct ia *ia, bool datagram);
void ep_free(struct ep *ep);

/* Opens a connection of Weft with the endpoint's limits, zone and receives. */
DAT_RETURN ep_open_conn(const struct ep *ep, struct object *owner, weft_conn **conn);

/* The error for a call that the endpoint's state does not allow. */
DAT_RETURN ep_wrong_state(const struct ep *ep);

/* Fills in `ep->remote` if the endpoint accepted its connection. */
void ep_learn_remote(struct ep *ep);

/* ---- connection.c ---- */

/* Checks that an endpoint has what a connection needs. */
DAT_RETURN connection_check_configured(const struct ep *ep);

/* Dials `to` on a new connection of Weft. */
DAT_RETURN connection_dial(struct ia *ia, weft_conn *conn, const struct place *to,
                           const struct greeting *greeting, DAT_TIMEOUT timeout);

DAT_RETURN connection_accept(struct ep *ep, weft_request *request, DAT_CONN_QUAL qualifier,
                             struct bytes private_data);

/* Queues a connection event; see evd_append(). */
DAT_EVENT *connection_report(struct ep *ep, unsigned number, struct bytes private_data);

void connection_on_event(struct ep *ep, const weft_event *event);

#endif
