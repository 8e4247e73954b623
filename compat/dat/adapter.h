/* SPDX-License-Identifier: BSD-3-Clause */
/* Adapter names. Each stands for a line of dat.conf, and can be opened any number of times. */
#ifndef DAT_ADAPTER_H
#define DAT_ADAPTER_H

#include <dat2/udat_redirection.h>

/*
 * Created on first use of the name, and read-only afterwards, so it needs no lock. Never freed,
 * because freed handles still point to `table`.
 */
struct adapter {
    DAT_PROVIDER table;
    DAT_PROVIDER_INFO info;
    char interface[64]; /* an interface's name or address; empty for the default */
    struct adapter *next;
};

/*
 * Returns the adapter with the name and thread safety of `info`, and creates it with a copy of
 * `table` on first use. The first word of `parameters` names its interface. Returns null if memory
 * is short.
 */
const struct adapter *adapter_define(const DAT_PROVIDER_INFO *info, const char *parameters,
                                     const DAT_PROVIDER *table);

/* Returns null if no such adapter was defined. */
const struct adapter *adapter_find(const char *name, DAT_BOOLEAN thread_safe);

/* ---- provider.c ---- */

/* adapter_define() with this provider's table of functions. */
const struct adapter *provider_define_adapter(const DAT_PROVIDER_INFO *info,
                                              const char *parameters);

/* ---- extension.c ---- */

/* Implements dat_extension_op(). For DAT_IB_OPEN_QUERY_OP, `handle` is the adapter's name. */
DAT_RETURN extension_op(DAT_HANDLE handle, DAT_EXTENDED_OP op, va_list args);

/* ---- ia_handle.c, or the stock libdat2 ---- */

/*
 * Converts the provider's handle of an adapter to the handle that the program knows. Both libdat2s
 * export this function, but no header declares it.
 */
DAT_RETURN dats_get_ia_handle(DAT_IA_HANDLE handle, DAT_IA_HANDLE *other);

#endif
