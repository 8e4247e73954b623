/* SPDX-License-Identifier: BSD-3-Clause */
/* Connecting and listening through rdma_cm. */
#pragma once

#include "core/listener.h"
#include "verbs/qp.h"

#define LINKS_ONLY_REASON "the context has a region that the RDMA adapter cannot serve"

/* Bytes of private data on InfiniBand and RoCE. Shorter data arrives padded with zeroes. */
enum {
    CM_CONNECT_DATA = 56,
    CM_ACCEPT_DATA = 196,
    CM_REJECT_DATA = 148,
};

/* A copy of an rdma_cm event. The original is acknowledged, so a handler may destroy the id. */
struct cm_event {
    enum rdma_cm_event_type type;
    int status;
    struct rdma_cm_id *id;
    struct rdma_conn_param peer; /* its `private_data` pointer is stale; use `data` */
    uint8_t data[UINT8_MAX];
};

/*
 * A control message: private data that comes from Weft and not from the program. In a connection
 * request it marks a probe, and in a rejection it gives the status. It is Weft's only addition to
 * the wire. A peer that is not Weft sees ordinary private data.
 */
struct cm_control {
    char magic[12];
    int32_t status;
};

/* The verbs transport's state for a listener. */
struct cm_port {
    struct cm_owner owner;
    struct adapter *adapter;
    struct listener *listener;
    struct rdma_cm_id *id; /* null once a change of credentials has closed the port */
    struct list member;    /* in the adapter's `ports` */
};

/* The verbs transport's state for a connection request that the program has not yet answered. */
struct cm_request {
    struct cm_owner owner;
    struct adapter *adapter;
    struct request *request;
    struct rdma_cm_id *id;
    struct rdma_conn_param peer;
    struct list member; /* in the adapter's `requests` */
};

/* ---- cm.c ---- */

struct cm_control cm_control(int status);

/* Whether the event's private data is a control message. `*status` is valid only if so. */
bool cm_read_control(const struct cm_event *event, int *status);

/* Whether the id's route runs over the adapter's device. */
bool cm_uses_device(const struct adapter *adapter, const struct rdma_cm_id *id);

/* Fills in the route's `transport`, `local`, `peer` and `why`. */
void cm_describe_route(const struct adapter *adapter, struct rdma_cm_id *id, bool dialler,
                       struct route *route);

/* With a null `peer`, the parameters that this side asks for; otherwise, what both support. */
struct rdma_conn_param cm_parameters(const struct qp *qp, const struct rdma_conn_param *peer);

/* ---- cm_channel.c ---- */

/*
 * Call this before rdma_cm calls. If the calling thread's credentials cannot use the event channel,
 * it replaces the channel and makes the adapter unusable for new connections.
 */
void cm_ensure_channel(struct adapter *adapter);

/* The callback of `cm_watch`. Passes each event to the cm_owner of its id. */
void cm_on_events(struct watch *watch, uint32_t events);

/* ---- handover.c ---- */

/*
 * An accept over verbs has failed with `status`. Makes `conn` wait for the peer to connect again
 * over a link, and keeps `data` for that accept. Returns ACCEPT_DEFERRED, or a negative status.
 */
int handover_begin(struct adapter *adapter, struct request *request, struct conn *conn, int status,
                   const void *data, size_t length);

/* The transport's `take_request` and `awaits_requests`. */
bool handover_take_request(struct transport *transport, struct request *request);
bool handover_is_under_way(struct transport *transport, unsigned port);

/* The handover's connection is leaving the transport. */
void handover_detach(struct handover *handover);
void handover_destroy_all(struct adapter *adapter);

/* ---- established.c ---- */

/* Can end the connection. */
void established_on_event(struct qp *qp, const struct cm_event *event);

/* ---- connect.c ---- */

int connect_start(struct transport *transport, struct conn *conn);

/* The `on_event` of every queue pair, whether it connected or was accepted. */
void cm_on_qp_event(struct cm_owner *owner, const struct cm_event *event);

/* ---- listen.c ---- */

int listen_start(struct transport *transport, struct listener *listener,
                 const struct endpoints *endpoints, void **opened);
void listen_stop(void *opened);
int listen_accept(struct request *request, struct conn *conn, const void *data, size_t length);
int listen_reject(struct request *request, int status, const void *data, size_t length);
