/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The slots of the send queue. A slot becomes free only when its own completion or a later one has
 * been polled. Hardware enforces that and a software device does not, so the slots are counted
 * here. The last slot is reserved for a marker.
 */
#include "base/error.h"
#include "verbs/qp.h"

/* Counting slots here makes an overrun fail on Soft-RoCE too, as it would on hardware. */
int sq_post(struct qp *qp, struct ibv_send_wr *wrs, uint32_t count)
{
    struct ibv_send_wr *bad_wr = NULL;
    if (qp->slots_taken + count > qp->adapter->send_depth)
        return FAIL(WEFT_E_SYSTEM, "verbs would overrun a send queue; this is a bug in Weft");
    int error = ibv_post_send(qp->qp, wrs, &bad_wr);
    qp->slots_taken += error ? 0 : count;
    return error ? device_error(error, "post an operation") : 0;
}

bool sq_post_marker(struct qp *qp)
{
    struct ibv_send_wr marker = { .wr_id = work_id(qp->id, qp->sends.posted, WORK_SEND),
                                  .opcode = IBV_WR_RDMA_WRITE,
                                  .send_flags = IBV_SEND_SIGNALED };
    if (work_count(&qp->sends) == qp->adapter->send_depth || sq_post(qp, &marker, 1) < 0)
        return false;
    *work_at(&qp->sends, qp->sends.posted++) = (struct work){ 0 };
    qp->unsignalled = 0;
    return true;
}
