/* SPDX-License-Identifier: BSD-3-Clause */
/* An id's queue pair and SRQ, and the attributes that connect a queue pair to the id's peer. */
#include "cm.h"

struct ibv_ah_attr qp_peer_address(const struct id *id)
{
    return (struct ibv_ah_attr){ .grh = { .dgid = id->peer.gid,
                                          .sgid_index = id->sgid_index,
                                          .hop_limit = HOP_LIMIT,
                                          .traffic_class = id->traffic_class },
                                 .is_global = 1,
                                 .port_num = PORT_NUMBER };
}

/* As in the kernel, a peer may read only if this side has agreed to responder resources. */
static int describe_init(const struct id *id, struct ibv_qp_attr *attr)
{
    attr->pkey_index = 0;
    attr->port_num = PORT_NUMBER;
    attr->qkey = RDMA_UDP_QKEY;
    attr->qp_access_flags = id->has_peer_terms ? IBV_ACCESS_REMOTE_WRITE : 0;
    if (id->has_peer_terms && id->own.responder_resources)
        attr->qp_access_flags |= IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
    return IBV_QP_PKEY_INDEX | IBV_QP_PORT |
           (id_is_datagram(id) ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
}

static int describe_rtr(const struct id *id, struct ibv_qp_attr *attr)
{
    int mask = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;

    attr->ah_attr = qp_peer_address(id);
    attr->path_mtu = IBV_MTU_4096;
    attr->dest_qp_num = id->peer.qp_num;
    attr->rq_psn = 0;
    attr->max_dest_rd_atomic = id->own.responder_resources;
    attr->min_rnr_timer = 0;
    if (id->cm.qp_type == IBV_QPT_RC)
        mask |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
    return id_is_datagram(id) ? 0 : mask;
}

/* Each side's rnr_retry_count is for its peer to use. */
static int describe_rts(const struct id *id, struct ibv_qp_attr *attr)
{
    const int reliable =
        IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;

    attr->sq_psn = 0;
    attr->timeout = id->ack_timeout;
    attr->retry_cnt = id->own.retry_count;
    attr->rnr_retry = id->peer.rnr_retry_count;
    attr->max_rd_atomic = id->own.initiator_depth;
    return IBV_QP_SQ_PSN | (id->cm.qp_type == IBV_QPT_RC ? reliable : 0);
}

static int describe_step(const struct id *id, struct ibv_qp_attr *attr, int *mask)
{
    enum ibv_qp_state state = attr->qp_state;

    if (!id->cm.verbs)
        return REFUSE(EINVAL, "the id has no device yet; bind it or resolve its address first");
    if (state < IBV_QPS_INIT || state > IBV_QPS_RTS)
        return REFUSE(EINVAL, "an id has attributes only for the states INIT, RTR and RTS");
    if (state != IBV_QPS_INIT && !id->has_peer_terms && !id_is_datagram(id))
        return REFUSE(EINVAL, "an id has no attributes for RTR or RTS until its peer has answered");
    *mask = IBV_QP_STATE | (state == IBV_QPS_INIT  ? describe_init(id, attr)
                            : state == IBV_QPS_RTR ? describe_rtr(id, attr)
                                                   : describe_rts(id, attr));
    return 0;
}

int rdma_init_qp_attr(struct rdma_cm_id *id, struct ibv_qp_attr *qp_attr, int *qp_attr_mask)
{
    return result_of(LOCKED(id_of(id)->engine, describe_step(id_of(id), qp_attr, qp_attr_mask)));
}

static int advance_qp(const struct id *id, struct ibv_qp *qp, enum ibv_qp_state last)
{
    int error = 0, mask = 0;

    for (enum ibv_qp_state state = IBV_QPS_INIT; state <= last && !error; state++) {
        struct ibv_qp_attr attr = { .qp_state = state };

        error = describe_step(id, &attr, &mask);
        if (!error)
            error = ibv_modify_qp(qp, &attr, mask);
    }
    return error;
}

int qp_connect(struct id *id)
{
    return id->cm.qp && !id_is_datagram(id) ? advance_qp(id, id->cm.qp, IBV_QPS_RTS) : 0;
}

/* ---- Completion queues that an id makes for itself ---- */

static int create_own_cq(struct rdma_cm_id *id, uint32_t entries, struct ibv_cq **cq,
                         struct ibv_comp_channel **channel)
{
    if (*cq)
        return 0;
    if (!(*channel = ibv_create_comp_channel(id->verbs)))
        return errno;
    *cq = ibv_create_cq(id->verbs, entries ? (int)entries : 1, id, *channel, 0);
    return *cq ? 0 : errno;
}

static void destroy_own_cq(struct ibv_cq **cq, struct ibv_comp_channel **channel)
{
    if (*cq)
        ibv_destroy_cq(*cq);
    if (*channel)
        ibv_destroy_comp_channel(*channel);
    *cq = NULL;
    *channel = NULL;
}

static void destroy_own_cqs(struct rdma_cm_id *id)
{
    destroy_own_cq(&id->send_cq, &id->send_cq_channel);
    destroy_own_cq(&id->recv_cq, &id->recv_cq_channel);
}

static int fill_in_cqs(struct rdma_cm_id *id, struct ibv_qp_init_attr_ex *attr)
{
    struct ibv_srq_attr shared = { attr->cap.max_recv_wr };

    if (attr->srq)
        ibv_query_srq(attr->srq, &shared);
    if ((!attr->send_cq &&
         create_own_cq(id, attr->cap.max_send_wr, &id->send_cq, &id->send_cq_channel)) ||
        (!attr->recv_cq && create_own_cq(id, shared.max_wr, &id->recv_cq, &id->recv_cq_channel)))
        return errno;
    attr->send_cq = attr->send_cq ? attr->send_cq : id->send_cq;
    attr->recv_cq = attr->recv_cq ? attr->recv_cq : id->recv_cq;
    return 0;
}

/* ---- Creating and destroying ---- */

static int check_pd(const struct rdma_cm_id *id, const struct ibv_pd *pd)
{
    if (!id->verbs)
        return REFUSE(EINVAL, "the id has no device yet; bind it or resolve its address first");
    return pd->context == id->verbs ? 0 : REFUSE(EINVAL, "the PD must be made on id->verbs");
}

static int create_id_qp(struct id *self, struct ibv_qp_init_attr_ex *attr)
{
    struct rdma_cm_id *id = &self->cm;

    if (id->qp)
        return REFUSE(EINVAL, "the id has a QP already");
    if (!(attr->comp_mask & IBV_QP_INIT_ATTR_PD) || !attr->pd)
        attr->pd = id->pd;
    attr->comp_mask |= IBV_QP_INIT_ATTR_PD;
    attr->srq = attr->srq ? attr->srq : id->srq;
    if (check_pd(id, attr->pd))
        return errno;
    if (id_is_datagram(self) != (attr->qp_type == IBV_QPT_UD) && id->ps != RDMA_PS_IB)
        return REFUSE(EINVAL, "a UD QP needs the port space RDMA_PS_UDP, and others RDMA_PS_TCP");
    id->qp_type = attr->qp_type;
    struct ibv_qp *qp = fill_in_cqs(id, attr) ? NULL : ibv_create_qp_ex(id->verbs, attr);
    int error =
        qp ? advance_qp(self, qp, id_is_datagram(self) ? IBV_QPS_RTS : IBV_QPS_INIT) : errno;
    if (!error) {
        id->pd = attr->pd;
        id->qp = qp;
        return 0;
    }
    if (qp)
        ibv_destroy_qp(qp);
    destroy_own_cqs(id);
    return error;
}

int rdma_create_qp_ex(struct rdma_cm_id *id, struct ibv_qp_init_attr_ex *qp_init_attr)
{
    return result_of(LOCKED(id_of(id)->engine, create_id_qp(id_of(id), qp_init_attr)));
}

int rdma_create_qp(struct rdma_cm_id *id, struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
    struct ibv_qp_init_attr_ex attr = extend_qp_attr(qp_init_attr, pd);

    if (rdma_create_qp_ex(id, &attr))
        return -1;
    qp_init_attr->send_cq = attr.send_cq;
    qp_init_attr->recv_cq = attr.recv_cq;
    qp_init_attr->srq = attr.srq;
    qp_init_attr->cap = attr.cap;
    return 0;
}

/* Destroying may wait for the program to acknowledge events, so it holds no lock. */
void rdma_destroy_qp(struct rdma_cm_id *id)
{
    struct engine *engine = id_of(id)->engine;

    if (engine_lock(engine))
        return;
    struct ibv_qp *qp = id->qp;
    id->qp = NULL;
    engine_unlock(engine, 0);
    if (qp)
        ibv_destroy_qp(qp);
    destroy_own_cqs(id);
}

int rdma_create_srq(struct rdma_cm_id *id, struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
    pd = pd ? pd : id->pd;
    if (check_pd(id, pd) || (id->srq && REFUSE(EINVAL, "the id has an SRQ already")) ||
        !(id->srq = ibv_create_srq(pd, attr)))
        return -1;
    id->pd = pd;
    return 0;
}

int rdma_create_srq_ex(struct rdma_cm_id *id, struct ibv_srq_init_attr_ex *attr)
{
    struct ibv_srq_init_attr basic = { attr->srq_context, attr->attr };

    if (attr->comp_mask & IBV_SRQ_INIT_ATTR_TYPE && attr->srq_type != IBV_SRQT_BASIC)
        return result_of(UNSUPPORTED("SRQs for XRC or tag matching"));
    int result =
        rdma_create_srq(id, attr->comp_mask & IBV_SRQ_INIT_ATTR_PD ? attr->pd : NULL, &basic);
    attr->attr = basic.attr;
    return result;
}

void rdma_destroy_srq(struct rdma_cm_id *id)
{
    if (id->srq && ibv_destroy_srq(id->srq) == 0)
        id->srq = NULL;
}
