/* SPDX-License-Identifier: BSD-3-Clause */
/* Adapters by name: what a line of dat.conf describes, and dat_ia_open() opens. */
#ifndef DAT_ADAPTER_H
#define DAT_ADAPTER_H

#include <dat2/udat_redirection.h>

/* Never freed, since freed handles still point to its table. */
struct adapter {
    DAT_PROVIDER table;
    DAT_PROVIDER_INFO info;
    char interface[64]; /* as for interface_address() */
    struct adapter *next;
};

/*
 * Returns the adapter of that name and thread safety, which is made on first use; null if memory is
 * short. The first word of `parameters` names its interface.
 */
const struct adapter *adapter_define(const DAT_PROVIDER_INFO *info, const char *parameters);

/* Null unless it was defined. */
const struct adapter *adapter_find(const char *name, DAT_BOOLEAN thread_safe);

/* The table's slot for dat_extension_op(). To open an adapter, `handle` is its name. */
DAT_RETURN extension_op(DAT_HANDLE handle, DAT_EXTENDED_OP op, va_list args);

/*
 * Of whichever libdat2 is in use, and in none of its headers: turns the provider's handle of an
 * adapter into the one that the program knows.
 */
DAT_RETURN dats_get_ia_handle(DAT_IA_HANDLE handle, DAT_IA_HANDLE *other);

#endif
