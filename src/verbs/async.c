/* SPDX-License-Identifier: BSD-3-Clause */
/* The device's asynchronous events, and the failure or removal of the device. */
#include <sys/epoll.h>

#include "base/error.h"
#include "core/attempt.h"
#include "verbs/cm.h"

#define FAILED_REASON "the RDMA device has failed or was removed; see the kernel's log"

void adapter_fail(struct adapter *adapter)
{
    size_t position = 0;
    /* First, because cm_ensure_channel() migrates only the ids of queue pairs still in `qps`. */
    cm_ensure_channel(adapter);
    adapter->unusable = FAILED_REASON;
    /* The descriptors of a removed device poll as EPOLLERR for ever. */
    adapter_unwatch(adapter, &adapter->async_watch);
    adapter_unwatch(adapter, &adapter->completion_watch);
    for (struct qp *qp = NULL; (qp = map_take_any(&adapter->qps, &position));) {
        if (qp->conn->attempt)
            attempt_failed(qp->conn, WEFT_E_SYSTEM, FAILED_REASON);
        else if (!qp->handover) /* a handover does not need the device */
            conn_end(qp->conn, WEFT_E_SYSTEM, FAILED_REASON);
    }
}

static void on_qp_async_event(struct qp *qp, enum ibv_event_type type)
{
    if (type == IBV_EVENT_QP_LAST_WQE_REACHED) {
        qp->last_wqe_reached = true;
    } else if (type == IBV_EVENT_COMM_EST) {
        cm_ensure_channel(qp->adapter);
        rdma_notify(qp->cm, type); /* data arrived before the handshake's last message */
    } else if (qp->conn->attempt) {
        attempt_failed(qp->conn, WEFT_E_SYSTEM, "the RDMA adapter gave up on the connection");
    } else {
        conn_note_failure(qp->conn);
        qp_flush(qp, type == IBV_EVENT_QP_FATAL ? WEFT_E_SYSTEM : WEFT_E_ACCESS,
                 type == IBV_EVENT_QP_FATAL ? "the RDMA adapter gave up on the connection" : NULL);
    }
}

static bool is_qp_event(enum ibv_event_type type)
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
    struct ibv_qp *ibv_qp = is_qp_event(type) ? event.element.qp : NULL;
    /* Acknowledge first: ibv_destroy_qp() blocks while an event is unacknowledged. */
    ibv_ack_async_event(&event);
    log_line(&adapter->context->settings.log, LOG_DEBUG, "verbs: %s", ibv_event_type_str(type));
    struct qp *qp = ibv_qp ? map_get(&adapter->qps_by_number, ibv_qp->qp_num) : NULL;
    if (qp)
        on_qp_async_event(qp, type);
    else if (ibv_qp && type == IBV_EVENT_QP_LAST_WQE_REACHED)
        shared_on_last_receive(ibv_qp);
    else if (type == IBV_EVENT_DEVICE_FATAL || type == IBV_EVENT_CQ_ERR)
        adapter_fail(adapter);
}
