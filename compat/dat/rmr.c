/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Remote memory regions. A binding is a second region of Weft over part of an LMR's memory. It
 * takes effect at once; an empty write gives its completion a place among the endpoint's requests.
 */
#include "dto.h"

struct binding {
    struct lmr *lmr; /* null if there is none */
    weft_region *region;
    DAT_LMR_TRIPLET segment;
    DAT_MEM_PRIV_FLAGS privileges;
    DAT_RMR_CONTEXT key;
};

struct rmr {
    struct object base;
    struct pz *pz;
    struct binding binding;
};

static void binding_close(struct binding *binding)
{
    if (binding->lmr)
        weft_region_close(binding->region);
    object_swap(binding->lmr, NULL);
    *binding = (struct binding){ 0 };
}

/* Opens the segment that `binding` names, with its privileges. */
static DAT_RETURN binding_open(struct binding *binding, const struct pz *pz, struct lmr *lmr)
{
    const DAT_LMR_TRIPLET *segment = &binding->segment;

    if (!lmr)
        return BAD_HANDLE(LMR);
    if (lmr->pz != pz)
        return FAILURE(DAT_PROTECTION_VIOLATION, DAT_NO_SUBTYPE);
    if (!lmr_holds(lmr, segment))
        return BAD_ARGUMENT(3);
    if (binding->privileges & REMOTE_CHANGES &&
        !(lmr->param.mem_priv & DAT_MEM_PRIV_LOCAL_WRITE_FLAG))
        return FAILURE(DAT_PRIVILEGES_VIOLATION, DAT_PRIVILEGES_RDMA_WRITE);

    DAT_RETURN status = pz_expose(pz, segment->virtual_address, segment->segment_length,
                                  binding->privileges, &binding->region, &binding->key);
    if (status == DAT_SUCCESS)
        binding->lmr = object_swap(NULL, lmr);
    return status;
}

DAT_RETURN dat_rmr_create(DAT_PZ_HANDLE pz_handle, DAT_RMR_HANDLE *rmr_handle)
{
    HELD held = hold(pz_handle);
    struct pz *pz = find(held, pz_handle, KIND_PZ);

    if (!pz)
        return BAD_HANDLE(PZ);
    if (!rmr_handle)
        return BAD_ARGUMENT(2);
    struct rmr *rmr = object_new(pz->base.ia, KIND_RMR, sizeof(*rmr));
    if (!rmr)
        return NO_MEMORY;
    rmr->pz = object_swap(NULL, pz);
    pz->base.ia->counters[DCNT_IA_RMR_CREATE]++;
    *rmr_handle = rmr->base.handle;
    return DAT_SUCCESS;
}

DAT_RETURN dat_rmr_query(DAT_RMR_HANDLE rmr_handle, DAT_RMR_PARAM_MASK mask, DAT_RMR_PARAM *param)
{
    HELD held = hold(rmr_handle);
    const struct rmr *rmr = find(held, rmr_handle, KIND_RMR);
    DAT_RETURN status = rmr ? check_query(mask, DAT_RMR_FIELD_ALL, param) : BAD_HANDLE(RMR);

    if (status)
        return status;
    *param = (DAT_RMR_PARAM){
        .ia_handle = ia_public_handle(rmr->base.ia),
        .pz_handle = handle_of(rmr->pz),
        .lmr_triplet = rmr->binding.segment,
        .mem_priv = rmr->binding.privileges,
        .rmr_context = rmr->binding.key,
        .rmr_scope = DAT_RMR_SCOPE_PZ,
        .va_type = DAT_VA_TYPE_VA,
    };
    return DAT_SUCCESS;
}

/* Posts the operation that stands for the bind and, if that works, lets the RMR have `binding`. */
static DAT_RETURN rebind(struct rmr *rmr, struct binding *binding, struct ep *ep,
                         DAT_RMR_COOKIE cookie, DAT_COMPLETION_FLAGS flags)
{
    weft_op op = { .type = WEFT_WRITE, .flags = BIND_MARK, .id = cookie.as_64 };
    struct pending_bind *pending = ring_push(&ep->binds);
    DAT_RETURN status = NO_MEMORY;

    if (pending) {
        *pending = (struct pending_bind){ rmr->base.handle, binding->key,
                                          flags & DAT_COMPLETION_SUPPRESS_FLAG };
        status = dto_submit(ep, &op);
        if (status)
            ep->binds.count--;
    }
    if (status || ep->state == DAT_EP_STATE_DISCONNECTED) {
        binding_close(binding);
        return status;
    }
    binding_close(&rmr->binding);
    rmr->binding = *binding;
    return DAT_SUCCESS;
}

DAT_RETURN dat_rmr_bind(DAT_RMR_HANDLE rmr_handle, DAT_LMR_HANDLE lmr_handle,
                        const DAT_LMR_TRIPLET *segment, DAT_MEM_PRIV_FLAGS privileges,
                        DAT_VA_TYPE va_type, DAT_EP_HANDLE ep_handle, DAT_RMR_COOKIE cookie,
                        DAT_COMPLETION_FLAGS flags, DAT_RMR_CONTEXT *rmr_context)
{
    HELD held = hold(rmr_handle);
    struct rmr *rmr = find(held, rmr_handle, KIND_RMR);
    struct ep *ep = find(held, ep_handle, KIND_EP);
    struct binding binding = { 0 };

    if (!rmr || !ep)
        return rmr ? BAD_HANDLE(EP) : BAD_HANDLE(RMR);
    if (!segment)
        return BAD_ARGUMENT(3);
    if (privileges & ~KNOWN_PRIVILEGES)
        return BAD_ARGUMENT(4);
    if (va_type != DAT_VA_TYPE_VA)
        return UNSUPPORTED;
    if (flags & ~KNOWN_COMPLETION_FLAGS)
        return BAD_ARGUMENT(8);
    if (ep->pz != rmr->pz)
        return FAILURE(DAT_PROTECTION_VIOLATION, DAT_NO_SUBTYPE);

    DAT_RETURN status = dto_check_ready(ep);
    if (status == DAT_SUCCESS && segment->segment_length > 0) {
        binding = (struct binding){ .segment = *segment, .privileges = privileges };
        status = binding_open(&binding, rmr->pz, find(held, lmr_handle, KIND_LMR));
    }
    if (status == DAT_SUCCESS)
        status = rebind(rmr, &binding, ep, cookie, flags);
    if (status == DAT_SUCCESS && rmr_context)
        *rmr_context = binding.key;
    return status;
}

void rmr_on_bound(struct ep *ep, const weft_event *event)
{
    const struct pending_bind *pending = ring_pop(&ep->binds);
    struct rmr *rmr = find(ep->base.ia->context, pending->rmr, KIND_RMR);

    if (event->status == WEFT_OK && pending->suppressed)
        return;
    if (event->status != WEFT_OK && rmr && rmr->binding.key == pending->key)
        binding_close(&rmr->binding);
    evd_append(ep->request_evd, DAT_RMR_BIND_COMPLETION_EVENT)
        ->event_data.rmr_completion_event_data = (DAT_RMR_BIND_COMPLETION_EVENT_DATA){
        .rmr_handle = pending->rmr,
        .user_cookie.as_64 = event->id,
        .status = event->status == WEFT_OK ? DAT_RMR_BIND_SUCCESS : DAT_RMR_BIND_FAILURE,
    };
}

DAT_RETURN dat_rmr_free(DAT_RMR_HANDLE rmr_handle)
{
    HELD held = hold(rmr_handle);
    struct rmr *rmr = find(held, rmr_handle, KIND_RMR);

    if (!rmr)
        return BAD_HANDLE(RMR);
    binding_close(&rmr->binding);
    object_swap(rmr->pz, NULL);
    rmr->base.ia->counters[DCNT_IA_RMR_FREE]++;
    object_free(&rmr->base);
    return DAT_SUCCESS;
}
