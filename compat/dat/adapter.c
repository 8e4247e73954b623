/* SPDX-License-Identifier: BSD-3-Clause */
/* The adapters known by name, each with its copy of the provider's table. */
#include "ia.h"

#include <stdlib.h>
#include <string.h>

/* Only grows. Two threads may add the same name; the later copy is then the one found. */
static _Atomic(struct adapter *) adapters;

const struct adapter *adapter_find(const char *name, DAT_BOOLEAN thread_safe)
{
    for (const struct adapter *adapter = atomic_load(&adapters); adapter; adapter = adapter->next) {
        if (adapter->info.is_thread_safe == thread_safe && !strcmp(adapter->info.ia_name, name))
            return adapter;
    }
    return NULL;
}

/* The stock libdat2 passes only the name, so the slot itself tells the thread safety. */
static DAT_RETURN open_thread_safe(DAT_NAME_PTR name, DAT_COUNT async_qlen,
                                   DAT_EVD_HANDLE *async_evd, DAT_IA_HANDLE *ia_handle)
{
    return ia_open(adapter_find(name, DAT_TRUE), async_qlen, async_evd, ia_handle);
}

static DAT_RETURN open_plain(DAT_NAME_PTR name, DAT_COUNT async_qlen, DAT_EVD_HANDLE *async_evd,
                             DAT_IA_HANDLE *ia_handle)
{
    return ia_open(adapter_find(name, DAT_FALSE), async_qlen, async_evd, ia_handle);
}

/* No adapter takes over when another fails. */
static DAT_RETURN is_related(DAT_IA_HANDLE ia_handle, DAT_NAME_PTR name, DAT_BOOLEAN *related)
{
    HELD held = hold(ia_handle);

    if (!find(held, ia_handle, KIND_IA))
        return BAD_HANDLE(IA);
    if (!name || !related)
        return BAD_ARGUMENT(name ? 3 : 2);
    *related = DAT_FALSE;
    return DAT_SUCCESS;
}

#define FILL(NAME, name) .name##_func = dat_##name,
static const DAT_PROVIDER table = { .ia_ha_related_func = is_related,
                                    .handle_extendedop_func = extension_op,
                                    WEFT_DAT_SLOTS(FILL) };
#undef FILL

const struct adapter *adapter_define(const DAT_PROVIDER_INFO *info, const char *parameters)
{
    const struct adapter *known = adapter_find(info->ia_name, info->is_thread_safe);
    if (known)
        return known;

    struct adapter *adapter = malloc(sizeof(*adapter));
    if (!adapter)
        return NULL;
    *adapter = (struct adapter){ .table = table, .info = *info, .next = atomic_load(&adapters) };
    adapter->table.device_name = adapter->info.ia_name;
    adapter->table.ia_open_func = info->is_thread_safe ? open_thread_safe : open_plain;
    snprintf(adapter->interface, sizeof(adapter->interface), "%.*s",
             (int)strcspn(parameters, " \t"), parameters);
    while (!atomic_compare_exchange_weak(&adapters, &adapter->next, adapter))
        continue;
    return adapter;
}
