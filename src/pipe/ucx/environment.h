/* SPDX-License-Identifier: BSD-3-Clause */
/* What UCX's libraries must find in the environment while they load; see module_load_with(). */
#pragma once

#include "base/module.h"

/* Their constructors act on these, so no call of UCX's API would come in time. */
static const struct module_variable ucx_environment[] = {
    { "UCX_HANDLE_ERRORS=none", .forced = true }, /* handlers for SIGSEGV and its kin */
    { "UCX_DEBUG_SIGNO=0", .forced = true },      /* one for SIGHUP */
    { "UCX_MEM_EVENTS=no", .forced = true },      /* hooks in mmap() and malloc() */
    { "UCX_VFS_ENABLE=no", .forced = false },     /* a thread that waits for a monitoring daemon */
    { "UCX_LOG_LEVEL=fatal", .forced = false },
    { "UCX_MEM_LOG_LEVEL=fatal", .forced = false },
    { NULL, .forced = false },
};
