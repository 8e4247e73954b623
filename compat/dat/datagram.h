/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Datagram (UD) endpoints. Each connect or accept creates a route: a Weft connection that takes its
 * receives from the endpoint's pool. The program refers to a route by an address handle and by the
 * context of its connection event.
 */
#ifndef DAT_DATAGRAM_H
#define DAT_DATAGRAM_H

#include "dto.h"

DAT_RETURN datagram_connect(struct ep *ep, const struct location *to, DAT_TIMEOUT timeout,
                            struct bytes private_data);
DAT_RETURN datagram_accept(struct ep *ep, weft_request *request, const struct location *from,
                           const struct setup_data *setup, struct bytes private_data);
DAT_RETURN datagram_send(DAT_EP_HANDLE ep_handle, const DAT_IB_ADDR_HANDLE *to,
                         const struct dto *dto);

/* The program's two references to a route. */
enum route_hold {
    HOLDS_ADDRESS = 1 << 0,
    HOLDS_CONTEXT = 1 << 1,
};

/* Drops the reference `what`. `token` is the `ah` of an address handle, or the context. */
DAT_RETURN datagram_release(DAT_EP_HANDLE ep_handle, void *token, enum route_hold what);

void datagram_close_routes(struct ep *ep);
void datagram_on_event(struct route *route, const weft_event *event);

#endif
