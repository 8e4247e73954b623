/* SPDX-License-Identifier: BSD-3-Clause */
/* Endpoints: creating, querying, modifying, resetting and freeing them. */
#include "datagram.h"
#include "dto.h"

static const DAT_EP_ATTR default_attr = {
    .service_type = DAT_SERVICE_TYPE_RC,
    .max_message_size = UINT32_MAX,
    .max_rdma_size = UINT32_MAX,
    .max_recv_dtos = 16,
    .max_request_dtos = 16,
    .max_recv_iov = 4,
    .max_request_iov = 4,
    .max_rdma_read_in = 4,
    .max_rdma_read_out = 4,
    .srq_soft_hw = DAT_HW_DEFAULT,
    .max_rdma_read_iov = 4,
    .max_rdma_write_iov = 4,
};

/* Whether a reserved service point or a connection request has claimed the endpoint. */
static bool ep_is_claimed(const struct ep *ep)
{
    return ep->state == DAT_EP_STATE_RESERVED ||
           ep->state == DAT_EP_STATE_PASSIVE_CONNECTION_PENDING ||
           ep->state == DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING;
}

/* ---- The endpoint's Weft objects ---- */

static void ep_close_native(struct ep *ep)
{
    datagram_close_routes(ep);
    if (ep->conn)
        weft_conn_close(ep->conn);
    if (ep->pool)
        weft_pool_close(ep->pool);
}

/* Opens a new connection or pool for the settings of `wanted`. A failure changes nothing. */
static DAT_RETURN ep_reopen_native(struct ep *ep, const struct ep *wanted)
{
    weft_conn *conn = NULL;
    weft_pool *pool = NULL;
    DAT_RETURN status = DAT_SUCCESS;

    if (!ep_is_datagram(wanted))
        status = ep_open_conn(wanted, &ep->base, &conn);
    else if (!wanted->srq)
        status = status_of(weft_pool_open(ep->base.ia->context, NULL, &pool));
    if (status)
        return status;
    ep_close_native(ep);
    ep->conn = conn;
    ep->pool = pool;
    ep->requests = 0;
    return DAT_SUCCESS;
}

/* ---- Configuration. `wanted` is a temporary endpoint that only carries the new settings ---- */

static bool is_within(DAT_COUNT value, DAT_COUNT limit)
{
    return value >= 0 && value <= limit;
}

/* Sizes and read counts are not enforced: programs leave them 0, or exceed their own. */
static bool ep_attr_is_valid(const DAT_EP_ATTR *attr)
{
    return (attr->service_type == DAT_SERVICE_TYPE_RC ||
            attr->service_type == (DAT_SERVICE_TYPE)DAT_IB_SERVICE_TYPE_UD) &&
           is_within(attr->max_recv_dtos, MAX_DTOS) &&
           is_within(attr->max_request_dtos, MAX_DTOS) &&
           is_within(attr->max_recv_iov, MAX_SEGMENTS) &&
           is_within(attr->max_request_iov, MAX_SEGMENTS) &&
           !((attr->recv_completion_flags | attr->request_completion_flags) &
             ~KNOWN_COMPLETION_FLAGS);
}

/* Sets the zone and dispatchers of `wanted` from the handles in `param`; each may be null. */
static DAT_RETURN resolve_ep_handles(struct ep *wanted, const DAT_EP_PARAM *param)
{
    const struct ia *ia = wanted->base.ia;

    wanted->pz = object_find(ia->context, param->pz_handle, KIND_PZ);
    wanted->recv_evd = evd_find(ia, param->recv_evd_handle, DAT_EVD_DTO_FLAG);
    wanted->request_evd = evd_find(ia, param->request_evd_handle, DAT_EVD_DTO_FLAG);
    wanted->connect_evd = evd_find(ia, param->connect_evd_handle, DAT_EVD_CONNECTION_FLAG);
    if (param->pz_handle && !wanted->pz)
        return BAD_HANDLE(PZ);
    if ((param->recv_evd_handle || wanted->srq) && !wanted->recv_evd)
        return BAD_HANDLE(EVD_RECV);
    if (param->request_evd_handle && !wanted->request_evd)
        return BAD_HANDLE(EVD_REQUEST);
    if (param->connect_evd_handle && !wanted->connect_evd)
        return BAD_HANDLE(EVD_CONN);
    return DAT_SUCCESS;
}

static void apply_ep_settings(struct ep *ep, const struct ep *wanted)
{
    ep->pz = object_swap_ref(ep->pz, wanted->pz);
    ep->recv_evd = object_swap_ref(ep->recv_evd, wanted->recv_evd);
    ep->request_evd = object_swap_ref(ep->request_evd, wanted->request_evd);
    ep->connect_evd = object_swap_ref(ep->connect_evd, wanted->connect_evd);
    ep->srq = object_swap_ref(ep->srq, wanted->srq);
    ep->attr = wanted->attr;

    /* Drop the named attributes: Weft uses none, and the arrays belong to the caller. */
    ep->attr.ep_transport_specific_count = ep->attr.ep_provider_specific_count = 0;
    ep->attr.ep_transport_specific = ep->attr.ep_provider_specific = NULL;
}

/* ---- Creating and freeing ---- */

static void ep_dispose(void *object)
{
    struct ep *ep = object;

    ring_free(&ep->binds);
    ring_free(&ep->late_posts);
}

static DAT_RETURN ep_new(const struct ep *wanted, struct ep **made)
{
    struct ep *ep = object_new(wanted->base.ia, KIND_EP, sizeof(*ep));
    if (!ep)
        return NO_MEMORY;

    DAT_RETURN status = ep_reopen_native(ep, wanted);
    if (status) {
        object_free(&ep->base);
        return status;
    }
    ep->base.dispose = ep_dispose;
    ep->binds = RING_OF(struct pending_bind);
    ep->late_posts = RING_OF(weft_event);
    apply_ep_settings(ep, wanted);
    ep->base.ia->counters[DCNT_IA_EP_CREATE]++;
    *made = ep;
    return DAT_SUCCESS;
}

struct ep *ep_new_tentative(struct ia *ia, bool datagram)
{
    struct ep wanted = { .base.ia = ia, .attr = default_attr };
    struct ep *ep = NULL;

    if (datagram)
        wanted.attr.service_type = (DAT_SERVICE_TYPE)DAT_IB_SERVICE_TYPE_UD;
    if (ep_new(&wanted, &ep) == DAT_SUCCESS)
        ep->state = DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING;
    return ep;
}

void ep_free(struct ep *ep)
{
    ep_close_native(ep);
    apply_ep_settings(ep, &(struct ep){ 0 });
    ep->base.ia->counters[DCNT_IA_EP_FREE]++;
    object_free(&ep->base);
}

/* `srq_handle` is null for dat_ep_create(). */
static DAT_RETURN create_endpoint(const DAT_EP_PARAM *param, const DAT_SRQ_HANDLE *srq_handle,
                                  const DAT_EP_ATTR *attr, DAT_EP_HANDLE *ep_handle)
{
    SCOPED_LOCK locked = lock_adapter_of(param->ia_handle);
    struct ep wanted = { .base.ia = object_find(locked, param->ia_handle, KIND_IA),
                         .attr = attr ? *attr : default_attr };
    int attr_position = srq_handle ? 7 : 6;
    struct ep *ep;

    if (!wanted.base.ia)
        return BAD_HANDLE(IA);
    if (srq_handle && !(wanted.srq = object_find(locked, *srq_handle, KIND_SRQ)))
        return BAD_HANDLE(SRQ);
    DAT_RETURN status = resolve_ep_handles(&wanted, param);
    if (status)
        return status;
    if (!ep_attr_is_valid(&wanted.attr))
        return BAD_ARGUMENT(attr_position);
    if (!ep_handle)
        return BAD_ARGUMENT(attr_position + 1);
    status = ep_new(&wanted, &ep);
    if (status == DAT_SUCCESS)
        *ep_handle = ep->base.handle;
    return status;
}

DAT_RETURN dat_ep_create(DAT_IA_HANDLE ia_handle, DAT_PZ_HANDLE pz_handle, DAT_EVD_HANDLE recv_evd,
                         DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connect_evd,
                         const DAT_EP_ATTR *attr, DAT_EP_HANDLE *ep_handle)
{
    DAT_EP_PARAM param = { ia_handle, .pz_handle = pz_handle, recv_evd, request_evd, connect_evd };

    return create_endpoint(&param, NULL, attr, ep_handle);
}

DAT_RETURN dat_ep_create_with_srq(DAT_IA_HANDLE ia_handle, DAT_PZ_HANDLE pz_handle,
                                  DAT_EVD_HANDLE recv_evd, DAT_EVD_HANDLE request_evd,
                                  DAT_EVD_HANDLE connect_evd, DAT_SRQ_HANDLE srq_handle,
                                  const DAT_EP_ATTR *attr, DAT_EP_HANDLE *ep_handle)
{
    DAT_EP_PARAM param = { ia_handle, .pz_handle = pz_handle, recv_evd, request_evd, connect_evd };

    return create_endpoint(&param, &srq_handle, attr, ep_handle);
}

DAT_RETURN dat_ep_free(DAT_EP_HANDLE ep_handle)
{
    SCOPED_LOCK locked = lock_adapter_of(ep_handle);
    struct ep *ep = object_find(locked, ep_handle, KIND_EP);

    if (!ep)
        return BAD_HANDLE(EP);
    if (ep_is_claimed(ep))
        return ep_wrong_state(ep);
    ep_free(ep);
    return DAT_SUCCESS;
}

DAT_RETURN dat_ep_reset(DAT_EP_HANDLE ep_handle)
{
    SCOPED_LOCK locked = lock_adapter_of(ep_handle);
    struct ep *ep = object_find(locked, ep_handle, KIND_EP);

    if (!ep)
        return BAD_HANDLE(EP);
    if (ep->state == DAT_EP_STATE_UNCONNECTED)
        return DAT_SUCCESS;
    if (ep->state != DAT_EP_STATE_DISCONNECTED)
        return ep_wrong_state(ep);
    DAT_RETURN status = ep_reopen_native(ep, ep);
    if (status)
        return status;
    ep->state = DAT_EP_STATE_UNCONNECTED;
    ep->remote = (struct location){ 0 };
    ep->local_qualifier = 0;
    return DAT_SUCCESS;
}

/* ---- Querying and modifying ---- */

static DAT_EP_PARAM describe_ep(struct ep *ep)
{
    struct ia *ia = ep->base.ia;

    ep_resolve_remote(ep);
    return (DAT_EP_PARAM){
        .ia_handle = ia_public_handle(ia),
        .ep_state = ep->state,
        .comm = { AF_INET, ep_is_datagram(ep) ? SOCK_DGRAM : SOCK_STREAM, 0 },
        .local_ia_address_ptr = (DAT_IA_ADDRESS_PTR)&ia->address,
        .local_port_qual = ep->local_qualifier,
        .remote_ia_address_ptr = &ep->remote.address.any,
        .remote_port_qual = ep->remote.qualifier,
        .pz_handle = handle_of(ep->pz),
        .recv_evd_handle = handle_of(ep->recv_evd),
        .request_evd_handle = handle_of(ep->request_evd),
        .connect_evd_handle = handle_of(ep->connect_evd),
        .srq_handle = handle_of(ep->srq),
        .ep_attr = ep->attr,
    };
}

DAT_RETURN dat_ep_query(DAT_EP_HANDLE ep_handle, DAT_EP_PARAM_MASK mask, DAT_EP_PARAM *param)
{
    SCOPED_LOCK locked = lock_adapter_of(ep_handle);
    struct ep *ep = object_find(locked, ep_handle, KIND_EP);
    DAT_RETURN status = ep ? check_query(mask, DAT_EP_FIELD_ALL, param) : BAD_HANDLE(EP);

    if (status == DAT_SUCCESS)
        *param = describe_ep(ep);
    return status;
}

#define MODIFIABLE                                                                                 \
    (DAT_EP_FIELD_PZ_HANDLE | DAT_EP_FIELD_RECV_EVD_HANDLE | DAT_EP_FIELD_REQUEST_EVD_HANDLE |     \
     DAT_EP_FIELD_CONNECT_EVD_HANDLE | DAT_EP_FIELD_EP_ATTR_ALL)

static void merge_ep_param(DAT_EP_PARAM *to, const DAT_EP_PARAM *from, DAT_EP_PARAM_MASK mask)
{
#define TAKE(bit, member) to->member = (mask & DAT_EP_FIELD_##bit ? from : to)->member
    TAKE(PZ_HANDLE, pz_handle);
    TAKE(RECV_EVD_HANDLE, recv_evd_handle);
    TAKE(REQUEST_EVD_HANDLE, request_evd_handle);
    TAKE(CONNECT_EVD_HANDLE, connect_evd_handle);
    TAKE(EP_ATTR_SERVICE_TYPE, ep_attr.service_type);
    TAKE(EP_ATTR_MAX_MESSAGE_SIZE, ep_attr.max_message_size);
    TAKE(EP_ATTR_MAX_RDMA_SIZE, ep_attr.max_rdma_size);
    TAKE(EP_ATTR_QOS, ep_attr.qos);
    TAKE(EP_ATTR_RECV_COMPLETION_FLAGS, ep_attr.recv_completion_flags);
    TAKE(EP_ATTR_REQUEST_COMPLETION_FLAGS, ep_attr.request_completion_flags);
    TAKE(EP_ATTR_MAX_RECV_DTOS, ep_attr.max_recv_dtos);
    TAKE(EP_ATTR_MAX_REQUEST_DTOS, ep_attr.max_request_dtos);
    TAKE(EP_ATTR_MAX_RECV_IOV, ep_attr.max_recv_iov);
    TAKE(EP_ATTR_MAX_REQUEST_IOV, ep_attr.max_request_iov);
    TAKE(EP_ATTR_MAX_RDMA_READ_IN, ep_attr.max_rdma_read_in);
    TAKE(EP_ATTR_MAX_RDMA_READ_OUT, ep_attr.max_rdma_read_out);
    TAKE(EP_ATTR_SRQ_SOFT_HW, ep_attr.srq_soft_hw);
    TAKE(EP_ATTR_MAX_RDMA_READ_IOV, ep_attr.max_rdma_read_iov);
    TAKE(EP_ATTR_MAX_RDMA_WRITE_IOV, ep_attr.max_rdma_write_iov);
#undef TAKE
}

static DAT_RETURN ep_reconfigure(struct ep *ep, const struct ep *wanted)
{
    bool needs_new_conn = wanted->pz != ep->pz ||
                          wanted->attr.service_type != ep->attr.service_type ||
                          wanted->attr.max_request_dtos != ep->attr.max_request_dtos;

    /* Posted receives cannot move to another connection, and need a dispatcher. */
    if (ep->receives > 0 &&
        (needs_new_conn || !wanted->recv_evd || wanted->attr.max_recv_dtos < ep->receives))
        return BAD_STATE(EP_NOTREADY);
    DAT_RETURN status = needs_new_conn ? ep_reopen_native(ep, wanted) : DAT_SUCCESS;
    if (status == DAT_SUCCESS)
        apply_ep_settings(ep, wanted);
    return status;
}

DAT_RETURN dat_ep_modify(DAT_EP_HANDLE ep_handle, DAT_EP_PARAM_MASK mask, const DAT_EP_PARAM *param)
{
    SCOPED_LOCK locked = lock_adapter_of(ep_handle);
    struct ep *ep = object_find(locked, ep_handle, KIND_EP);
    DAT_RETURN status = ep ? check_query(mask, MODIFIABLE, param) : BAD_HANDLE(EP);

    if (status)
        return status;
    if ((ep->state != DAT_EP_STATE_UNCONNECTED && !ep_is_claimed(ep)) || !LIST_EMPTY(&ep->routes) ||
        ep->requests)
        return ep_wrong_state(ep);

    DAT_EP_PARAM merged = describe_ep(ep);
    merge_ep_param(&merged, param, mask);
    struct ep wanted = { .base.ia = ep->base.ia, .srq = ep->srq, .attr = merged.ep_attr };
    status =
        ep_attr_is_valid(&wanted.attr) ? resolve_ep_handles(&wanted, &merged) : BAD_ARGUMENT(3);
    return status ? status : ep_reconfigure(ep, &wanted);
}

static bool requests_are_done(const struct ep *ep)
{
    weft_conn_info info = { sizeof(info) };

    if (ep_is_datagram(ep))
        return ep->requests == 0;
    if (ep->state == DAT_EP_STATE_DISCONNECTED)
        return true;
    /* A suppressed request completes without an event, so ask Weft for its count. */
    return weft_conn_query(ep->conn, &info) == WEFT_OK && info.operations == ep->requests;
}

DAT_RETURN dat_ep_get_status(DAT_EP_HANDLE ep_handle, DAT_EP_STATE *state, DAT_BOOLEAN *recv_idle,
                             DAT_BOOLEAN *request_idle)
{
    SCOPED_LOCK locked = lock_adapter_of(ep_handle);
    const struct ep *ep = object_find(locked, ep_handle, KIND_EP);

    if (!ep)
        return BAD_HANDLE(EP);
    if (state)
        *state = ep->state;
    if (recv_idle)
        *recv_idle = ep->receives == 0 ? DAT_TRUE : DAT_FALSE;
    if (request_idle)
        *request_idle = requests_are_done(ep) ? DAT_TRUE : DAT_FALSE;
    return DAT_SUCCESS;
}

DAT_RETURN dat_ep_recv_query(DAT_EP_HANDLE ep_handle, DAT_COUNT *allocated, DAT_COUNT *span)
{
    SCOPED_LOCK locked = lock_adapter_of(ep_handle);
    const struct ep *ep = object_find(locked, ep_handle, KIND_EP);

    if (!ep)
        return BAD_HANDLE(EP);
    DAT_COUNT count = ep->srq ? DAT_VALUE_UNKNOWN : ep->receives;
    if (allocated)
        *allocated = count;
    if (span)
        *span = count;
    return DAT_SUCCESS;
}
