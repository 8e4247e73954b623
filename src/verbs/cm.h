/* SPDX-License-Identifier: BSD-3-Clause */
/* Connecting and listening through rdma_cm. */
#pragma once

#include "core/listener.h"
#include "verbs/qp.h"

#define LINKS_ONLY_REASON "the context has a region that the RDMA adapter cannot serve"

enum { /* what InfiniBand and RoCE carry; it arrives padded with zeroes to this size */
       CM_CONNECT_DATA = 56,
       CM_ACCEPT_DATA = 196,
       CM_REJECT_DATA = 148,
};

/* An event that has been acknowledged, so that its id can be destroyed. */
struct cm_event {
    enum rdma_cm_event_type type;
    int status;
    struct rdma_cm_id *id;
    struct rdma_conn_param peer; /* its private data is `data` */
    uint8_t data[UINT8_MAX];
};

/*
 * Private data from the library and not its program: a probe, or the reason for a rejection. It is
 * the one thing that Weft adds, and a peer that does not know it takes it for ordinary data.
 */
struct cm_notice {
    char mark[12];
    int32_t status;
};

struct cm_notice cm_notice(int status);
bool cm_read_notice(const struct cm_event *event, int *status);

void cm_on_events(struct watch *watch, uint32_t events);
void cm_on_pair_event(struct cm_owner *owner, const struct cm_event *event);

/* Whether the id's route runs over this context's device. */
bool cm_uses_device(const struct adapter *adapter, const struct rdma_cm_id *id);

/* Fills in the transport, the addresses, and why. */
void cm_describe_route(const struct adapter *adapter, struct rdma_cm_id *id, bool dialler,
                       struct route *route);

/* What this side asks for; or, given the peer's, what both can do. */
struct rdma_conn_param cm_parameters(const struct qp *qp, const struct rdma_conn_param *peer);

/* ---- credentials.c ---- */

/* Comes before calls of rdma_cm, so that they work on this thread. May set `unusable`. */
void cm_claim_channel(struct adapter *adapter);

/* Closes a listener whose channel other credentials have opened. */
void cm_close_foreign_listener(struct rdma_cm_id *listener);

/* ---- handover.c ---- */

/* Has `conn` wait for the caller to come over a link, since verbs has failed with `status`. */
int handover_begin(struct adapter *adapter, struct request *request, struct conn *conn, int status,
                   const void *data, size_t length);
bool handover_take_request(struct transport *transport, struct request *request);
bool handover_is_under_way(struct transport *transport, unsigned port);

/* Its connection has ended. */
void handover_detach(struct handover *handover);
void handover_destroy_all(struct adapter *adapter);

/* ---- connect.c ---- */

int connect_start(struct transport *transport, struct conn *conn);
void connect_on_event(struct qp *qp, const struct cm_event *event);

/* ---- listen.c ---- */

int listen_start(struct transport *transport, struct listener *listener,
                 const struct endpoints *endpoints, void **opened);
void listen_stop(void *opened);
int listen_accept(struct request *request, struct conn *conn, const void *data, size_t length);
int listen_reject(struct request *request, int status, const void *data, size_t length);

/* Closes the listeners, and moves unanswered requests to `channel`. False if one did not move. */
bool listen_leave_channel(struct adapter *adapter, struct rdma_event_channel *channel);
