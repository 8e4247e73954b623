/* SPDX-License-Identifier: BSD-3-Clause */
/* Local memory regions. */
#include "region.h"

#include "mapping.h"

/* Fills in the address and length from the region's description, and checks the mapping. */
static DAT_RETURN resolve_lmr_memory(const struct ia *ia, DAT_LMR_PARAM *param)
{
    const struct lmr *model;

    switch (param->mem_type) {
    case DAT_MEM_TYPE_VIRTUAL:
        param->registered_address = (uintptr_t)param->region_desc.for_va;
        break;
    case DAT_MEM_TYPE_SHARED_VIRTUAL:
        param->registered_address = (uintptr_t)param->region_desc.for_shared_memory.virtual_address;
        break;
    case DAT_MEM_TYPE_LMR:
        model = object_find(ia->context, param->region_desc.for_lmr_handle, KIND_LMR);
        if (!model)
            return BAD_HANDLE(LMR);
        param->registered_address = model->param.registered_address;
        param->length = model->param.length;
        break;
    default:
        return BAD_ARGUMENT(2);
    }
    if (param->length == 0)
        return FAILURE(DAT_LENGTH_ERROR, DAT_INVALID_ARG4);
    if (!mapping_allows(pointer_to(param->registered_address), param->length,
                        param->mem_priv &
                            (DAT_MEM_PRIV_LOCAL_WRITE_FLAG | REMOTE_WRITE_PRIVILEGES)))
        return BAD_ARGUMENT(3);
    param->registered_size = param->length;
    return DAT_SUCCESS;
}

/* Creates the region that `param` describes, and fills in the rest of `param`. */
static DAT_RETURN lmr_new(struct pz *pz, DAT_LMR_PARAM *param, DAT_LMR_HANDLE *lmr_handle)
{
    struct ia *ia = pz->base.ia;
    DAT_RETURN status = resolve_lmr_memory(ia, param);
    if (status)
        return status;

    struct lmr *lmr = object_new(ia, KIND_LMR, sizeof(*lmr));
    if (!lmr)
        return NO_MEMORY;
    status = pz_register(pz, param->registered_address, param->length, param->mem_priv,
                         &lmr->region, &param->rmr_context);
    if (status) {
        object_free(&lmr->base);
        return status;
    }
    param->lmr_context = object_number(&lmr->base);
    lmr->param = *param;
    lmr->pz = object_swap_ref(NULL, pz);
    ia->counters[DCNT_IA_LMR_CREATE]++;
    *lmr_handle = lmr->base.handle;
    return DAT_SUCCESS;
}

DAT_RETURN dat_lmr_create(DAT_IA_HANDLE ia_handle, DAT_MEM_TYPE type,
                          DAT_REGION_DESCRIPTION description, DAT_VLEN length,
                          DAT_PZ_HANDLE pz_handle, DAT_MEM_PRIV_FLAGS privileges,
                          DAT_VA_TYPE va_type, DAT_LMR_HANDLE *lmr_handle,
                          DAT_LMR_CONTEXT *lmr_context, DAT_RMR_CONTEXT *rmr_context,
                          DAT_VLEN *registered_size, DAT_VADDR *registered_address)
{
    SCOPED_LOCK locked = lock_adapter_of(ia_handle);
    struct pz *pz = object_find(locked, pz_handle, KIND_PZ);
    DAT_LMR_PARAM param = { .mem_type = type,
                            .region_desc = description,
                            .length = length,
                            .pz_handle = pz_handle,
                            .mem_priv = privileges };

    if (!object_find(locked, ia_handle, KIND_IA))
        return BAD_HANDLE(IA);
    if (!pz)
        return BAD_HANDLE(PZ);
    if (privileges & ~KNOWN_PRIVILEGES)
        return BAD_ARGUMENT(6);
    if (va_type != DAT_VA_TYPE_VA)
        return UNSUPPORTED;
    if (!lmr_handle)
        return BAD_ARGUMENT(8);
    DAT_RETURN status = lmr_new(pz, &param, lmr_handle);
    if (status)
        return status;

    if (lmr_context)
        *lmr_context = param.lmr_context;
    if (rmr_context)
        *rmr_context = param.rmr_context;
    if (registered_size)
        *registered_size = param.registered_size;
    if (registered_address)
        *registered_address = param.registered_address;
    return DAT_SUCCESS;
}

DAT_RETURN dat_lmr_query(DAT_LMR_HANDLE lmr_handle, DAT_LMR_PARAM_MASK mask, DAT_LMR_PARAM *param)
{
    SCOPED_LOCK locked = lock_adapter_of(lmr_handle);
    const struct lmr *lmr = object_find(locked, lmr_handle, KIND_LMR);
    DAT_RETURN status = lmr ? check_query(mask, DAT_LMR_FIELD_ALL, param) : BAD_HANDLE(LMR);

    if (status)
        return status;
    *param = lmr->param;
    param->ia_handle = ia_public_handle(lmr->base.ia);
    return DAT_SUCCESS;
}

DAT_RETURN dat_lmr_free(DAT_LMR_HANDLE lmr_handle)
{
    SCOPED_LOCK locked = lock_adapter_of(lmr_handle);
    struct lmr *lmr = object_find(locked, lmr_handle, KIND_LMR);

    if (!lmr)
        return BAD_HANDLE(LMR);
    if (lmr->base.users)
        return BAD_STATE(LMR_IN_USE);
    weft_region_close(lmr->region);
    object_swap_ref(lmr->pz, NULL);
    lmr->base.ia->counters[DCNT_IA_LMR_FREE]++;
    object_free(&lmr->base);
    return DAT_SUCCESS;
}

/* Memory is coherent. Taking the lock orders the caller's accesses with those made for peers. */
DAT_RETURN dat_lmr_sync_rdma_read(DAT_IA_HANDLE ia_handle, const DAT_LMR_TRIPLET *segments,
                                  DAT_VLEN count)
{
    SCOPED_LOCK locked = lock_adapter_of(ia_handle);
    const struct ia *ia = object_find(locked, ia_handle, KIND_IA);

    if (!ia)
        return BAD_HANDLE(IA);
    for (DAT_VLEN i = 0; i < count; i++) {
        const struct lmr *lmr = segments ? lmr_of_segment(ia, &segments[i]) : NULL;
        if (!lmr || !lmr_covers(lmr, &segments[i]))
            return BAD_ARGUMENT(2);
    }
    return DAT_SUCCESS;
}

DAT_RETURN dat_lmr_sync_rdma_write(DAT_IA_HANDLE ia_handle, const DAT_LMR_TRIPLET *segments,
                                   DAT_VLEN count)
{
    return dat_lmr_sync_rdma_read(ia_handle, segments, count);
}
