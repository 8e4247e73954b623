/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Takes the place of module.c in libweft.a. A module links to libweft.so, so it would bring a
 * second engine, which knows none of this one's handles.
 */
#include "base/error.h"
#include "base/module.h"

const void *module_load(const char *name)
{
    error_record("%s is a module, which the static libweft cannot load; link to libweft.so", name);
    return NULL;
}
