/* SPDX-License-Identifier: BSD-3-Clause */
/* The state machine of a queue pair: ibv_modify_qp() and ibv_query_qp(). */
#include "qp.h"

#include <stdio.h>

enum {
    INIT_CONNECTED = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
    INIT_UD = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY,
    RTR_UC = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
    RTR_RC = RTR_UC | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
    RTR_OPTIONAL = IBV_QP_ALT_PATH | IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX,
    RTS_RC = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
             IBV_QP_MAX_QP_RD_ATOMIC,
    RTS_OPTIONAL_UC =
        IBV_QP_CUR_STATE | IBV_QP_ALT_PATH | IBV_QP_ACCESS_FLAGS | IBV_QP_PATH_MIG_STATE,
    RTS_OPTIONAL_RC = RTS_OPTIONAL_UC | IBV_QP_MIN_RNR_TIMER,
    RTS_OPTIONAL_UD = IBV_QP_CUR_STATE | IBV_QP_QKEY,
};

/* InfiniBand's transitions, apart from those to RESET and ERR. Masks are for RC, UC and UD. */
static const struct transition {
    enum ibv_qp_state from, to;
    int required[3], optional[3];
} transitions[] = {
    { IBV_QPS_RESET, IBV_QPS_INIT, .required = { INIT_CONNECTED, INIT_CONNECTED, INIT_UD } },
    { IBV_QPS_INIT, IBV_QPS_INIT, .optional = { INIT_CONNECTED, INIT_CONNECTED, INIT_UD } },
    { IBV_QPS_INIT,
      IBV_QPS_RTR,
      { RTR_RC, RTR_UC, 0 },
      { RTR_OPTIONAL, RTR_OPTIONAL, IBV_QP_PKEY_INDEX | IBV_QP_QKEY } },
    { IBV_QPS_RTR,
      IBV_QPS_RTS,
      { RTS_RC, IBV_QP_SQ_PSN, IBV_QP_SQ_PSN },
      { RTS_OPTIONAL_RC, RTS_OPTIONAL_UC, RTS_OPTIONAL_UD } },
    { IBV_QPS_RTS, IBV_QPS_RTS, .optional = { RTS_OPTIONAL_RC, RTS_OPTIONAL_UC, RTS_OPTIONAL_UD } },
};

#define FIELD(mask, field, ...)                                                                    \
    {                                                                                              \
        mask, #mask, offsetof(struct ibv_qp_attr, field),                                          \
            sizeof(((struct ibv_qp_attr *)0)->field), __VA_ARGS__                                  \
    }

/* Each attribute. If `max` is below UINT32_MAX, the field is an integer from `min` to `max`. */
static const struct field {
    int mask;
    const char *name;
    size_t offset, size;
    uint32_t min, max;
} fields[] = {
    FIELD(IBV_QP_CUR_STATE, cur_qp_state, 0, UINT32_MAX),
    FIELD(IBV_QP_EN_SQD_ASYNC_NOTIFY, en_sqd_async_notify, 0, UINT32_MAX),
    FIELD(IBV_QP_ACCESS_FLAGS, qp_access_flags, 0, UINT32_MAX),
    FIELD(IBV_QP_PKEY_INDEX, pkey_index, 0, 0),
    FIELD(IBV_QP_PORT, port_num, PORT_NUMBER, PORT_NUMBER),
    FIELD(IBV_QP_QKEY, qkey, 0, UINT32_MAX),
    FIELD(IBV_QP_AV, ah_attr, 0, UINT32_MAX),
    FIELD(IBV_QP_PATH_MTU, path_mtu, IBV_MTU_256, IBV_MTU_4096),
    FIELD(IBV_QP_TIMEOUT, timeout, 0, 31),
    FIELD(IBV_QP_RETRY_CNT, retry_cnt, 0, 7),
    FIELD(IBV_QP_RNR_RETRY, rnr_retry, 0, 7),
    FIELD(IBV_QP_RQ_PSN, rq_psn, 0, UINT32_MAX),
    FIELD(IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic, 0, MAX_RD_ATOMIC),
    FIELD(IBV_QP_ALT_PATH, alt_ah_attr, 0, UINT32_MAX),
    FIELD(IBV_QP_MIN_RNR_TIMER, min_rnr_timer, 0, 31),
    FIELD(IBV_QP_SQ_PSN, sq_psn, 0, UINT32_MAX),
    FIELD(IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic, 0, MAX_RD_ATOMIC),
    FIELD(IBV_QP_PATH_MIG_STATE, path_mig_state, 0, UINT32_MAX),
    FIELD(IBV_QP_CAP, cap, 0, UINT32_MAX),
    FIELD(IBV_QP_DEST_QPN, dest_qp_num, 0, QPN_LIMIT - 1),
    FIELD(IBV_QP_RATE_LIMIT, rate_limit, 0, UINT32_MAX),
};

static int refuse_attributes(const struct qp *qp, enum ibv_qp_state to, const char *verb, int mask)
{
    char names[WEFT_TEXT_SIZE] = "";
    size_t length = 0;

    for (const struct field *field = fields; field != fields + COUNT_OF(fields); field++)
        if (mask & field->mask && length < sizeof names)
            length += (size_t)snprintf(names + length, sizeof names - length, "%s%s",
                                       length ? " | " : "", field->name);
    return REFUSE(EINVAL, "QP 0x%x: going from %s to %s %s %s", qp->ibv.qp_num,
                  qp_state_name(qp->ibv.state), qp_state_name(to), verb,
                  length ? names : "unknown attributes");
}

static int check_transition(const struct qp *qp, enum ibv_qp_state to, int mask)
{
    static const struct transition leaving = { 0 };
    const struct transition *found = to == IBV_QPS_RESET || to == IBV_QPS_ERR ? &leaving : NULL;
    size_t type = qp->ibv.qp_type - IBV_QPT_RC;

    for (size_t i = 0; i < COUNT_OF(transitions); i++)
        if (transitions[i].from == qp->ibv.state && transitions[i].to == to)
            found = &transitions[i];
    if (to == IBV_QPS_SQD)
        return UNSUPPORTED("the SQD state");
    if (!found)
        return REFUSE(EINVAL,
                      "QP 0x%x: cannot go from %s to %s; the order is RESET, INIT, RTR, RTS",
                      qp->ibv.qp_num, qp_state_name(qp->ibv.state), qp_state_name(to));
    int missing = found->required[type] & ~mask;
    int extra = mask & ~(found->required[type] | found->optional[type] | IBV_QP_STATE);
    if (missing)
        return refuse_attributes(qp, to, "also needs", missing);
    return extra ? refuse_attributes(qp, to, "does not take", extra) : 0;
}

/* Copies the attributes in `mask`, and checks their ranges. */
static int merge_attributes(const struct qp *qp, struct ibv_qp_attr *merged,
                            const struct ibv_qp_attr *given, int mask)
{
    for (const struct field *field = fields; field != fields + COUNT_OF(fields); field++) {
        const char *from = (const char *)given + field->offset;
        uint32_t value = 0; /* little-endian, so a shorter field fills its low bytes */

        if (!(mask & field->mask))
            continue;
        memcpy((char *)merged + field->offset, from, field->size);
        memcpy(&value, from, field->size < sizeof value ? field->size : sizeof value);
        if (value < field->min || value > field->max)
            return REFUSE(EINVAL, "QP 0x%x: %s must be from %u to %u, not %u", qp->ibv.qp_num,
                          field->name, field->min, field->max, value);
    }
    return 0;
}

static int check_support(const struct qp *qp, const struct ibv_qp_attr *merged, int mask)
{
    if (mask & IBV_QP_CUR_STATE && merged->cur_qp_state != qp->ibv.state)
        return REFUSE(EINVAL, "QP 0x%x: cur_qp_state is %s, but the QP is in %s", qp->ibv.qp_num,
                      qp_state_name(merged->cur_qp_state), qp_state_name(qp->ibv.state));
    if (mask & IBV_QP_ALT_PATH)
        return UNSUPPORTED("alternate paths");
    if (!LIST_EMPTY(&qp->paths) &&
        rights_of(merged->qp_access_flags) != rights_of(qp->attr.qp_access_flags))
        return UNSUPPORTED("changing qp_access_flags once a QP has had traffic");
    return 0;
}

static int modify_qp(struct qp *qp, const struct ibv_qp_attr *given, int mask)
{
    enum ibv_qp_state to = mask & IBV_QP_STATE ? given->qp_state : qp->ibv.state;
    struct ibv_qp_attr merged = qp->attr;
    struct hello hello = qp->hello;

    if (check_transition(qp, to, mask) || merge_attributes(qp, &merged, given, mask) ||
        check_support(qp, &merged, mask) ||
        (mask & IBV_QP_AV && ah_resolve(&merged.ah_attr, &hello.from.gid, &hello.to.gid)))
        return errno;
    hello.to.qpn = merged.dest_qp_num;
    qp->hello = hello;
    qp->attr = merged;
    if (to == IBV_QPS_RESET) {
        qp_reset(qp);
    } else if (to == IBV_QPS_ERR) {
        qp_fail(qp);
    } else {
        qp->ibv.state = to;
        path_settle(qp);
        return 0;
    }
    path_send_closes(qp);
    return 0;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
    if (attr_mask & IBV_QP_STATE &&
        (attr->qp_state == IBV_QPS_ERR || attr->qp_state == IBV_QPS_RESET))
        path_await_sends(qp_of(qp));
    return LOCKED(&qp_of(qp)->adapter->engine, modify_qp(qp_of(qp), attr, attr_mask));
}

static int describe_qp(const struct qp *qp, struct ibv_qp_attr *attr, struct ibv_qp_init_attr *init)
{
    const struct ibv_qp *ibv = &qp->ibv;

    *attr = qp->attr;
    attr->qp_state = attr->cur_qp_state = ibv->state;
    if (init)
        *init = (struct ibv_qp_init_attr){ ibv->qp_context, ibv->send_cq, ibv->recv_cq,   ibv->srq,
                                           attr->cap,       ibv->qp_type, qp->signals_all };
    return 0;
}

int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask,
                 struct ibv_qp_init_attr *init_attr)
{
    (void)attr_mask;
    return LOCKED(&qp_of(qp)->adapter->engine, describe_qp(qp_of(qp), attr, init_attr));
}

/* Only the last word of an operation is sure to land last. */
int ibv_query_qp_data_in_order(struct ibv_qp *qp, enum ibv_wr_opcode op, uint32_t flags)
{
    (void)qp, (void)op, (void)flags;
    return 0;
}
