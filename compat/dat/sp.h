/* SPDX-License-Identifier: BSD-3-Clause */
/* Service points, and the connection requests that come to them. */
#ifndef DAT_SP_H
#define DAT_SP_H

#include "ep.h"

/* A public or a reserved service point. */
struct sp {
    struct object base;
    struct port *port;
    LIST_ENTRY(sp) neighbours; /* at the same port */
    DAT_CONN_QUAL qualifier;
    struct evd *evd;
    DAT_PSP_FLAGS flags;
    DAT_EP_HANDLE reserved; /* a handle, since the endpoint may go once its request has come */
    bool is_spent;          /* a reserved one takes a single request */
};

/* The service point of a qualifier, if it takes requests. */
struct sp *sp_find(const struct ia *ia, DAT_CONN_QUAL qualifier);

void sp_on_request(struct port *port, const weft_event *event);

/* ---- cr.c ---- */

/* Announces a request at a service point; false if memory is short. */
bool cr_arrive(struct sp *sp, weft_request *request, const struct greeting *greeting);

#endif
