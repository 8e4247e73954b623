/* SPDX-License-Identifier: BSD-3-Clause */
/* Structs of the API that begin with their own size, so that programs and library can differ. */
#pragma once

#include <stddef.h>

/* Copies the program's options into a zeroed struct. `given` may be null. */
int sized_read(void *options, size_t size, const void *given);

/* Fills in as much of the program's struct as both sides know, and zeroes the rest. */
int sized_write(void *given, const void *info, size_t size);
