/* SPDX-License-Identifier: BSD-3-Clause */
/* Endpoints: listening, and handing connection requests to the program. */
#include "conn.h"
#include "device.h"

#include <stdlib.h>

/*
 * An endpoint is a Weft listener, with a channel of the connection requests that the program has
 * not taken yet. It lives from rpma_ep_listen() to rpma_ep_shutdown(), and holds a reference to its
 * peer. The peer's lock guards the channel.
 */
struct rpma_ep {
    struct rpma_peer *peer;
    weft_queue *queue;
    weft_listener *listener;
    struct channel requests; /* weft_event */
};

static void handle_request(const weft_event *event, void *user)
{
    struct rpma_ep *ep = user;
    weft_event *kept = channel_push(&ep->requests);

    if (kept)
        *kept = *event;
    else
        weft_reject(event->request, NULL, 0);
}

static int open_listener(struct rpma_ep *ep, const char *address)
{
    const weft_queue_options queue_options = {
        .size = sizeof queue_options,
        .handler = handle_request,
        .user = ep,
    };
    weft_listener_info info = { .size = sizeof info };

    int status = weft_queue_open(ep->peer->context, &queue_options, &ep->queue);
    if (status == WEFT_OK)
        status = weft_listen(ep->queue, address, NULL, &ep->listener);
    if (status < 0)
        return FAIL_NATIVE(status);
    weft_listener_query(ep->listener, &info);
    LOG(NOTICE, "Listening on %s", info.address);
    return 0;
}

int rpma_ep_listen(struct rpma_peer *peer, const char *addr, const char *port,
                   struct rpma_ep **ep_ptr)
{
    if (!peer || !addr || !port || !ep_ptr)
        return RPMA_E_INVAL;
    char address[WEFT_ADDRESS_SIZE];
    int error = device_find_address(addr, port, true, address);
    if (error)
        return error;
    struct rpma_ep *ep = calloc(1, sizeof *ep);
    if (!ep)
        return RPMA_E_NOMEM;

    ep->peer = peer;
    channel_init(&ep->requests, peer, RING_OF(weft_event));
    error = open_listener(ep, address);
    if (error) {
        if (ep->queue)
            weft_queue_close(ep->queue);
        free(ep);
        return error;
    }
    peer_ref(peer);
    peer->endpoints++;
    *ep_ptr = ep;
    return 0;
}

int rpma_ep_shutdown(struct rpma_ep **ep_ptr)
{
    if (!ep_ptr)
        return RPMA_E_INVAL;
    struct rpma_ep *ep = *ep_ptr;
    if (!ep)
        return 0;

    struct rpma_peer *peer = ep->peer;
    *ep_ptr = NULL;
    int error = peer_lock(peer);
    if (error)
        return error;
    weft_listener_close(ep->listener);
    weft_queue_close(ep->queue);
    for (const weft_event *event; (event = channel_pop(&ep->requests));)
        weft_reject(event->request, NULL, 0);
    channel_destroy(&ep->requests);
    peer_unlock(peer);

    free(ep);
    peer->endpoints--;
    peer_unref(peer);
    return 0;
}

int rpma_ep_next_conn_req(struct rpma_ep *ep, const struct rpma_conn_cfg *cfg,
                          struct rpma_conn_req **req_ptr)
{
    if (!ep || !req_ptr)
        return RPMA_E_INVAL;
    int error = peer_lock(ep->peer);
    if (error || (error = channel_await(&ep->requests)))
        return error;

    error = request_from_event(ep->peer, channel_pop(&ep->requests), cfg, req_ptr);
    channel_unlock(&ep->requests);
    return error;
}

int rpma_ep_get_fd(const struct rpma_ep *ep, int *fd)
{
    return ep && fd ? channel_get_fd(&ep->requests, fd) : RPMA_E_INVAL;
}
