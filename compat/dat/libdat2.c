/* SPDX-License-Identifier: BSD-3-Clause */
/* The drop-in libdat2's entry points, and its registry, which needs no dat.conf. */
#include "ia.h"

#include <dat2/dat_registry.h>
#include <string.h>

#define NOT_FOUND(why) FAILURE(DAT_PROVIDER_NOT_FOUND, why)

static const DAT_PROVIDER_INFO own_info = { "weft", DAT_VERSION_MAJOR, DAT_VERSION_MINOR,
                                            DAT_THREADSAFE };

/* The names in the stock dat.conf of DAT 2.0, and in that of DAT 1.2. */
static bool is_stock_name(const char *name)
{
    return strstr(name, "ofa-v2-") == name || strstr(name, "OpenIB-") == name;
}

static DAT_RETURN check_adapter_name(const char *name, int position)
{
    if (!name || strlen(name) >= DAT_NAME_MAX_LENGTH)
        return BAD_ARGUMENT(position);
    if (strcmp(name, own_info.ia_name) && !is_stock_name(name))
        return NOT_FOUND(DAT_NAME_NOT_REGISTERED);
    return DAT_SUCCESS;
}

static DAT_RETURN adapter_for_name(const char *name, DAT_BOOLEAN thread_safe,
                                   const struct adapter **adapter)
{
    DAT_PROVIDER_INFO info = own_info;
    DAT_RETURN status = check_adapter_name(name, 1);

    if (status)
        return status;
    snprintf(info.ia_name, sizeof(info.ia_name), "%s", name);
    info.is_thread_safe = thread_safe ? DAT_TRUE : DAT_FALSE;
    *adapter = provider_define_adapter(&info, "");
    return *adapter ? DAT_SUCCESS : NO_MEMORY;
}

DAT_RETURN dat_ia_openv(DAT_NAME_PTR name, DAT_COUNT async_qlen, DAT_EVD_HANDLE *async_evd,
                        DAT_IA_HANDLE *ia_handle, DAT_UINT32 major, DAT_UINT32 minor,
                        DAT_BOOLEAN thread_safe)
{
    const struct adapter *adapter = NULL;
    DAT_RETURN status = adapter_for_name(name, thread_safe, &adapter);

    if (status)
        return status;
    if (major != DAT_VERSION_MAJOR)
        return NOT_FOUND(DAT_MAJOR_NOT_FOUND);
    if (minor > DAT_VERSION_MINOR)
        return NOT_FOUND(DAT_MINOR_NOT_FOUND);
    return ia_open(adapter, async_qlen, async_evd, ia_handle);
}

static DAT_RETURN open_by_extension(DAT_EXTENDED_OP op, va_list args)
{
    char *name = va_arg(args, char *);
    const struct adapter *adapter;
    DAT_RETURN status = adapter_for_name(name, DAT_THREADSAFE, &adapter);

    return status ? status : extension_op(name, op, args);
}

DAT_RETURN dat_extension_op(DAT_HANDLE handle, DAT_EXTENDED_OP op, ...)
{
    va_list args;

    va_start(args, op);
    DAT_RETURN status =
        op == DAT_IB_OPEN_QUERY_OP ? open_by_extension(op, args) : extension_op(handle, op, args);
    va_end(args);
    return status;
}

/* The stock names are aliases. Listing them would make an MPI open one adapter many times. */
DAT_RETURN dat_registry_list_providers(DAT_COUNT room, DAT_COUNT *count, DAT_PROVIDER_INFO *list[])
{
    if (!count)
        return BAD_ARGUMENT(2);
    *count = 1;
    if (room < 1)
        return BAD_ARGUMENT(1);
    if (!list || !list[0])
        return BAD_ARGUMENT(3);
    *list[0] = own_info;
    return DAT_SUCCESS;
}

DAT_RETURN dat_registry_providers_related(DAT_NAME_PTR first, DAT_NAME_PTR second,
                                          DAT_HA_RELATIONSHIP *relationship)
{
    DAT_RETURN status;

    if ((status = check_adapter_name(first, 1)) || (status = check_adapter_name(second, 2)))
        return status;
    if (!relationship)
        return BAD_ARGUMENT(3);
    *relationship = DAT_HA_FALSE;
    return DAT_SUCCESS;
}

/* No other provider is hosted, because its handles could not be told from invalid pointers. */
DAT_RETURN dat_registry_add_provider(const DAT_PROVIDER *provider, const DAT_PROVIDER_INFO *info)
{
    return provider && info ? UNSUPPORTED : BAD_ARGUMENT(provider ? 2 : 1);
}

DAT_RETURN dat_registry_remove_provider(const DAT_PROVIDER *provider, const DAT_PROVIDER_INFO *info)
{
    return provider && info ? NOT_FOUND(DAT_NAME_NOT_REGISTERED) : BAD_ARGUMENT(provider ? 2 : 1);
}
