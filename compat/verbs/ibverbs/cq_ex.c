/* SPDX-License-Identifier: BSD-3-Clause */
/* Polling an extended completion queue, which hands out one completion at a time. */
#include "adapter.h"

static int next_poll(struct ibv_cq_ex *ex)
{
    struct cq *cq = (struct cq *)ex;
    int count = cq_poll(&cq->ibv, 1, &cq->current);

    if (count <= 0)
        return count ? -count : ENOENT;
    ex->wr_id = cq->current.wr_id;
    ex->status = cq->current.status;
    return 0;
}

static void end_poll(struct ibv_cq_ex *ex)
{
    pthread_mutex_unlock(&((struct cq *)ex)->polling);
}

static int start_poll(struct ibv_cq_ex *ex, struct ibv_poll_cq_attr *attr)
{
    if (attr && attr->comp_mask)
        return REFUSE(EINVAL, "ibv_start_poll() takes no comp_mask");
    pthread_mutex_lock(&((struct cq *)ex)->polling);
    int error = next_poll(ex);
    if (error)
        end_poll(ex);
    return error;
}

#define READER(type, field)                                                                        \
    static type read_##field(struct ibv_cq_ex *ex)                                                 \
    {                                                                                              \
        return ((struct cq *)ex)->current.field;                                                   \
    }

READER(enum ibv_wc_opcode, opcode)
READER(uint32_t, vendor_err)
READER(uint32_t, byte_len)
READER(__be32, imm_data)
READER(uint32_t, qp_num)
READER(uint32_t, src_qp)
READER(unsigned, wc_flags)
READER(uint32_t, slid)
READER(uint8_t, sl)
READER(uint8_t, dlid_path_bits)

void cq_ex_init(struct cq *cq)
{
    struct ibv_cq_ex *ex = &cq->ex;

    pthread_mutex_init(&cq->polling, NULL);
    ex->start_poll = start_poll;
    ex->next_poll = next_poll;
    ex->end_poll = end_poll;
    ex->read_opcode = read_opcode;
    ex->read_vendor_err = read_vendor_err;
    ex->read_byte_len = read_byte_len;
    ex->read_imm_data = read_imm_data;
    ex->read_qp_num = read_qp_num;
    ex->read_src_qp = read_src_qp;
    ex->read_wc_flags = read_wc_flags;
    ex->read_slid = read_slid;
    ex->read_sl = read_sl;
    ex->read_dlid_path_bits = read_dlid_path_bits;
}
