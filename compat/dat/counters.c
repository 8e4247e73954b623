/* SPDX-License-Identifier: BSD-3-Clause */
/* Reads, resets and prints the counters of adapters, endpoints and dispatchers. */
#include "counters.h"

#include <inttypes.h>
#include <string.h>

/* The counters that have no name here concern fabrics and retransmission, and stay 0. */
#define NAMED(counter) [counter] = #counter

static const char *const ia_names[DCNT_IA_ALL_COUNTERS] = {
    NAMED(DCNT_IA_PZ_CREATE),      NAMED(DCNT_IA_PZ_FREE),        NAMED(DCNT_IA_LMR_CREATE),
    NAMED(DCNT_IA_LMR_FREE),       NAMED(DCNT_IA_RMR_CREATE),     NAMED(DCNT_IA_RMR_FREE),
    NAMED(DCNT_IA_PSP_CREATE),     NAMED(DCNT_IA_PSP_CREATE_ANY), NAMED(DCNT_IA_PSP_FREE),
    NAMED(DCNT_IA_RSP_CREATE),     NAMED(DCNT_IA_RSP_FREE),       NAMED(DCNT_IA_EVD_CREATE),
    NAMED(DCNT_IA_EVD_FREE),       NAMED(DCNT_IA_EP_CREATE),      NAMED(DCNT_IA_EP_FREE),
    NAMED(DCNT_IA_SRQ_CREATE),     NAMED(DCNT_IA_SRQ_FREE),       NAMED(DCNT_IA_SP_CR),
    NAMED(DCNT_IA_SP_CR_ACCEPTED), NAMED(DCNT_IA_SP_CR_REJECTED), NAMED(DCNT_IA_MEM_ALLOC),
    NAMED(DCNT_IA_MEM_ALLOC_DATA), NAMED(DCNT_IA_MEM_FREE),       NAMED(DCNT_IA_ASYNC_ERROR),
    NAMED(DCNT_IA_ASYNC_QP_ERROR), NAMED(DCNT_IA_ASYNC_CQ_ERROR), NAMED(DCNT_IA_CM_LISTEN),
    NAMED(DCNT_IA_CM_REQ_TX),      NAMED(DCNT_IA_CM_REQ_RX),      NAMED(DCNT_IA_CM_USER_REJ_TX),
    NAMED(DCNT_IA_CM_USER_REJ_RX), NAMED(DCNT_IA_CM_ACTIVE_EST),  NAMED(DCNT_IA_CM_PASSIVE_EST),
    NAMED(DCNT_IA_CM_AH_REQ_TX),   NAMED(DCNT_IA_CM_AH_REQ_RX),   NAMED(DCNT_IA_CM_AH_RESOLVED),
    NAMED(DCNT_IA_CM_ERR),         NAMED(DCNT_IA_CM_ERR_REFUSED), NAMED(DCNT_IA_CM_ERR_TIMEOUT),
};

static const char *const ep_names[DCNT_EP_ALL_COUNTERS] = {
    NAMED(DCNT_EP_CONNECT),        NAMED(DCNT_EP_DISCONNECT),
    NAMED(DCNT_EP_POST_SEND),      NAMED(DCNT_EP_POST_SEND_DATA),
    NAMED(DCNT_EP_POST_SEND_UD),   NAMED(DCNT_EP_POST_SEND_UD_DATA),
    NAMED(DCNT_EP_POST_RECV),      NAMED(DCNT_EP_POST_RECV_DATA),
    NAMED(DCNT_EP_POST_WRITE),     NAMED(DCNT_EP_POST_WRITE_DATA),
    NAMED(DCNT_EP_POST_WRITE_IMM), NAMED(DCNT_EP_POST_WRITE_IMM_DATA),
    NAMED(DCNT_EP_POST_READ),      NAMED(DCNT_EP_POST_READ_DATA),
    NAMED(DCNT_EP_POST_CMP_SWAP),  NAMED(DCNT_EP_POST_FETCH_ADD),
    NAMED(DCNT_EP_RECV),           NAMED(DCNT_EP_RECV_DATA),
    NAMED(DCNT_EP_RECV_UD),        NAMED(DCNT_EP_RECV_UD_DATA),
    NAMED(DCNT_EP_RECV_IMM),       NAMED(DCNT_EP_RECV_IMM_DATA),
    NAMED(DCNT_EP_RECV_RDMA_IMM),  NAMED(DCNT_EP_RECV_RDMA_IMM_DATA),
};

static const char *const evd_names[DCNT_EVD_ALL_COUNTERS] = {
    NAMED(DCNT_EVD_WAIT),          NAMED(DCNT_EVD_WAIT_BLOCKED),
    NAMED(DCNT_EVD_WAIT_NOTIFY),   NAMED(DCNT_EVD_DEQUEUE),
    NAMED(DCNT_EVD_DEQUEUE_FOUND), NAMED(DCNT_EVD_DEQUEUE_NOT_FOUND),
    NAMED(DCNT_EVD_DEQUEUE_POLL),  NAMED(DCNT_EVD_DEQUEUE_POLL_FOUND),
    NAMED(DCNT_EVD_CONN_CALLBACK), NAMED(DCNT_EVD_DTO_CALLBACK),
};

/* The counters from `first` up to `end` of one object. */
struct selection {
    DAT_UINT64 *values;
    const char *const *names;
    int first, end;
};

static DAT_RETURN select_counters(weft_context *locked, DAT_HANDLE handle, int which,
                                  struct selection *chosen)
{
    struct ia *ia = object_find(locked, handle, KIND_IA);
    struct ep *ep = object_find(locked, handle, KIND_EP);
    struct evd *evd = object_find(locked, handle, KIND_EVD);

    if (ia)
        *chosen = (struct selection){ ia->counters, ia_names, 0, DCNT_IA_ALL_COUNTERS };
    else if (ep)
        *chosen = (struct selection){ ep->counters, ep_names, 0, DCNT_EP_ALL_COUNTERS };
    else if (evd)
        *chosen = (struct selection){ evd->counters, evd_names, 0, DCNT_EVD_ALL_COUNTERS };
    else
        return BAD_HANDLE_AT(1);

    if (which < 0 || which > chosen->end)
        return BAD_ARGUMENT(2);
    if (which < chosen->end) {
        chosen->first = which;
        chosen->end = which + 1;
    }
    return DAT_SUCCESS;
}

/* Copies the chosen counters to `values`, each at its own index. */
static DAT_RETURN copy_counters(DAT_HANDLE handle, int which, DAT_UINT64 *values, bool reset,
                                struct selection *chosen)
{
    SCOPED_LOCK locked = lock_adapter_of(handle);
    DAT_RETURN status = select_counters(locked, handle, which, chosen);

    if (status)
        return status;
    if (!values)
        return BAD_ARGUMENT(3);
    size_t size = (size_t)(chosen->end - chosen->first) * sizeof(*values);
    memcpy(&values[chosen->first], &chosen->values[chosen->first], size);
    if (reset)
        memset(&chosen->values[chosen->first], 0, size);
    return DAT_SUCCESS;
}

DAT_RETURN counters_query(DAT_HANDLE handle, int which, DAT_UINT64 *values, bool reset)
{
    struct selection chosen;

    return copy_counters(handle, which, values, reset, &chosen);
}

/* Prints from a copy, because output may block and must not do so under the adapter's lock. */
DAT_RETURN counters_print(DAT_HANDLE handle, int which, bool reset)
{
    DAT_UINT64 values[DCNT_IA_ALL_COUNTERS];
    struct selection chosen;
    DAT_RETURN status = copy_counters(handle, which, values, reset, &chosen);

    if (status)
        return status;
    for (int i = chosen.first; i < chosen.end; i++) {
        if (values[i])
            printf("%s = %" PRIu64 "\n", chosen.names[i], values[i]);
    }
    return DAT_SUCCESS;
}
