/* SPDX-License-Identifier: BSD-3-Clause */
/* The provider's table of functions, through which the stock libdat2 makes its calls. */
#include "ia.h"

/* The stock libdat2 passes only the name, so each thread safety has an open function of its own. */
static DAT_RETURN open_thread_safe(DAT_NAME_PTR name, DAT_COUNT async_qlen,
                                   DAT_EVD_HANDLE *async_evd, DAT_IA_HANDLE *ia_handle)
{
    return ia_open(adapter_find(name, DAT_TRUE), async_qlen, async_evd, ia_handle);
}

static DAT_RETURN open_not_thread_safe(DAT_NAME_PTR name, DAT_COUNT async_qlen,
                                       DAT_EVD_HANDLE *async_evd, DAT_IA_HANDLE *ia_handle)
{
    return ia_open(adapter_find(name, DAT_FALSE), async_qlen, async_evd, ia_handle);
}

/* There is no failover between adapters. */
static DAT_RETURN ia_is_ha_related(DAT_IA_HANDLE ia_handle, DAT_NAME_PTR name, DAT_BOOLEAN *related)
{
    SCOPED_LOCK locked = lock_adapter_of(ia_handle);

    if (!object_find(locked, ia_handle, KIND_IA))
        return BAD_HANDLE(IA);
    if (!name || !related)
        return BAD_ARGUMENT(name ? 3 : 2);
    *related = DAT_FALSE;
    return DAT_SUCCESS;
}

#define FILL(NAME, name) .name##_func = dat_##name,
static const DAT_PROVIDER provider_table = { .ia_ha_related_func = ia_is_ha_related,
                                             .handle_extendedop_func = extension_op,
                                             WEFT_DAT_SLOTS(FILL) };
#undef FILL

const struct adapter *provider_define_adapter(const DAT_PROVIDER_INFO *info, const char *parameters)
{
    DAT_PROVIDER table = provider_table;

    table.ia_open_func = info->is_thread_safe ? open_thread_safe : open_not_thread_safe;
    return adapter_define(info, parameters, &table);
}
