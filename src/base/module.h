/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Loadable modules. A transport or pipe that needs a library which only some hosts have is built
 * as a module, so that libweft itself needs only libc. exports.h lists what a module may import.
 */
#pragma once

#include "weft.h"

struct module {
    const char *version; /* WEFT_VERSION */
    const void *table;   /* a struct transport_ops or a struct pipe_kind */
};

/* Defines the symbol that module_load() looks up. Use it in one file of each module. */
#define DEFINE_MODULE(table)                                                                       \
    WEFT_API extern const struct module weft_module;                                               \
    const struct module weft_module = { WEFT_VERSION, &(table) }

/*
 * Loads weft/weft-NAME.so from libweft's directory and returns the module's table. A module is
 * never unloaded. On failure, records the error and returns null.
 */
const void *module_load(const char *name);
