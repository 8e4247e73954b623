/* SPDX-License-Identifier: BSD-3-Clause */
/* Creating and destroying queue pairs. */
#include "qp.h"

#include <stdlib.h>

/* Adapters give more inline room than was asked for, and programs come to rely on that. */
enum { INLINE_STEP = 64 };

static int check_cap(const char *name, uint32_t value, uint32_t limit)
{
    return value > limit ? REFUSE(EINVAL, "cannot create a QP: %s is %u, and the limit %u", name,
                                  value, limit)
                         : 0;
}

static int check_qp_attr(const struct ibv_context *context, const struct ibv_qp_init_attr_ex *attr)
{
    const uint32_t known =
        IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS | IBV_QP_INIT_ATTR_CREATE_FLAGS;
    const struct ibv_qp_cap *cap = &attr->cap;

    if (attr->qp_type < IBV_QPT_RC || attr->qp_type > IBV_QPT_UD)
        return UNSUPPORTED("QPs other than RC, UC and UD");
    if (attr->comp_mask & ~known ||
        (attr->comp_mask & IBV_QP_INIT_ATTR_CREATE_FLAGS && attr->create_flags))
        return UNSUPPORTED("a QP with create_flags, XRC, TSO or RSS");
    if (!(attr->comp_mask & IBV_QP_INIT_ATTR_PD) || !attr->pd || !attr->send_cq || !attr->recv_cq)
        return REFUSE(EINVAL, "cannot create a QP without a PD, a send_cq and a recv_cq");
    if (attr->pd->context != context || attr->send_cq->context != context ||
        attr->recv_cq->context != context || (attr->srq && attr->srq->context != context))
        return REFUSE(EINVAL, "cannot create a QP: its PD, CQs and SRQ must have one context");
    if (check_cap("max_send_wr", cap->max_send_wr, MAX_WR) ||
        check_cap("max_send_sge", cap->max_send_sge, MAX_SGE) ||
        check_cap("max_inline_data", cap->max_inline_data, MAX_INLINE) ||
        (!attr->srq && (check_cap("max_recv_wr", cap->max_recv_wr, MAX_WR) ||
                        check_cap("max_recv_sge", cap->max_recv_sge, MAX_SGE))))
        return errno;
    return 0;
}

static uint32_t round_up_to_power_of_2(uint32_t value)
{
    return value > 1 ? UINT32_C(2) << (31 - __builtin_clz(value - 1)) : 1;
}

/* Queues are rounded up as on an adapter, since programs that overlook a slot work there. */
static struct ibv_qp_cap granted_cap(const struct ibv_qp_init_attr_ex *attr)
{
    const struct ibv_qp_cap *asked = &attr->cap;
    uint32_t inline_steps = (asked->max_inline_data + INLINE_STEP - 1) / INLINE_STEP;

    return (struct ibv_qp_cap){
        .max_send_wr = round_up_to_power_of_2(asked->max_send_wr),
        .max_recv_wr = attr->srq ? 0 : round_up_to_power_of_2(asked->max_recv_wr),
        .max_send_sge = asked->max_send_sge + !asked->max_send_sge,
        .max_recv_sge = attr->srq ? 0 : asked->max_recv_sge + !asked->max_recv_sge,
        .max_inline_data = (inline_steps + !inline_steps) * INLINE_STEP,
    };
}

static void count_uses(const struct qp *qp, int change)
{
    pd_of(qp->ibv.pd)->users += (unsigned)change;
    cq_of(qp->ibv.send_cq)->users += (unsigned)change;
    cq_of(qp->ibv.recv_cq)->users += (unsigned)change;
    if (qp->ibv.srq)
        ((struct srq *)qp->ibv.srq)->users += (unsigned)change;
}

static int attach_qp(struct qp *qp)
{
    const struct ibv_qp_cap *cap = &qp->attr.cap;
    int error = receive_queue_init(&qp->own_receives, pd_of(qp->ibv.pd), cap->max_recv_wr,
                                   cap->max_recv_sge);

    if (!error)
        error = qpn_assign(qp);
    if (error) {
        receive_queue_destroy(&qp->own_receives);
        return error;
    }
    qp->receives = qp->ibv.srq ? &((struct srq *)qp->ibv.srq)->queue : &qp->own_receives;
    qp->hello =
        (struct hello){ HELLO_MAGIC, (uint16_t)qp->ibv.qp_type, .from.qpn = qp->ibv.qp_num };
    qp->ibv.handle = ++qp->adapter->last_handle;
    count_uses(qp, 1);
    return 0;
}

static void free_qp(struct qp *qp)
{
    batch_destroy(qp->batch);
    free(qp->sends.wqes);
    free(qp);
}

struct ibv_qp *qp_create_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
    struct qp *qp = check_qp_attr(context, attr) ? NULL : calloc(1, sizeof *qp);

    if (!qp)
        return NULL;
    qp->ibv = (struct ibv_qp){ context,
                               attr->qp_context,
                               attr->pd,
                               attr->send_cq,
                               attr->recv_cq,
                               attr->srq,
                               .qp_type = attr->qp_type,
                               PTHREAD_MUTEX_INITIALIZER,
                               PTHREAD_COND_INITIALIZER };
    qp->adapter = pd_of(attr->pd)->adapter;
    qp->attr.cap = granted_cap(attr);
    qp->signals_all = attr->sq_sig_all;
    qp->sends.mask = qp->attr.cap.max_send_wr - 1;
    qp->sends.wqes = calloc(qp->attr.cap.max_send_wr, sizeof *qp->sends.wqes);
    if (!qp->sends.wqes ||
        (attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS &&
         batch_create(qp, attr->send_ops_flags)) ||
        LOCKED(&qp->adapter->engine, attach_qp(qp))) {
        free_qp(qp);
        return NULL;
    }
    attr->cap = qp->attr.cap;
    return &qp->ibv;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
    struct ibv_qp_init_attr_ex attr = extend_qp_attr(qp_init_attr, pd);
    struct ibv_qp *qp = qp_create_ex(pd->context, &attr);

    qp_init_attr->cap = attr.cap;
    return qp;
}

static int detach_qp(struct qp *qp)
{
    qp_reset(qp);
    qpn_release(qp);
    async_forget(qp->ibv.context, &qp->async_events_taken);
    receive_queue_destroy(&qp->own_receives);
    count_uses(qp, -1);
    path_send_closes(qp);
    return 0;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
    struct qp *self = qp_of(qp);

    path_await_sends(self);
    if (LOCKED(&self->adapter->engine, detach_qp(self)))
        return errno;
    await_acknowledgements(&qp->mutex, &qp->cond, &qp->events_completed, self->async_events_taken,
                           "ibv_ack_async_event");
    free_qp(self);
    return 0;
}
