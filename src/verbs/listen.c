/* SPDX-License-Identifier: BSD-3-Clause */
/* The listening side: binding ports, and accepting or rejecting connection requests. */
#include <errno.h>
#include <string.h>

#include "base/error.h"
#include "verbs/cm.h"

/* ---- Requests ---- */

static void reject_and_destroy_id(struct rdma_cm_id *id, int status, const void *data,
                                  size_t length)
{
    struct cm_control control = cm_control(status);
    if (status == WEFT_E_REJECTED)
        rdma_reject(id, data, (uint8_t)length);
    else
        rdma_reject(id, &control, sizeof control);
    rdma_destroy_id(id);
}

static void free_cm_request(struct cm_request *pending)
{
    list_remove(&pending->member);
    free(pending);
}

/* Before the accept, any event on a request's id means that the peer has given up. */
static void on_request_event(struct cm_owner *owner, const struct cm_event *event)
{
    struct cm_request *pending = CONTAINER_OF(owner, struct cm_request, owner);
    request_withdraw(pending->request, WEFT_E_ABORTED);
    rdma_destroy_id(event->id);
    free_cm_request(pending);
}

static int add_cm_request(struct cm_port *port, const struct cm_event *event)
{
    struct cm_request *pending = malloc(sizeof *pending);
    struct route *route = calloc(1, sizeof *route);
    int status = WEFT_E_NO_MEMORY;
    if (pending && route) {
        *pending = (struct cm_request){ .owner = { on_request_event },
                                        .adapter = port->adapter,
                                        .id = event->id,
                                        .peer = event->peer };
        cm_describe_route(port->adapter, event->id, false, route);
        status = request_arrive(port->listener, port->adapter->transport.ops, pending, route,
                                event->data, event->peer.private_data_len, &pending->request);
    }
    if (status < 0) {
        free(pending);
        free(route);
        return status;
    }
    event->id->context = &pending->owner;
    list_append(&port->adapter->requests, &pending->member);
    return 0;
}

/* Returns null if verbs can take the request. A peer that is refused falls back to a link. */
static const char *why_refused(const struct adapter *adapter, const struct rdma_cm_id *id)
{
    if (adapter->unusable)
        return adapter->unusable;
    if (!cm_uses_device(adapter, id))
        return "it came over another RDMA device than this context's";
    return adapter->context->regions.links_only ? LINKS_ONLY_REASON : NULL;
}

static void on_port_event(struct cm_owner *owner, const struct cm_event *event)
{
    struct cm_port *port = CONTAINER_OF(owner, struct cm_port, owner);
    int status = WEFT_OK;
    if (event->type == RDMA_CM_EVENT_DEVICE_REMOVAL)
        adapter_fail(port->adapter);
    if (event->type != RDMA_CM_EVENT_CONNECT_REQUEST)
        return;
    const char *refusal = why_refused(port->adapter, event->id);
    if (refusal) {
        log_line(&port->adapter->context->settings.log, LOG_INFO,
                 "a caller is sent on to a link: %s", refusal);
        reject_and_destroy_id(event->id, WEFT_E_REFUSED, NULL, 0);
    } else if (cm_read_control(event, &status)) {
        reject_and_destroy_id(event->id, WEFT_OK, NULL, 0); /* the request is a probe */
    } else if ((status = add_cm_request(port, event)) < 0) {
        reject_and_destroy_id(event->id, status, NULL, 0);
    }
}

static int check_private_data(size_t length, size_t limit, const char *answer)
{
    if (length > limit)
        return FAIL(WEFT_E_UNSUPPORTED,
                    "over verbs, %s carries only %zu bytes of private data, not %zu", answer, limit,
                    length);
    return 0;
}

int listen_reject(struct request *request, int status, const void *data, size_t length)
{
    struct cm_request *pending = request->origin;
    if (check_private_data(length, CM_REJECT_DATA, "a reject") < 0)
        return WEFT_E_UNSUPPORTED;
    cm_ensure_channel(pending->adapter);
    reject_and_destroy_id(pending->id, status, data, length);
    free_cm_request(pending);
    return 0;
}

static int build_and_accept(struct qp *qp, const struct cm_request *pending, const void *data,
                            size_t length)
{
    int status = qp_build(qp);
    if (status < 0)
        return status;
    struct rdma_conn_param agreed = cm_parameters(qp, &pending->peer);
    agreed.private_data = data;
    agreed.private_data_len = (uint8_t)length;
    status = qp_start(qp, agreed.responder_resources, agreed.initiator_depth);
    if (status < 0)
        return status;
    return rdma_accept(qp->cm, &agreed) < 0 ? WEFT_E_ABORTED : 0;
}

static int accept_on_adapter(struct request *request, struct conn *conn, const void *data,
                             size_t length)
{
    struct cm_request *pending = request->origin;
    struct qp *qp = NULL;
    int status = conn->context->regions.links_only
                     ? FAIL(WEFT_E_UNSUPPORTED, LINKS_ONLY_REASON)
                     : check_private_data(length, CM_ACCEPT_DATA, "an accept");
    if (status == 0)
        status = qp_create(pending->adapter, conn, &qp);
    if (!qp)
        return status;
    qp->cm = pending->id;
    status = build_and_accept(qp, pending, data, length);
    if (status == WEFT_E_ABORTED) {
        qp_abandon(qp); /* the accept succeeds, then the connection aborts */
    } else if (status < 0) {
        qp->cm = NULL; /* keep the id, so that the request can still be answered */
        qp_detach(conn, status);
        conn_set_channel(conn, NULL);
        conn_set_takes_receives(conn, false);
        return status;
    }
    qp->owner.on_event = cm_on_qp_event;
    qp->cm->context = &qp->owner;
    free_cm_request(pending);
    log_line(&conn->context->settings.log, LOG_INFO, "connection from %s over verbs: %s",
             request->route->peer, request->route->why);
    return 0;
}

int listen_accept(struct request *request, struct conn *conn, const void *data, size_t length)
{
    struct cm_request *pending = request->origin;
    struct adapter *adapter = pending->adapter;
    cm_ensure_channel(adapter);
    int status = accept_on_adapter(request, conn, data, length);
    if (status == 0 || !adapter_has_links(adapter))
        return status;
    status = handover_begin(adapter, request, conn, status, data, length);
    if (status == ACCEPT_DEFERRED)
        listen_reject(request, WEFT_E_REFUSED, NULL, 0);
    return status;
}

/* ---- Listeners ---- */

static int cm_listen_error(const union endpoint *endpoint, bool shared)
{
    char text[WEFT_ADDRESS_SIZE];
    int error = errno;
    endpoint_format(endpoint, text);
    if (error == EADDRINUSE)
        return FAIL(WEFT_E_IN_USE, "cannot listen at %s over verbs: %s", text,
                    shared ? "the port is in use, and an RDMA adapter cannot share one; allow tcp "
                             "too, or choose another"
                           : weft_strerror(WEFT_E_IN_USE));
    if (error == EADDRNOTAVAIL || error == ENODEV || error == EAFNOSUPPORT || error == ENOENT)
        return FAIL(
            WEFT_E_ADDRESS,
            "cannot listen at %s over verbs: the RDMA device does not have that address; use "
            "its own or :port, or change WEFT_DEVICE",
            text);
    return device_error(error, "listen");
}

/* A wildcard address binds to no device. Any other must belong to the context's device. */
static bool bind_port(struct cm_port *port, union endpoint *endpoint)
{
    if (rdma_bind_addr(port->id, &endpoint->any) < 0)
        return false;
    errno = ENODEV;
    return !port->id->verbs || cm_uses_device(port->adapter, port->id);
}

static int cm_listen_at(struct cm_port *port, union endpoint endpoint)
{
    int both_families = 0;
    if (rdma_create_id(port->adapter->cm, &port->id, &port->owner, RDMA_PS_TCP) < 0)
        return device_error(errno, "listen");
    rdma_set_option(port->id, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &both_families,
                    sizeof both_families);
    /* Like SO_REUSEADDR: connections that an earlier listener accepted do not block the port. */
    int reuse = 1;
    rdma_set_option(port->id, RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, &reuse, sizeof reuse);
    if (!bind_port(port, &endpoint) || rdma_listen(port->id, 0) < 0) {
        int status = cm_listen_error(&endpoint, port->listener->shared);
        rdma_destroy_id(port->id);
        return status;
    }
    memcpy(&port->listener->bound, rdma_get_local_addr(port->id), sizeof endpoint);
    return 0;
}

int listen_start(struct transport *transport, struct listener *listener,
                 const struct endpoints *endpoints, void **opened)
{
    struct adapter *adapter = adapter_of(transport);
    cm_ensure_channel(adapter);
    if (adapter->unusable)
        return adapter_check_usable(adapter);
    struct cm_port *port = malloc(sizeof *port);
    if (!port)
        return fail_with(WEFT_E_NO_MEMORY);
    *port =
        (struct cm_port){ .owner = { on_port_event }, .adapter = adapter, .listener = listener };
    int status = WEFT_E_ADDRESS;
    for (size_t i = 0; i < endpoints->count && status == WEFT_E_ADDRESS; i++)
        status = cm_listen_at(port, endpoints->at[i]);
    if (status < 0) {
        free(port);
        return status;
    }
    list_append(&adapter->ports, &port->member);
    *opened = port;
    return 0;
}

void listen_stop(void *opened)
{
    struct cm_port *port = opened;
    cm_ensure_channel(port->adapter);
    if (port->id)
        rdma_destroy_id(port->id);
    list_remove(&port->member);
    free(port);
}
