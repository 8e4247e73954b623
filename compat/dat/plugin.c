/* SPDX-License-Identifier: BSD-3-Clause */
/* The entry points that make the provider a plug-in of the stock libdat2. */
#include "adapter.h"

#include <dat2/dat_registry.h>

void dat_provider_init(const DAT_PROVIDER_INFO *info, const char *parameters);
void dat_provider_fini(const DAT_PROVIDER_INFO *info);

/* A failure here shows as DAT_PROVIDER_NOT_FOUND from the dat_ia_open() that caused the call. */
void dat_provider_init(const DAT_PROVIDER_INFO *info, const char *parameters)
{
    const struct adapter *adapter = provider_define_adapter(info, parameters ? parameters : "");

    if (adapter)
        dat_registry_add_provider(&adapter->table, info);
}

void dat_provider_fini(const DAT_PROVIDER_INFO *info)
{
    const struct adapter *adapter = adapter_find(info->ia_name, info->is_thread_safe);

    if (adapter)
        dat_registry_remove_provider(&adapter->table, info);
}
