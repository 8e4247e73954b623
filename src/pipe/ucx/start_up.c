/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Keeps UCX's libraries from installing signal handlers, memory hooks and a thread as they load.
 *
 * The constructor of libucs reads the environment and acts on it at once, before any call of UCX's
 * API is possible. Changing the environment would race with the program's threads. But between
 * reading and acting, that constructor calls ucm_set_global_opts() in libucm, so this file
 * interposes that function. The interposition works only if this module is what loads UCX: a
 * program that has loaded UCX itself keeps its own settings.
 */
#include <dlfcn.h>
#include <stdlib.h>
#include <ucm/api/ucm.h>
#include <ucs/config/global_opts.h>

#include "weft.h"

WEFT_API void ucm_set_global_opts(const ucm_global_config_t *ucm_opts)
{
    /* Modify the caller's struct in place: a copy would fix its size, which grows with UCX. */
    ucm_global_config_t *memory = (ucm_global_config_t *)ucm_opts;

    ucs_global_opts_set_value("HANDLE_ERRORS", "none"); /* no handlers for SIGSEGV and the like */
    ucs_global_opts_set_value("DEBUG_SIGNO", "0");      /* no handler for SIGHUP */
    memory->enable_events = 0;                          /* no hooks in mmap() and malloc() */

    if (!getenv("UCX_VFS_ENABLE")) /* VFS starts a thread that waits for a monitoring daemon */
        ucs_global_opts_set_value("VFS_ENABLE", "no");
    if (!getenv("UCX_LOG_LEVEL"))
        ucs_global_opts_set_value("LOG_LEVEL", "fatal");
    if (!getenv("UCX_MEM_LOG_LEVEL"))
        memory->log_level = UCS_LOG_LEVEL_FATAL;

    __typeof__(ucm_set_global_opts) *original = NULL;
    *(void **)&original = dlsym(RTLD_NEXT, "ucm_set_global_opts");
    original(memory);
}
