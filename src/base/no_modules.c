/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Replaces module.c in libweft.a. A module links to libweft.so, so loading one would bring in a
 * second engine, which knows none of this engine's handles.
 */
#include "base/error.h"
#include "base/module.h"

const void *module_load(const char *name)
{
    error_record("%s is a module, which the static libweft cannot load; link to libweft.so", name);
    return NULL;
}
