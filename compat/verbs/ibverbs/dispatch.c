/* SPDX-License-Identifier: BSD-3-Clause */
/* The adapter's handler: what each of Weft's events means for a queue pair. */
#include "qp.h"

static struct engine_slot slot = { PTHREAD_MUTEX_INITIALIZER };

static void on_request(const weft_event *event)
{
    const struct hello *hello = event->data;
    bool is_hello = event->length >= sizeof *hello && hello->magic == HELLO_MAGIC;
    struct qp *qp = is_hello ? qpn_find(event->user, hello->to.qpn) : NULL;

    if (!qp) {
        request_refuse(event->request, "its process has no such QP");
        return;
    }
    const struct hello copy = *hello; /* the answer frees the private data */
    path_on_request(qp, event->request, &copy);
}

static bool is_access_error(int status)
{
    return status <= WEFT_E_NO_REGION && status >= WEFT_E_DOMAIN;
}

/* The completion status of the oldest RC operation, which has failed with Weft's `status`. */
static enum ibv_wc_status completion_status(const struct qp *qp, int status)
{
    switch (status) {
    case WEFT_E_TOO_LONG:
    case WEFT_E_ALIGNMENT:
        return IBV_WC_REM_INV_REQ_ERR;
    case STATUS_BAD_RECEIVE:
        return IBV_WC_REM_OP_ERR;
    case STATUS_NO_RECEIVE:
        return IBV_WC_RNR_RETRY_EXC_ERR;
    case WEFT_E_STALE:
        return memory_find(qp->adapter, send_wqe_at(qp, qp->sends.completed)->lkey)
                   ? IBV_WC_REM_OP_ERR
                   : IBV_WC_LOC_PROT_ERR;
    default:
        return is_access_error(status) ? IBV_WC_REM_ACCESS_ERR : IBV_WC_RETRY_EXC_ERR;
    }
}

static const char *explain(int status, const char *reason)
{
    if (status == STATUS_NO_RECEIVE)
        return "no receive was posted in time";
    if (status == STATUS_BAD_RECEIVE)
        return "its receive has a bad buffer";
    if (status == WEFT_E_ABORTED || status == WEFT_OK)
        return "it was destroyed, reset or put in the ERR state";
    return *reason ? reason : weft_strerror(status);
}

/* The peer's text may hold anything. */
static int printable_length(const char *text, size_t length)
{
    size_t count = 0;

    while (count < length && text[count] >= ' ' && text[count] <= '~')
        count++;
    return (int)count;
}

/* Says why sends on the path fail or are lost. `event` is an operation's, or the final one. */
static void log_lost_path(const struct path *path, const weft_event *event, const char *reason)
{
    uint32_t own = path->qp->ibv.qp_num, peer = path->hello.to.qpn;

    if (event->status == WEFT_E_REJECTED)
        log_warn("QP 0x%x cannot reach QP 0x%x: %.*s", own, peer,
                 printable_length(event->data, event->length),
                 event->length ? (const char *)event->data : "");
    else if (path->is_dialling)
        log_warn("QP 0x%x cannot reach QP 0x%x: %s", own, peer,
                 event->status == WEFT_E_TIMEOUT ? "no answer came; did it reach the RTR state?"
                                                 : reason);
    else
        log_warn("QP 0x%x has lost QP 0x%x: %s", own, peer, explain(event->status, reason));
}

static bool has_failed_receive(const struct path *path)
{
    const struct receive_wqe *wqe = STAILQ_FIRST(&path->claimed);

    return wqe && wqe->status;
}

/* An RC path has ended. `event` is the first to show that: an operation's, or the final one. */
static void end_reliable_path(struct path *path, const weft_event *event)
{
    struct qp *qp = path->qp;
    weft_conn_info info = { .size = sizeof info };
    bool is_own_failure = event->type != WEFT_CLOSED && event->status != WEFT_E_CANCELLED;

    weft_conn_query(path->conn, &info);
    if (has_failed_receive(path)) {
        qp_fail(qp);
    } else if (!is_own_failure &&
               (is_access_error(info.status) || info.status == WEFT_E_ALIGNMENT)) {
        qp_raise(qp,
                 info.status == WEFT_E_ALIGNMENT ? IBV_EVENT_QP_REQ_ERR : IBV_EVENT_QP_ACCESS_ERR);
        qp_fail(qp);
    } else if (qp->sends.completed != qp->sends.posted) {
        enum ibv_wc_status status =
            is_own_failure ? completion_status(qp, event->status) : IBV_WC_RETRY_EXC_ERR;

        log_lost_path(path, event, info.reason);
        if (status == IBV_WC_RETRY_EXC_ERR)
            path_lose(path);
        else
            send_finish(qp, qp->sends.completed, status);
    } else {
        path_close(path);
        path_settle(qp);
    }
}

static void on_closed(struct path *path, const weft_event *event)
{
    weft_conn_info info = { .size = sizeof info };

    if (qp_is_reliable(path->qp) && !path->is_inbound) {
        end_reliable_path(path, event);
    } else if (has_failed_receive(path)) {
        qp_fail(path->qp);
    } else {
        if (path->is_dialling && weft_conn_query(path->conn, &info) == 0)
            log_lost_path(path, event, info.reason);
        path_close(path);
    }
}

/* UC and UD report no fault of the network or of the peer. */
static void on_sent(struct path *path, const weft_event *event)
{
    if (event->status && qp_is_reliable(path->qp))
        end_reliable_path(path, event);
    else
        send_finish(path->qp, (uint32_t)event->id,
                    event->status == WEFT_E_STALE ? IBV_WC_LOC_PROT_ERR : IBV_WC_SUCCESS);
}

static void on_event(const weft_event *event, void *adapter)
{
    (void)adapter;
    if (event->type == WEFT_RECV)
        receive_on_event(event->user, event);
    else if (event->type < WEFT_REQUEST)
        on_sent(event->user, event);
    else if (event->type == WEFT_REQUEST)
        on_request(event);
    else if (event->type == WEFT_CONNECTED)
        path_on_connected(event->user, event);
    else if (event->type == WEFT_CLOSED)
        on_closed(event->user, event);
}

struct adapter *adapter_get(void)
{
    return (struct adapter *)engine_get(&slot, sizeof(struct adapter), on_event);
}

static void forget_adapter(void)
{
    engine_forget(&slot);
}

__attribute__((constructor)) static void watch_for_forks(void)
{
    pthread_atfork(NULL, NULL, forget_adapter);
}

__attribute__((destructor)) static void flush_adapter(void)
{
    engine_flush(&slot);
}
