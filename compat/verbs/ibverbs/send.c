/* SPDX-License-Identifier: BSD-3-Clause */
/* Posting to the send queue. */
#include "qp.h"

enum {
    RC = 1 << IBV_QPT_RC,
    UC = 1 << IBV_QPT_UC,
    UD = 1 << IBV_QPT_UD,
    KNOWN_FLAGS = IBV_SEND_FENCE | IBV_SEND_SIGNALED | IBV_SEND_SOLICITED | IBV_SEND_INLINE,
};

#define ALWAYS_INLINE inline __attribute__((always_inline))
#define USES_OWN_QKEY (UINT32_C(1) << 31)

/* What each opcode is in Weft, and which types of queue pair have it. */
static const struct opcode_rule {
    uint8_t type, flags, qp_types;
    uint8_t local_access;
    uint16_t send_flags; /* those that mean something for it */
} rules[] = {
    [IBV_WR_RDMA_WRITE] = { WEFT_WRITE, 0, RC | UC, 0, IBV_SEND_INLINE },
    [IBV_WR_RDMA_WRITE_WITH_IMM] = { WEFT_WRITE, WEFT_IMMEDIATE, RC | UC, 0,
                                     IBV_SEND_INLINE | IBV_SEND_SOLICITED },
    [IBV_WR_SEND] = { WEFT_SEND, 0, RC | UC | UD, 0, IBV_SEND_INLINE | IBV_SEND_SOLICITED },
    [IBV_WR_SEND_WITH_IMM] = { WEFT_SEND, WEFT_IMMEDIATE, RC | UC | UD, 0,
                               IBV_SEND_INLINE | IBV_SEND_SOLICITED },
    [IBV_WR_RDMA_READ] = { WEFT_READ, 0, RC, IBV_ACCESS_LOCAL_WRITE },
    [IBV_WR_ATOMIC_CMP_AND_SWP] = { WEFT_COMPARE_SWAP, 0, RC, IBV_ACCESS_LOCAL_WRITE },
    [IBV_WR_ATOMIC_FETCH_AND_ADD] = { WEFT_FETCH_ADD, 0, RC, IBV_ACCESS_LOCAL_WRITE },
    [IBV_WR_ATOMIC_WRITE] = { WEFT_ATOMIC_WRITE, 0, RC, 0, IBV_SEND_INLINE },
};

static ALWAYS_INLINE bool is_inline(const struct ibv_send_wr *wr)
{
    return wr->send_flags & rules[wr->opcode].send_flags & IBV_SEND_INLINE;
}

static ALWAYS_INLINE uint64_t length_of(const struct ibv_send_wr *wr)
{
    uint64_t length = 0;

    for (int i = 0; i < wr->num_sge; i++)
        length += wr->sg_list[i].length;
    return length;
}

/* What a provider refuses at the post. `ahead` more entries will be posted before this one. */
static ALWAYS_INLINE int check_send(const struct qp *qp, const struct ibv_send_wr *wr,
                                    uint32_t ahead)
{
    const struct ibv_qp_cap *cap = &qp->attr.cap;
    uint32_t number = qp->ibv.qp_num;

    if (qp->ibv.state < IBV_QPS_RTS)
        return REFUSE(EINVAL,
                      "QP 0x%x: cannot post a send in the %s state; move the QP to RTS first",
                      number, qp_state_name(qp->ibv.state));
    if ((size_t)wr->opcode >= COUNT_OF(rules) ||
        !(rules[wr->opcode].qp_types & 1 << qp->ibv.qp_type))
        return REFUSE(EINVAL, "QP 0x%x: weft0 has no opcode %d (%s) on this type of QP", number,
                      wr->opcode, ibv_wr_opcode_str(wr->opcode));
    if (wr->send_flags & ~(unsigned)KNOWN_FLAGS)
        return REFUSE(EINVAL, "QP 0x%x: weft0 has no send_flags 0x%x", number,
                      wr->send_flags & ~(unsigned)KNOWN_FLAGS);
    if ((uint32_t)wr->num_sge > cap->max_send_sge)
        return REFUSE(EINVAL, "QP 0x%x: cannot post a send with %d SGEs; max_send_sge is %u",
                      number, wr->num_sge, cap->max_send_sge);
    if (is_inline(wr) && length_of(wr) > cap->max_inline_data)
        return REFUSE(EINVAL, "QP 0x%x: cannot post %llu bytes inline; max_inline_data is %u",
                      number, (unsigned long long)length_of(wr), cap->max_inline_data);
    if (qp->ibv.qp_type == IBV_QPT_UD && !wr->wr.ud.ah)
        return REFUSE(EINVAL, "QP 0x%x: a datagram needs an address handle", number);
    if (qp->sends.posted + ahead - qp->sends.freed >= cap->max_send_wr)
        return REFUSE(
            ENOMEM,
            "QP 0x%x: the send queue is full, with %u; a slot is freed when its completion, "
            "or a later one, is polled",
            number, cap->max_send_wr);
    return 0;
}

static ALWAYS_INLINE enum ibv_wc_status check_length(const struct qp *qp, const weft_op *op,
                                                     uint64_t length)
{
    bool is_atomic = op->type >= WEFT_ATOMIC_WRITE;
    uint64_t limit = is_atomic                       ? sizeof(uint64_t)
                     : qp->ibv.qp_type == IBV_QPT_UD ? MTU
                                                     : MAX_MESSAGE;

    if (length <= limit && (!is_atomic || length == limit))
        return IBV_WC_SUCCESS;
    log_warn("QP 0x%x: the work request has %llu bytes, but takes %s %llu", qp->ibv.qp_num,
             (unsigned long long)length, is_atomic ? "exactly" : "at most",
             (unsigned long long)limit);
    return IBV_WC_LOC_LEN_ERR;
}

static ALWAYS_INLINE enum ibv_wc_status gather(const struct qp *qp, const struct ibv_send_wr *wr,
                                               weft_op *op, weft_buffer *buffers)
{
    const struct pd *pd = pd_of(qp->ibv.pd);

    for (const struct ibv_sge *sge = wr->sg_list; sge != wr->sg_list + wr->num_sge; sge++) {
        if (!sge->length)
            continue;
        if (op->flags & WEFT_COPY) {
            buffers[op->count++] = (weft_buffer){ (void *)(uintptr_t)sge->addr, sge->length };
        } else if (!memory_resolve(pd, sge, rules[wr->opcode].local_access,
                                   &buffers[op->count++])) {
            memory_explain(pd, sge, qp->ibv.qp_num);
            return IBV_WC_LOC_PROT_ERR;
        }
    }
    return IBV_WC_SUCCESS;
}

static ALWAYS_INLINE void describe_op(const struct qp *qp, const struct ibv_send_wr *wr,
                                      weft_op *op)
{
    const struct opcode_rule *rule = &rules[wr->opcode];

    op->type = rule->type;
    op->flags = rule->flags | (is_inline(wr) ? WEFT_COPY : 0U) |
                (wr->send_flags & rule->send_flags & IBV_SEND_SOLICITED ? WEFT_SOLICITED : 0U) |
                (wr->send_flags & IBV_SEND_FENCE ? WEFT_FENCE : 0U);
    op->immediate = rule->flags ? wr->imm_data : 0;
    if (op->type == WEFT_SEND) {
        op->flags |= qp_is_reliable(qp) ? WEFT_DELIVERED : 0;
    } else if (op->type <= WEFT_ATOMIC_WRITE) {
        op->remote = (weft_remote){ wr->wr.rdma.remote_addr, wr->wr.rdma.rkey };
    } else {
        op->remote = (weft_remote){ wr->wr.atomic.remote_addr, wr->wr.atomic.rkey };
        op->compare = wr->wr.atomic.compare_add;
        op->operand = op->type == WEFT_FETCH_ADD ? op->compare : wr->wr.atomic.swap;
    }
}

/* Weft's atomic write takes a value in place of buffers. */
static void load_operand(weft_op *op)
{
    char *to = (char *)&op->operand;

    for (uint32_t i = 0; i < op->count; i++)
        to = mempcpy(to, op->buffers[i].data, op->buffers[i].length);
    op->count = 0;
    op->flags &= ~(uint32_t)WEFT_COPY;
}

static ALWAYS_INLINE struct path *find_path(struct qp *qp, const struct ibv_send_wr *wr)
{
    if (qp->ibv.qp_type == IBV_QPT_UD) {
        const struct ah *ah = (const struct ah *)wr->wr.ud.ah;
        uint32_t qkey = wr->wr.ud.remote_qkey;

        qp->hello.from.gid = ah->source;
        qp->hello.to = (struct hello_end){ ah->destination, wr->wr.ud.remote_qpn % QPN_LIMIT,
                                           qkey & USES_OWN_QKEY ? qp->attr.qkey : qkey };
        if (qp->path && memcmp(&qp->path->hello, &qp->hello, sizeof qp->hello))
            qp->path = NULL;
    }
    return qp->path ? qp->path : path_to(qp, &qp->hello);
}

/*
 * Every operation asks Weft for its event, signalled or not. Otherwise a flush could not tell those
 * that were delivered from those that were not.
 */
static ALWAYS_INLINE void post_send(struct qp *qp, const struct ibv_send_wr *wr)
{
    weft_buffer buffers[MAX_SGE];
    uint32_t index = qp->sends.posted++;
    uint64_t length = length_of(wr);
    weft_op op = { .id = index, .buffers = buffers };

    describe_op(qp, wr, &op);
    *send_wqe_at(qp, index) = (struct send_wqe){
        .wr_id = wr->wr_id,
        .remote_address = op.remote.address,
        .rkey = op.remote.key,
        .lkey = wr->num_sge ? wr->sg_list->lkey : 0,
        .length = (uint32_t)length,
        .opcode = (uint8_t)wr->opcode,
        .is_signalled = qp->signals_all || wr->send_flags & IBV_SEND_SIGNALED,
    };
    if (qp->ibv.state == IBV_QPS_ERR) {
        qp_fail(qp);
        return;
    }
    if (qp->sends.is_halted)
        return;
    enum ibv_wc_status status = check_length(qp, &op, length);
    if (!status)
        status = gather(qp, wr, &op, buffers);
    if (!status && op.type == WEFT_ATOMIC_WRITE)
        load_operand(&op);
    struct path *path = status ? NULL : find_path(qp, wr);
    if (path)
        path_post(path, &op);
    else
        send_finish(qp, index, !status && qp_is_reliable(qp) ? IBV_WC_RETRY_EXC_ERR : status);
}

static int post_list(struct qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
    int error = 0;

    for (; wr && !(error = check_send(qp, wr, 0)); wr = wr->next)
        post_send(qp, wr);
    if (error && bad_wr)
        *bad_wr = wr;
    return error;
}

/* One send of one buffer gets a copy of the code of its own, in which most checks fold away. */
static inline int post_any(struct qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
    if (!wr || wr->next || wr->opcode != IBV_WR_SEND || wr->num_sge != 1)
        return post_list(qp, wr, bad_wr);

    const struct ibv_send_wr send = { wr->wr_id,   NULL,           wr->sg_list, 1,
                                      IBV_WR_SEND, wr->send_flags, .wr = wr->wr };
    if (check_send(qp, &send, 0)) {
        if (bad_wr)
            *bad_wr = wr;
        return errno;
    }
    post_send(qp, &send);
    return 0;
}

int send_post(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
    return LOCKED(&qp_of(qp)->adapter->engine, post_any(qp_of(qp), wr, bad_wr));
}

int send_post_whole(struct qp *qp, struct ibv_send_wr *list)
{
    uint32_t ahead = 0;

    for (const struct ibv_send_wr *wr = list; wr; wr = wr->next)
        if (check_send(qp, wr, ahead++))
            return errno;
    return post_list(qp, list, NULL);
}
