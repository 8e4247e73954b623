/* SPDX-License-Identifier: BSD-3-Clause */
/* Protection zones. */
#include "region.h"

DAT_RETURN dat_pz_create(DAT_IA_HANDLE ia_handle, DAT_PZ_HANDLE *pz_handle)
{
    SCOPED_LOCK locked = lock_adapter_of(ia_handle);
    struct ia *ia = object_find(locked, ia_handle, KIND_IA);

    if (!ia)
        return BAD_HANDLE(IA);
    if (!pz_handle)
        return BAD_ARGUMENT(2);
    struct pz *pz = object_new(ia, KIND_PZ, sizeof(*pz));
    if (!pz)
        return NO_MEMORY;
    ia->counters[DCNT_IA_PZ_CREATE]++;
    *pz_handle = pz->base.handle;
    return DAT_SUCCESS;
}

DAT_RETURN dat_pz_query(DAT_PZ_HANDLE pz_handle, DAT_PZ_PARAM_MASK mask, DAT_PZ_PARAM *param)
{
    SCOPED_LOCK locked = lock_adapter_of(pz_handle);
    const struct pz *pz = object_find(locked, pz_handle, KIND_PZ);
    DAT_RETURN status = pz ? check_query(mask, DAT_PZ_FIELD_ALL, param) : BAD_HANDLE(PZ);

    if (status == DAT_SUCCESS)
        param->ia_handle = ia_public_handle(pz->base.ia);
    return status;
}

DAT_RETURN dat_pz_free(DAT_PZ_HANDLE pz_handle)
{
    SCOPED_LOCK locked = lock_adapter_of(pz_handle);
    struct pz *pz = object_find(locked, pz_handle, KIND_PZ);

    if (!pz)
        return BAD_HANDLE(PZ);
    if (pz->base.users)
        return BAD_STATE(PZ_IN_USE);
    pz->base.ia->counters[DCNT_IA_PZ_FREE]++;
    object_free(&pz->base);
    return DAT_SUCCESS;
}

DAT_RETURN pz_register(const struct pz *pz, DAT_VADDR address, DAT_VLEN length,
                       DAT_MEM_PRIV_FLAGS privileges, weft_region **region, DAT_RMR_CONTEXT *key)
{
    weft_region_options options = { sizeof(options), .domain = object_number(&pz->base) };
    weft_region_info info = { sizeof(info) };
    uint32_t rights = 0;

    if (privileges & DAT_MEM_PRIV_REMOTE_READ_FLAG)
        rights |= WEFT_ALLOW_READ;
    if (privileges & DAT_MEM_PRIV_REMOTE_WRITE_FLAG)
        rights |= WEFT_ALLOW_WRITE;
    if (privileges & DAT_IB_MEM_PRIV_REMOTE_ATOMIC)
        rights |= WEFT_ALLOW_ATOMIC;
    int result = weft_region_register(pz->base.ia->context, pointer_to(address), length, rights,
                                      &options, region);
    if (result < 0)
        return status_of(result);
    weft_region_query(*region, &info);
    *key = info.remote.key;
    return DAT_SUCCESS;
}
