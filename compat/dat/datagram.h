/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Datagram endpoints. Each connect or accept makes a route: a connection of Weft that takes its
 * receives from the endpoint's pool. The program knows it as an address handle and a context.
 */
#ifndef DAT_DATAGRAM_H
#define DAT_DATAGRAM_H

#include "dto.h"

DAT_RETURN datagram_dial(struct ep *ep, const struct place *to, DAT_TIMEOUT timeout,
                         struct bytes private_data);
DAT_RETURN datagram_accept(struct ep *ep, weft_request *request, const struct place *from,
                           const struct greeting *greeting, struct bytes private_data);
DAT_RETURN datagram_send(DAT_EP_HANDLE ep_handle, const DAT_IB_ADDR_HANDLE *to,
                         const struct dto *dto);

/* What the program may hold of a route. */
enum route_hold {
    HOLDS_ADDRESS = 1 << 0,
    HOLDS_CONTEXT = 1 << 1,
};

/* Gives back one of the two. `token` is the `ah` of an address handle, or the context. */
DAT_RETURN datagram_release(DAT_EP_HANDLE ep_handle, void *token, enum route_hold what);

void datagram_close_routes(struct ep *ep);
void datagram_on_event(struct route *route, const weft_event *event);

#endif
