/* SPDX-License-Identifier: BSD-3-Clause */
/* Service points, and the connection requests that come to them. */
#ifndef DAT_SP_H
#define DAT_SP_H

#include "ep.h"

/*
 * A Weft listener, shared by the service points whose qualifiers map to its TCP port. Opened for
 * the first of them, and freed with the last.
 */
struct port {
    LIST_ENTRY(port) member;
    weft_listener *listener;
    uint16_t number;
    LIST_HEAD(, sp) service_points;
};

/* A public or reserved service point. Like its port, it is guarded by the adapter's lock. */
struct sp {
    struct object base;
    struct port *port;
    LIST_ENTRY(sp) port_member; /* in the port's list */
    DAT_CONN_QUAL qualifier;
    struct evd *evd;
    DAT_PSP_FLAGS flags;
    DAT_EP_HANDLE reserved; /* a handle: once a request has claimed the endpoint, it can be freed */
    bool is_consumed;       /* a reserved service point has had its one request */
};

/* The service point of a qualifier, unless it is consumed; or null. */
struct sp *sp_find(const struct ia *ia, DAT_CONN_QUAL qualifier);

/* The service point of a qualifier at `port`, even a consumed one; or null. `port` may be null. */
struct sp *port_find_sp(const struct port *port, DAT_CONN_QUAL qualifier);

/* ---- cr.c ---- */

/* Handles a WEFT_REQUEST event. Rejects the request if no service point takes it. */
void cr_on_request(struct port *port, const weft_event *event);

#endif
