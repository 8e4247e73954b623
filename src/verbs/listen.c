/* SPDX-License-Identifier: BSD-3-Clause */
/* Listening, and answering requests. */
#include <errno.h>
#include <string.h>

#include "base/error.h"
#include "verbs/cm.h"

/* The verbs transport's part of a listener. */
struct port {
    struct cm_owner owner;
    struct adapter *adapter;
    struct listener *listener;
    struct rdma_cm_id *id; /* null once it has had to close */
    struct list member;
};

/* Its part of a request. */
struct caller {
    struct cm_owner owner;
    struct adapter *adapter;
    struct request *request;
    struct rdma_cm_id *id;
    struct rdma_conn_param peer;
    struct list member;
};

/* ---- Requests ---- */

static void turn_away(struct rdma_cm_id *id, int status, const void *data, size_t length)
{
    struct cm_notice notice = cm_notice(status);
    if (status == WEFT_E_REJECTED)
        rdma_reject(id, data, (uint8_t)length);
    else
        rdma_reject(id, &notice, sizeof notice);
    rdma_destroy_id(id);
}

static void free_caller(struct caller *caller)
{
    list_remove(&caller->member);
    free(caller);
}

/* Before an accept, any event means that the peer has given up. */
static void on_caller_event(struct cm_owner *owner, const struct cm_event *event)
{
    struct caller *caller = CONTAINER_OF(owner, struct caller, owner);
    request_withdraw(caller->request, WEFT_E_ABORTED);
    rdma_destroy_id(event->id);
    free_caller(caller);
}

static int add_caller(struct port *port, const struct cm_event *event)
{
    struct caller *caller = malloc(sizeof *caller);
    struct route *route = calloc(1, sizeof *route);
    int status = WEFT_E_NO_MEMORY;
    if (caller && route) {
        *caller = (struct caller){ .owner = { on_caller_event },
                                   .adapter = port->adapter,
                                   .id = event->id,
                                   .peer = event->peer };
        cm_describe_route(port->adapter, event->id, false, route);
        status = request_arrive(port->listener, &verbs_transport, caller, route, event->data,
                                event->peer.private_data_len, &caller->request);
    }
    if (status < 0) {
        free(caller);
        free(route);
        return status;
    }
    event->id->context = &caller->owner;
    list_append(&port->adapter->callers, &caller->member);
    return 0;
}

/* Null if verbs can take the caller. One that is refused goes on to a link. */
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
    struct port *port = CONTAINER_OF(owner, struct port, owner);
    int status = WEFT_OK;
    if (event->type == RDMA_CM_EVENT_DEVICE_REMOVAL)
        adapter_fail(port->adapter);
    if (event->type != RDMA_CM_EVENT_CONNECT_REQUEST)
        return;
    const char *refusal = why_refused(port->adapter, event->id);
    if (refusal) {
        log_line(&port->adapter->context->settings.log, LOG_INFO,
                 "a caller is sent on to a link: %s", refusal);
        turn_away(event->id, WEFT_E_REFUSED, NULL, 0);
    } else if (cm_read_notice(event, &status)) {
        turn_away(event->id, WEFT_OK, NULL, 0); /* a probe */
    } else if ((status = add_caller(port, event)) < 0) {
        turn_away(event->id, status, NULL, 0);
    }
}

static int check_length(size_t length, size_t limit, const char *answer)
{
    if (length > limit)
        return FAIL(WEFT_E_UNSUPPORTED,
                    "over verbs, %s carries only %zu bytes of private data, not %zu", answer, limit,
                    length);
    return 0;
}

int listen_reject(struct request *request, int status, const void *data, size_t length)
{
    struct caller *caller = request->origin;
    if (check_length(length, CM_REJECT_DATA, "a reject") < 0)
        return WEFT_E_UNSUPPORTED;
    cm_claim_channel(caller->adapter);
    turn_away(caller->id, status, data, length);
    free_caller(caller);
    return 0;
}

static int confirm(struct qp *qp, const struct caller *caller, const void *data, size_t length)
{
    int status = qp_build(qp);
    if (status < 0)
        return status;
    struct rdma_conn_param agreed = cm_parameters(qp, &caller->peer);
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
    struct caller *caller = request->origin;
    struct qp *qp = NULL;
    int status = conn->context->regions.links_only
                     ? FAIL(WEFT_E_UNSUPPORTED, LINKS_ONLY_REASON)
                     : check_length(length, CM_ACCEPT_DATA, "an accept");
    if (status == 0)
        status = qp_create(caller->adapter, conn, &qp);
    if (!qp)
        return status;
    qp->cm = caller->id;
    status = confirm(qp, caller, data, length);
    if (status == WEFT_E_ABORTED) {
        qp_abandon(qp); /* as if the news had come before the accept */
    } else if (status < 0) {
        qp->cm = NULL; /* the request can still be answered */
        qp_detach(conn, status);
        conn_set_channel(conn, NULL);
        conn_set_takes_receives(conn, false);
        return status;
    }
    qp->owner.on_event = cm_on_pair_event;
    qp->cm->context = &qp->owner;
    free_caller(caller);
    log_line(&conn->context->settings.log, LOG_INFO, "connection from %s over verbs: %s",
             request->route->peer, request->route->why);
    return 0;
}

int listen_accept(struct request *request, struct conn *conn, const void *data, size_t length)
{
    struct caller *caller = request->origin;
    struct adapter *adapter = caller->adapter;
    cm_claim_channel(adapter);
    int status = accept_on_adapter(request, conn, data, length);
    if (status == 0 || !adapter_has_links(adapter))
        return status;
    status = handover_begin(adapter, request, conn, status, data, length);
    if (status == ACCEPT_DEFERRED)
        listen_reject(request, WEFT_E_REFUSED, NULL, 0);
    return status;
}

/* ---- Listeners ---- */

static int listen_error(const union endpoint *endpoint, bool shared)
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

/* A wildcard binds to no device; any other address must be one of this context's. */
static bool bind_to(struct port *port, union endpoint *endpoint)
{
    if (rdma_bind_addr(port->id, &endpoint->any) < 0)
        return false;
    errno = ENODEV;
    return !port->id->verbs || cm_uses_device(port->adapter, port->id);
}

static int listen_at(struct port *port, union endpoint endpoint)
{
    int both_families = 0;
    if (rdma_create_id(port->adapter->cm, &port->id, &port->owner, RDMA_PS_TCP) < 0)
        return device_error(errno, "listen");
    rdma_set_option(port->id, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &both_families,
                    sizeof both_families);
    /* As for a socket: connections that an earlier listener accepted do not keep its port. */
    int reuse = 1;
    rdma_set_option(port->id, RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, &reuse, sizeof reuse);
    if (!bind_to(port, &endpoint) || rdma_listen(port->id, 0) < 0) {
        int status = listen_error(&endpoint, port->listener->shared);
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
    cm_claim_channel(adapter);
    if (adapter->unusable)
        return adapter_check_usable(adapter);
    struct port *port = malloc(sizeof *port);
    if (!port)
        return fail_with(WEFT_E_NO_MEMORY);
    *port = (struct port){ .owner = { on_port_event }, .adapter = adapter, .listener = listener };
    int status = WEFT_E_ADDRESS;
    for (size_t i = 0; i < endpoints->count && status == WEFT_E_ADDRESS; i++)
        status = listen_at(port, endpoints->at[i]);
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
    struct port *port = opened;
    cm_claim_channel(port->adapter);
    if (port->id)
        rdma_destroy_id(port->id);
    list_remove(&port->member);
    free(port);
}

bool listen_leave_channel(struct adapter *adapter, struct rdma_event_channel *channel)
{
    bool moved_all = true;
    for (struct list *node = NULL; (node = list_pop(&adapter->ports));) {
        struct port *port = CONTAINER_OF(node, struct port, member);
        cm_close_foreign_listener(port->id);
        port->id = NULL;
    }
    LIST_FOR_EACH (node, &adapter->callers)
        moved_all &= rdma_migrate_id(CONTAINER_OF(node, struct caller, member)->id, channel) == 0;
    return moved_all;
}
