/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The connecting side: resolves the name, the address and the route, then sends the connection
 * request. After a failure at any step, the core tries the next transport.
 */
#include <errno.h>
#include <string.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/text.h"
#include "core/attempt.h"
#include "verbs/cm.h"

enum {
    RESOLVE_TIMEOUT_MS = 2000,
    /* Reject reasons of the InfiniBand connection manager. */
    REJECTED_BY_PROGRAM = 28,
    NO_SUCH_SERVICE = 8,
};

static void fail_verbs_connect(struct qp *qp, int status)
{
    qp_note_failure(qp, status);
    attempt_failed(qp->conn, status, qp->reason);
}

/* Tests by binding a socket, which works only for a local address. */
static bool is_own_address(union endpoint endpoint)
{
    if (endpoint.any.sa_family == AF_INET)
        endpoint.v4.sin_port = 0;
    else
        endpoint.v6.sin6_port = 0;
    int fd = FD_OPEN(socket(endpoint.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    bool own = fd >= 0 && bind(fd, &endpoint.any,
                               endpoint.any.sa_family == AF_INET ? sizeof endpoint.v4
                                                                 : sizeof endpoint.v6) == 0;
    fd_close(&fd);
    return own;
}

static int fail_no_route(const struct qp *qp)
{
    return FAIL(WEFT_E_UNREACHABLE, "the route to %s does not run over the RDMA device %s",
                qp->conn->route->peer, ibv_get_device_name(qp->adapter->device->device));
}

/*
 * Replaces `qp->cm` with a new id. The traffic class is set only on this side, since the listener
 * takes it from the connection request.
 */
static int create_connect_id(struct qp *qp)
{
    int setting = qp->adapter->context->settings.traffic_class;
    uint8_t traffic_class = (uint8_t)setting;
    if (qp->cm)
        rdma_destroy_id(qp->cm);
    qp->cm = NULL;
    if (rdma_create_id(qp->adapter->cm, &qp->cm, &qp->owner, RDMA_PS_TCP) < 0)
        return device_error(errno, "start to connect");
    if (setting >= 0 && rdma_set_option(qp->cm, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &traffic_class,
                                        sizeof traffic_class) < 0)
        return device_error(errno, "apply WEFT_RDMA_TRAFFIC_CLASS");
    return 0;
}

static int resolve_next_address(struct qp *qp)
{
    cm_ensure_channel(qp->adapter);
    if (qp->adapter->unusable)
        return adapter_check_usable(qp->adapter);
    while (qp->endpoints_tried < qp->endpoints.count) {
        union endpoint *next = &qp->endpoints.at[qp->endpoints_tried++];
        endpoint_format(next, qp->conn->route->peer);
        if (qp->conn->attempt->shm_preferred && is_own_address(*next))
            return FAIL(WEFT_E_AGAIN, "verbs yields to shm within a host");
        int status = create_connect_id(qp);
        if (status < 0)
            return status;
        if (rdma_resolve_addr(qp->cm, NULL, &next->any, RESOLVE_TIMEOUT_MS) == 0)
            return 0;
    }
    return fail_no_route(qp);
}

static void on_name_resolved(void *user, int status, const struct endpoints *endpoints)
{
    struct qp *qp = user;
    qp->lookup = NULL;
    qp->endpoints = *endpoints;
    if (status == 0)
        status = resolve_next_address(qp);
    if (status < 0)
        fail_verbs_connect(qp, status);
}

static int send_connect_request(struct qp *qp)
{
    const struct attempt *attempt = qp->conn->attempt;
    struct cm_control probe = cm_control(WEFT_OK);
    int status = qp_build(qp);
    if (status < 0)
        return status;
    struct rdma_conn_param wanted = cm_parameters(qp, NULL);
    wanted.private_data = attempt->probe ? (const void *)&probe : attempt->bytes;
    wanted.private_data_len = (uint8_t)(attempt->probe ? sizeof probe : attempt->length);
    if (rdma_connect(qp->cm, &wanted) < 0)
        return device_error(errno, "send a request");
    cm_describe_route(qp->adapter, qp->cm, true, qp->conn->route);
    return 0;
}

static int on_connect_accepted(struct qp *qp, const struct cm_event *event)
{
    struct conn *conn = qp->conn;
    if (conn->attempt->probe) { /* a listener other than Weft's accepted the probe */
        conn_refuse(conn, WEFT_OK, NULL, 0);
        return 0;
    }
    struct rdma_conn_param agreed = cm_parameters(qp, &event->peer);
    int status = qp_start(qp, agreed.responder_resources, agreed.initiator_depth);
    if (status < 0)
        return status;
    if (rdma_establish(qp->cm) < 0)
        return device_error(errno, "confirm a connection");
    log_line(&conn->context->settings.log, LOG_INFO, "connection to %s over verbs: %s",
             conn->route->peer, conn->route->why);
    qp_become_ready(qp);
    conn_establish(conn, event->data, event->peer.private_data_len);
    return 0;
}

static int on_connect_rejected(struct qp *qp, const struct cm_event *event)
{
    int status = WEFT_E_REJECTED;
    bool by_library = cm_read_control(event, &status);
    if (by_library && status == WEFT_E_REFUSED)
        return FAIL(WEFT_E_REFUSED,
                    "%s cannot take this connection over RDMA (WEFT_LOG=info there tells why)",
                    qp->conn->route->peer);
    if (event->status == NO_SUCH_SERVICE)
        return FAIL(WEFT_E_REFUSED,
                    "nothing listens at %s over RDMA (does its WEFT_TRANSPORT allow verbs?)",
                    qp->conn->route->peer);
    if (event->status != REJECTED_BY_PROGRAM)
        return FAIL(WEFT_E_UNREACHABLE, "%s turned down RDMA, with InfiniBand's reason %d",
                    qp->conn->route->peer, event->status);
    if (by_library && (status_is_error(status) || (status == WEFT_OK && qp->conn->attempt->probe)))
        conn_refuse(qp->conn, status, NULL, 0);
    else
        conn_refuse(qp->conn, WEFT_E_REJECTED, event->data, event->peer.private_data_len);
    return 0;
}

static int advance_connect(struct qp *qp, const struct cm_event *event)
{
    switch (event->type) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
        if (cm_uses_device(qp->adapter, qp->cm) &&
            rdma_resolve_route(qp->cm, RESOLVE_TIMEOUT_MS) == 0)
            return 0;
        return resolve_next_address(qp);
    case RDMA_CM_EVENT_ADDR_ERROR:
    case RDMA_CM_EVENT_ROUTE_ERROR:
        return resolve_next_address(qp);
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
        return send_connect_request(qp);
    case RDMA_CM_EVENT_CONNECT_RESPONSE:
        return on_connect_accepted(qp, event);
    case RDMA_CM_EVENT_REJECTED:
        return on_connect_rejected(qp, event);
    default:
        return FAIL(WEFT_E_UNREACHABLE, "%s does not answer over RDMA (%s)", qp->conn->route->peer,
                    rdma_event_str(event->type));
    }
}

static void connect_on_event(struct qp *qp, const struct cm_event *event)
{
    int status = advance_connect(qp, event);
    if (status < 0)
        fail_verbs_connect(qp, status);
}

void cm_on_qp_event(struct cm_owner *owner, const struct cm_event *event)
{
    struct qp *qp = CONTAINER_OF(owner, struct qp, owner);
    if (qp->conn->attempt)
        connect_on_event(qp, event);
    else
        established_on_event(qp, event);
}

int connect_start(struct transport *transport, struct conn *conn)
{
    struct address address;
    struct qp *qp = NULL;
    if (conn->context->regions.links_only)
        return FAIL(WEFT_E_NO_TRANSPORT, LINKS_ONLY_REASON);
    if (conn->attempt->length > CM_CONNECT_DATA)
        return FAIL(WEFT_E_NO_TRANSPORT,
                    "verbs carries only %d bytes of private data; allow tcp, or send less",
                    CM_CONNECT_DATA);
    int status = qp_create(adapter_of(transport), conn, &qp);
    if (!qp)
        return status;
    qp->owner.on_event = cm_on_qp_event;
    attempt_address(conn->attempt, &address);
    if (address_resolve_numeric(&address, &qp->endpoints))
        status = resolve_next_address(qp);
    else
        status = lookup_start(&conn->context->jobs, &address, on_name_resolved, qp, &qp->lookup);
    if (status < 0) {
        qp_detach(conn, status);
        conn_set_channel(conn, NULL);
    }
    return status;
}
