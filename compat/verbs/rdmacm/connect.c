/* SPDX-License-Identifier: BSD-3-Clause */
/* Connecting, accepting, rejecting and disconnecting. */
#include "cm.h"

#include "background.h"

enum {
    MAX_RETRIES = 7,
    CONNECT_TIMEOUT_US = 60000000,
    /*
     * With an adapter, a dialler spends milliseconds on its route and its QP. Programs such as
     * perftest rely on that to let their server start listening.
     */
    LISTENER_GRACE_US = 200000,
};

static int set_private_data(struct id *id, const void *data, uint8_t length, unsigned limit)
{
    if (length > limit)
        return REFUSE(EINVAL, "%u bytes of private data are too many; the limit here is %u", length,
                      limit);
    memset(id->own.private_data, 0, sizeof id->own.private_data);
    if (data)
        memcpy(id->own.private_data, data, length);
    return 0;
}

static int set_depth(uint8_t *depth, uint8_t wanted, const char *name)
{
    if (wanted > MAX_RD_ATOMIC && wanted != RDMA_MAX_RESP_RES)
        return REFUSE(EINVAL, "%s is %u, and the limit %d", name, wanted, MAX_RD_ATOMIC);
    if (wanted != RDMA_MAX_RESP_RES)
        *depth = wanted;
    return 0;
}

static uint8_t cap_retries(uint8_t count)
{
    return count < MAX_RETRIES ? count : MAX_RETRIES;
}

/* On entry, the depths in `own` are the values that RDMA_MAX_RESP_RES stands for. */
static int set_terms(struct id *id, const struct rdma_conn_param *param, unsigned data_limit)
{
    static const struct rdma_conn_param most = { .responder_resources = RDMA_MAX_RESP_RES,
                                                 .initiator_depth = RDMA_MAX_INIT_DEPTH,
                                                 .retry_count = MAX_RETRIES,
                                                 .rnr_retry_count = MAX_RETRIES };
    const struct ibv_qp *qp = id->cm.qp;
    struct terms *own = &id->own;

    param = param ? param : &most;
    if (set_private_data(id, param->private_data, param->private_data_len, data_limit) ||
        set_depth(&own->responder_resources, param->responder_resources, "responder_resources") ||
        set_depth(&own->initiator_depth, param->initiator_depth, "initiator_depth"))
        return errno;
    own->qp_type = (uint8_t)id->cm.qp_type;
    own->qp_num = qp ? qp->qp_num : param->qp_num;
    own->srq = qp ? qp->srq != NULL : param->srq;
    own->flow_control = param->flow_control;
    own->rnr_retry_count = cap_retries(param->rnr_retry_count);
    if (!id->has_peer_terms)
        own->retry_count = cap_retries(param->retry_count);
    own->source.v6 = id->cm.route.addr.src_sin6;
    own->destination.v6 = id->cm.route.addr.dst_sin6;
    return 0;
}

int connect_dial(struct id *id)
{
    const weft_connect_options options = { .size = sizeof options,
                                           .data = &id->own,
                                           .length = sizeof id->own,
                                           .timeout_us = CONNECT_TIMEOUT_US,
                                           .retry_us = LISTENER_GRACE_US };
    char address[WEFT_ADDRESS_SIZE];

    if (address_of_listener(id, id->cm.route.addr.dst_storage, address) || id_open_conn(id))
        return errno;
    int status = weft_connect(id->conn, address, &options);
    if (status == 0) {
        id->state = ID_CONNECTING;
        return 0;
    }
    int error = engine_refusal(status, "connect");
    id_hang_up(id);
    return error;
}

static int connect_id(struct id *id, const struct rdma_conn_param *param)
{
    if (id->state != ID_ROUTE_RESOLVED)
        return REFUSE(EINVAL, "an id can connect once, after rdma_resolve_route()");
    id->own.responder_resources = id->own.initiator_depth = MAX_RD_ATOMIC;
    id->grace_ends_us = monotonic_us() + LISTENER_GRACE_US;
    if (set_terms(id, param, id_is_datagram(id) ? UD_CONNECT_DATA : CONNECT_DATA))
        return errno;
    return connect_dial(id);
}

int rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
    return COMPLETED(id_of(id), connect_id(id_of(id), conn_param));
}

static int establish_id(struct id *id)
{
    if (id->cm.qp || !id->has_peer_terms || id->state == ID_REQUESTED)
        return REFUSE(EINVAL, "rdma_establish() is for a dialler with no QP, after its response");
    id_confirm(id, 0);
    return 0;
}

int rdma_establish(struct rdma_cm_id *id)
{
    return result_of(LOCKED(id_of(id)->engine, establish_id(id_of(id))));
}

static int accept_id(struct id *id, const struct rdma_conn_param *param)
{
    if (id->state != ID_REQUESTED)
        return REFUSE(EINVAL, "the id has no connection request to accept");
    if (set_terms(id, param, id_is_datagram(id) ? UD_ANSWER_DATA : ACCEPT_DATA) || qp_connect(id) ||
        id_open_conn(id))
        return errno;
    int status = weft_recv(id->conn, &id->confirmation, sizeof id->confirmation, 0);
    if (status == 0)
        status = weft_accept(id->request, id->conn, &id->own, sizeof id->own);
    if (status < 0) {
        int error = engine_refusal(status, "accept");

        id_hang_up(id);
        return error;
    }
    id->request = NULL;
    id->state = id_is_datagram(id) ? ID_OVER : ID_ACCEPTED;
    return 0;
}

/* A datagram's accept only tells the dialler a QP's number, and has no event. */
int rdma_accept(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
    struct id *self = id_of(id);

    return id_is_datagram(self) ? result_of(LOCKED(self->engine, accept_id(self, conn_param)))
                                : COMPLETED(self, accept_id(self, conn_param));
}

static int reject_id(struct id *id, const void *data, uint8_t length, uint8_t reason)
{
    if (id->state != ID_REQUESTED && id->state != ID_RESPONDED)
        return REFUSE(EINVAL, "the id has no connection request or response to reject");
    if (set_private_data(id, data, length, id_is_datagram(id) ? UD_ANSWER_DATA : REJECT_DATA))
        return errno;
    if (id->request)
        request_reject(id->request, reason, &id->own);
    id->request = NULL;
    id_confirm(id, reason);
    id_hang_up(id);
    return 0;
}

int rdma_reject(struct rdma_cm_id *id, const void *private_data, uint8_t private_data_len)
{
    return result_of(LOCKED(id_of(id)->engine, reject_id(id_of(id), private_data, private_data_len,
                                                         REJECTED_BY_PROGRAM)));
}

int rdma_reject_ece(struct rdma_cm_id *id, const void *private_data, uint8_t private_data_len)
{
    return result_of(LOCKED(
        id_of(id)->engine, reject_id(id_of(id), private_data, private_data_len, REJECTED_FOR_ECE)));
}

/* A message has overtaken the dialler's confirmation, which proves the connection as well. */
static int notify_id(struct id *id, enum ibv_event_type type)
{
    if (type == IBV_EVENT_COMM_EST && id->state == ID_ESTABLISHED)
        return errno = EISCONN;
    if (type != IBV_EVENT_COMM_EST || id->state != ID_ACCEPTED)
        return REFUSE(EINVAL,
                      "rdma_notify() takes IBV_EVENT_COMM_EST, for an id that has accepted");
    id->state = ID_ESTABLISHED;
    return event_raise(id, RDMA_CM_EVENT_ESTABLISHED, 0, NULL);
}

int rdma_notify(struct rdma_cm_id *id, enum ibv_event_type event)
{
    return result_of(LOCKED(id_of(id)->engine, notify_id(id_of(id), event)));
}

static int disconnect_id(struct id *id)
{
    bool is_connected = id->state == ID_ESTABLISHED || id->state == ID_ACCEPTED;

    if (!is_connected && id->state != ID_OVER)
        return REFUSE(EINVAL, "the id is not connected");
    id_hang_up(id);
    return is_connected ? event_raise(id, RDMA_CM_EVENT_DISCONNECTED, 0, NULL) : 0;
}

/* Each side gets one event, whoever disconnects first. So a later call has none to wait for. */
int rdma_disconnect(struct rdma_cm_id *id)
{
    struct id *self = id_of(id);

    if ((id->qp && qp_flush(id->qp)) || engine_lock(self->engine))
        return -1;
    int error = disconnect_id(self);
    return channel_of(id->channel)->events.events.count
               ? id_complete(self, error)
               : result_of(engine_unlock(self->engine, error));
}
