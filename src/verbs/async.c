/* SPDX-License-Identifier: BSD-3-Clause */
/* The device's asynchronous events, and its loss. */
#include <sys/epoll.h>

#include "base/error.h"
#include "core/attempt.h"
#include "verbs/cm.h"

#define FAILED_REASON "the RDMA device has failed or was removed; see the kernel's log"

void adapter_fail(struct adapter *adapter)
{
    size_t position = 0;
    cm_claim_channel(adapter); /* now: it would miss a queue pair that has left the map */
    adapter->unusable = FAILED_REASON;
    /* Once a device is removed, its descriptors poll as EPOLLERR for good. */
    adapter_unwatch(adapter, &adapter->async_watch);
    adapter_unwatch(adapter, &adapter->completion_watch);
    for (struct qp *qp = NULL; (qp = map_take_any(&adapter->qps, &position));) {
        if (qp->conn->attempt)
            attempt_failed(qp->conn, WEFT_E_SYSTEM, FAILED_REASON);
        else if (!qp->handover) /* which waits for a link */
            conn_end(qp->conn, WEFT_E_SYSTEM, FAILED_REASON);
    }
}

static void on_pair_event(struct qp *qp, enum ibv_event_type type)
{
    if (type == IBV_EVENT_QP_LAST_WQE_REACHED) {
        qp->holds_no_receive = true;
    } else if (type == IBV_EVENT_COMM_EST) {
        cm_claim_channel(qp->adapter);
        rdma_notify(qp->cm, type); /* data has overtaken the handshake's last message */
    } else if (qp->conn->attempt) {
        attempt_failed(qp->conn, WEFT_E_SYSTEM, "the RDMA adapter gave up on the connection");
    } else {
        conn_note_failure(qp->conn);
        qp_flush(qp, type == IBV_EVENT_QP_FATAL ? WEFT_E_SYSTEM : WEFT_E_ACCESS,
                 type == IBV_EVENT_QP_FATAL ? "the RDMA adapter gave up on the connection" : NULL);
    }
}

static bool names_pair(enum ibv_event_type type)
{
    return type == IBV_EVENT_QP_FATAL || type == IBV_EVENT_QP_REQ_ERR ||
           type == IBV_EVENT_QP_ACCESS_ERR || type == IBV_EVENT_COMM_EST ||
           type == IBV_EVENT_QP_LAST_WQE_REACHED;
}

void async_on_events(struct watch *watch, uint32_t events)
{
    struct adapter *adapter = CONTAINER_OF(watch, struct adapter, async_watch);
    struct ibv_async_event event;
    if (ibv_get_async_event(adapter->device, &event) < 0) {
        if (events & (EPOLLERR | EPOLLHUP))
            adapter_fail(adapter);
        return;
    }
    enum ibv_event_type type = event.event_type;
    struct ibv_qp *pair = names_pair(type) ? event.element.qp : NULL;
    ibv_ack_async_event(&event); /* first: destroying the queue pair would wait for it */
    log_line(&adapter->context->settings.log, LOG_DEBUG, "verbs: %s", ibv_event_type_str(type));
    struct qp *qp = pair ? map_get(&adapter->qps_by_number, pair->qp_num) : NULL;
    if (qp)
        on_pair_event(qp, type);
    else if (pair && type == IBV_EVENT_QP_LAST_WQE_REACHED)
        shared_on_last_receive(pair);
    else if (type == IBV_EVENT_DEVICE_FATAL || type == IBV_EVENT_CQ_ERR)
        adapter_fail(adapter);
}
