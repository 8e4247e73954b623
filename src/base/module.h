/* SPDX-License-Identifier: BSD-3-Clause */
/* Loadable modules, which keep libweft free of the libraries that only some hosts have. */
#pragma once

#include "weft.h"

struct module {
    const char *version; /* WEFT_VERSION */
    const void *table;   /* a struct transport_ops or a struct pipe_kind */
};

/* In one file of each module. */
#define DEFINE_MODULE(table)                                                                       \
    WEFT_API extern const struct module weft_module;                                               \
    const struct module weft_module = { WEFT_VERSION, &(table) }

/* The table of weft/weft-NAME.so beside libweft, which then stays loaded; or null and an error. */
const void *module_load(const char *name);
