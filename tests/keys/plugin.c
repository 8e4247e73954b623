/* SPDX-License-Identifier: BSD-3-Clause */
/* A library that calls back into its program while the dynamic loader's lock is held. */
#include "keys.h"

__attribute__((constructor)) static void on_load(void)
{
    while_loading();
}
