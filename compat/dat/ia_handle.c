/* SPDX-License-Identifier: BSD-3-Clause */
/* The drop-in's dats_get_ia_handle(). The plug-in calls that of the stock libdat2 instead. */
#include "ia.h"

/* Programs hold the provider's own handle, so there is nothing to convert. */
DAT_RETURN dats_get_ia_handle(DAT_IA_HANDLE handle, DAT_IA_HANDLE *other)
{
    SCOPED_LOCK locked = lock_adapter_of(handle);

    if (!object_find(locked, handle, KIND_IA))
        return BAD_HANDLE(IA);
    if (!other)
        return BAD_ARGUMENT(2);
    *other = handle;
    return DAT_SUCCESS;
}
