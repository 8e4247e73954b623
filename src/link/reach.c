/* SPDX-License-Identifier: BSD-3-Clause */
/* Making a link's first connection: resolving the host, and trying its addresses in turn. */
#include "link/handshake.h"
#include "pipe/tcp.h"

int reach_next(struct link *link, int status)
{
    struct handshake *handshake = link->handshake;
    struct pipe_host host = link_host(link);
    while (status < 0 && handshake->endpoints_tried < handshake->endpoints.count) {
        const union endpoint *next = &handshake->endpoints.at[handshake->endpoints_tried++];
        if (link->pipe)
            link->pipe->ops->close(link->pipe);
        link->pipe = NULL;
        endpoint_format(next, link->route->peer);
        status = tcp_dial(&host, next, &link->pipe);
    }
    return status;
}

static void on_resolved(void *user, int status, const struct endpoints *endpoints)
{
    struct link *link = user;
    link->handshake->lookup = NULL;
    link->handshake->endpoints = *endpoints;
    if (status == 0)
        status = reach_next(link, WEFT_E_RESOLVE);
    if (status < 0)
        link_fail(link, status);
}

int handshake_dial(struct link *link, const char *others_failed)
{
    struct handshake *handshake = calloc(1, sizeof *handshake);
    if (!handshake)
        return fail_with(WEFT_E_NO_MEMORY);
    link->handshake = handshake;
    text_copy(handshake->others_failed, sizeof handshake->others_failed, others_failed);
    if (address_resolve_numeric(&link->address, &handshake->endpoints))
        return reach_next(link, WEFT_E_RESOLVE);
    return lookup_start(&link->context->jobs, &link->address, on_resolved, link,
                        &handshake->lookup);
}
