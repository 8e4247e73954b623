/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Handing an accept over to a link, when verbs cannot carry the connection.
 *
 * The peer is refused over verbs, and so connects again over a link. The program has already
 * accepted, so the second connection request raises no event and goes straight to the accepted
 * connection. The two requests are matched by their addresses and private data, which is all that
 * the program itself could have used to tell peers apart.
 */
#include <string.h>

#include "base/copy.h"
#include "base/error.h"
#include "base/text.h"
#include "verbs/cm.h"

#define HANDOVER_TIMEOUT (5 * SECOND)

struct handover {
    struct list member;
    struct adapter *adapter;
    struct qp *qp;         /* the connection's channel; null once the connection has ended */
    weft_request *request; /* the second request, over a link; null until it arrives */
    int status;            /* why verbs failed */
    unsigned port;         /* the listener's port */
    struct timer timer;
    uint8_t connect_data[CM_CONNECT_DATA];
    size_t length; /* of `accept_data` */
    uint8_t accept_data[];
};

static void handover_destroy(struct handover *handover)
{
    if (handover->qp)
        handover->qp->handover = NULL;
    timer_stop(&handover->timer);
    list_remove(&handover->member);
    listener_prune_placeholders(handover->adapter->context);
    free(handover);
}

/*
 * No second request came in time, or it was withdrawn. The connection is established before it is
 * ended, because an accepted connection must give WEFT_CONNECTED before WEFT_CLOSED.
 */
static void handover_expire(struct handover *handover)
{
    struct qp *qp = handover->qp;
    struct conn *conn = qp ? qp->conn : NULL;
    int status = handover->status;
    handover_destroy(handover);
    if (!conn)
        return;
    conn_establish(conn, NULL, 0);
    if (conn_is_live(conn))
        conn_end(conn, status, conn->route->failure);
}

static void on_handover_timer(struct timer *timer)
{
    struct handover *handover = CONTAINER_OF(timer, struct handover, timer);
    struct request *request =
        handle_object(handover->request, HANDLE_REQUEST, handover->adapter->context->lock);
    if (!request) {
        handover_expire(handover);
        return;
    }
    request_accept_deferred(request, handover->qp ? handover->qp->conn : NULL,
                            handover->accept_data, handover->length);
    handover_destroy(handover);
}

int handover_begin(struct adapter *adapter, struct request *request, struct conn *conn, int status,
                   const void *data, size_t length)
{
    struct qp *qp = NULL;
    text_format(request->route->failure, sizeof request->route->failure,
                "%s; and the peer did not call again over a link", weft_last_error());
    log_line(&adapter->context->settings.log, LOG_INFO, "%s is sent on to a link: %s",
             request->route->peer, weft_last_error());
    struct handover *handover = malloc(sizeof *handover + length);
    if (!handover || qp_create(adapter, conn, &qp) < 0 || !qp) {
        free(handover);
        return fail_with(WEFT_E_NO_MEMORY);
    }
    *handover =
        (struct handover){ .adapter = adapter, .qp = qp, .status = status, .length = length };
    handover->port = (unsigned)strtoul(strrchr(request->route->local, ':') + 1, NULL, 10);
    memcpy(handover->connect_data, request->data,
           min_size(request->length, sizeof handover->connect_data));
    copy_bytes(handover->accept_data, data, length);
    qp->handover = handover;
    list_append(&adapter->handovers, &handover->member);
    loop_start_timer(&adapter->context->loop, &handover->timer, HANDOVER_TIMEOUT,
                     on_handover_timer);
    listener_open_placeholder(adapter->context, request->route->local);
    return ACCEPT_DEFERRED;
}

static bool is_same_host(const char *address, const char *other)
{
    const char *port = strrchr(address, ':');
    return port && strncmp(address, other, (size_t)(port - address) + 1) == 0;
}

static bool handover_matches(const struct handover *handover, const struct request *request)
{
    uint8_t padded[CM_CONNECT_DATA] = { 0 };
    if (handover->request || request->transport == handover->adapter->transport.ops ||
        request->length > sizeof padded)
        return false;
    const struct route *route = handover->qp->conn->route;
    memcpy(padded, request->data, request->length);
    return memcmp(padded, handover->connect_data, sizeof padded) == 0 &&
           strcmp(route->local, request->route->local) == 0 &&
           is_same_host(route->peer, request->route->peer);
}

bool handover_take_request(struct transport *transport, struct request *request)
{
    struct adapter *adapter = adapter_of(transport);
    LIST_FOR_EACH (node, &adapter->handovers) {
        struct handover *handover = CONTAINER_OF(node, struct handover, member);
        if (handover_matches(handover, request)) {
            handover->request = request->handle;
            /* Accept from a timer, since the link is in the middle of processing its input. */
            loop_start_timer(&adapter->context->loop, &handover->timer, 0, on_handover_timer);
            return true;
        }
    }
    return false;
}

bool handover_is_under_way(struct transport *transport, unsigned port)
{
    LIST_FOR_EACH (node, &adapter_of(transport)->handovers)
        if (CONTAINER_OF(node, struct handover, member)->port == port)
            return true;
    return false;
}

void handover_detach(struct handover *handover)
{
    handover->qp = NULL;
    if (!handover->request) /* otherwise the timer must still refuse the request */
        handover_destroy(handover);
}

void handover_destroy_all(struct adapter *adapter)
{
    LIST_FOR_EACH (node, &adapter->handovers)
        handover_destroy(CONTAINER_OF(node, struct handover, member));
}
