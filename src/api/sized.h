/* SPDX-License-Identifier: BSD-3-Clause */
/* Structs of the API that begin with their own size, so that programs and library can differ. */
#pragma once

#include <stddef.h>

/* Lays the caller's options, which may be null, over zeroes. */
int sized_read(void *options, size_t size, const void *given);

/* Fills in as much of the caller's struct as both sides know, and zeroes the rest. */
int sized_write(void *given, const void *info, size_t size);
