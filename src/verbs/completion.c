/* SPDX-License-Identifier: BSD-3-Clause */
/* Polling completion queues, and dispatching each completion to the queue that it belongs to. */
#include <sys/epoll.h>

#include "verbs/qp.h"

static void dispatch_completion(struct adapter *adapter, const struct ibv_wc *completion)
{
    unsigned kind = completion->wr_id % WORK_KINDS;
    if (kind == WORK_SHARED) {
        shared_complete(adapter, completion);
        return;
    }
    struct qp *qp = map_get(&adapter->qps, (uint32_t)(completion->wr_id >> 32));
    if (qp && kind == WORK_SEND)
        send_complete(qp, completion);
    else if (qp)
        receive_complete(qp, completion);
}

bool cq_poll(struct source *source)
{
    struct cq *cq = CONTAINER_OF(source, struct cq, source);
    struct ibv_wc completions[CQ_POLL_BATCH];
    int count = ibv_poll_cq(cq->cq, CQ_POLL_BATCH, completions);
    if (count < CQ_POLL_BATCH) { /* the queue is empty, so released entries are free again */
        cq->unreserved += cq->released;
        cq->released = 0;
    }
    for (int i = 0; i < count; i++)
        dispatch_completion(cq->adapter, &completions[i]);
    return count > 0;
}

void cq_on_channel(struct watch *watch, uint32_t events)
{
    struct adapter *adapter = CONTAINER_OF(watch, struct adapter, completion_watch);
    struct ibv_cq *notified = NULL;
    void *cq = NULL;
    if (ibv_get_cq_event(adapter->completions, &notified, &cq) < 0) {
        if (events & (EPOLLERR | EPOLLHUP))
            adapter_fail(adapter);
        return;
    }
    ibv_ack_cq_events(notified, 1);
    loop_schedule(&adapter->context->loop, &((struct cq *)cq)->source);
}
