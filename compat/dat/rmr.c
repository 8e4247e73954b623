/* SPDX-License-Identifier: BSD-3-Clause */
/* Remote memory regions (RMR), which are DAT's memory windows, and their bindings. */
#include "dto.h"

void binding_close(struct binding *binding)
{
    if (binding->lmr)
        weft_region_close(binding->region);
    object_swap_ref(binding->lmr, NULL);
    *binding = (struct binding){ 0 };
}

DAT_RETURN binding_open(struct binding *binding, const struct pz *pz, struct lmr *lmr)
{
    const DAT_LMR_TRIPLET *segment = &binding->segment;

    if (!lmr)
        return BAD_HANDLE(LMR);
    if (lmr->pz != pz)
        return FAILURE(DAT_PROTECTION_VIOLATION, DAT_NO_SUBTYPE);
    if (!lmr_covers(lmr, segment))
        return BAD_ARGUMENT(3);
    if (binding->privileges & REMOTE_WRITE_PRIVILEGES &&
        !(lmr->param.mem_priv & DAT_MEM_PRIV_LOCAL_WRITE_FLAG))
        return FAILURE(DAT_PRIVILEGES_VIOLATION, DAT_PRIVILEGES_RDMA_WRITE);

    DAT_RETURN status = pz_register(pz, segment->virtual_address, segment->segment_length,
                                    binding->privileges, &binding->region, &binding->key);
    if (status == DAT_SUCCESS)
        binding->lmr = object_swap_ref(NULL, lmr);
    return status;
}

DAT_RETURN dat_rmr_create(DAT_PZ_HANDLE pz_handle, DAT_RMR_HANDLE *rmr_handle)
{
    SCOPED_LOCK locked = lock_adapter_of(pz_handle);
    struct pz *pz = object_find(locked, pz_handle, KIND_PZ);

    if (!pz)
        return BAD_HANDLE(PZ);
    if (!rmr_handle)
        return BAD_ARGUMENT(2);
    struct rmr *rmr = object_new(pz->base.ia, KIND_RMR, sizeof(*rmr));
    if (!rmr)
        return NO_MEMORY;
    rmr->pz = object_swap_ref(NULL, pz);
    pz->base.ia->counters[DCNT_IA_RMR_CREATE]++;
    *rmr_handle = rmr->base.handle;
    return DAT_SUCCESS;
}

DAT_RETURN dat_rmr_query(DAT_RMR_HANDLE rmr_handle, DAT_RMR_PARAM_MASK mask, DAT_RMR_PARAM *param)
{
    SCOPED_LOCK locked = lock_adapter_of(rmr_handle);
    const struct rmr *rmr = object_find(locked, rmr_handle, KIND_RMR);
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

void rmr_on_bound(struct ep *ep, const weft_event *event)
{
    const struct pending_bind *pending = ring_pop(&ep->binds);
    struct rmr *rmr = object_find(ep->base.ia->context, pending->rmr, KIND_RMR);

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
    SCOPED_LOCK locked = lock_adapter_of(rmr_handle);
    struct rmr *rmr = object_find(locked, rmr_handle, KIND_RMR);

    if (!rmr)
        return BAD_HANDLE(RMR);
    binding_close(&rmr->binding);
    object_swap_ref(rmr->pz, NULL);
    rmr->base.ia->counters[DCNT_IA_RMR_FREE]++;
    object_free(&rmr->base);
    return DAT_SUCCESS;
}
