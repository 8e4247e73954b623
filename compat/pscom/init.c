/* SPDX-License-Identifier: BSD-3-Clause */
/* pscom_init(): checks the ABI version, and initialises the library once. */
#include <stdlib.h>

#include "connection.h"
#include "log.h"
#include "settings.h"

static void initialise_library(void)
{
    library_reset();
    settings_load();
    pthread_atfork(NULL, NULL, library_reset);
    atexit(shutdown_at_exit);
}

pscom_err_t pscom_init(int pscom_version)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    if (pscom_version < PSCOM_VERSION - PSCOM_ABI_VERSION_MINOR || pscom_version > PSCOM_VERSION) {
        log_line(LOG_ALWAYS,
                 "the program was built for ABI 0x%04x, but this library has 0x%04x; build it "
                 "against pscom 6.0 without CUDA",
                 (unsigned)pscom_version, PSCOM_VERSION);
        return PSCOM_ERR_UNSUPPORTED_VERSION;
    }
    pthread_once(&once, initialise_library);
    return PSCOM_SUCCESS;
}

pscom_err_t pscom_init_thread(int pscom_version)
{
    if (!library.threaded)
        library.threaded = true;
    return pscom_init(pscom_version);
}

int pscom_is_cuda_enabled(void)
{
    return 0;
}
