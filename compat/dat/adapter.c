/* SPDX-License-Identifier: BSD-3-Clause */
/* The list of adapter names, each with its copy of the provider's table. */
#include "adapter.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A lock-free list that only grows. If two threads add the same name, the later entry is found. */
static _Atomic(struct adapter *) adapters;

const struct adapter *adapter_find(const char *name, DAT_BOOLEAN thread_safe)
{
    for (const struct adapter *adapter = atomic_load(&adapters); adapter; adapter = adapter->next) {
        if (adapter->info.is_thread_safe == thread_safe && !strcmp(adapter->info.ia_name, name))
            return adapter;
    }
    return NULL;
}

const struct adapter *adapter_define(const DAT_PROVIDER_INFO *info, const char *parameters,
                                     const DAT_PROVIDER *table)
{
    const struct adapter *known = adapter_find(info->ia_name, info->is_thread_safe);
    if (known)
        return known;

    struct adapter *adapter = malloc(sizeof(*adapter));
    if (!adapter)
        return NULL;
    *adapter = (struct adapter){ .table = *table, .info = *info, .next = atomic_load(&adapters) };
    adapter->table.device_name = adapter->info.ia_name;
    snprintf(adapter->interface, sizeof(adapter->interface), "%.*s",
             (int)strcspn(parameters, " \t"), parameters);
    while (!atomic_compare_exchange_weak(&adapters, &adapter->next, adapter))
        continue;
    return adapter;
}
