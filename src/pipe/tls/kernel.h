/* SPDX-License-Identifier: BSD-3-Clause */
/* Whether this host's kernel and OpenSSL together can encrypt in the kernel (kTLS). */
#pragma once

#include <stdbool.h>

bool kernel_can_encrypt(void);

/* Like kernel_can_encrypt(), but returns 0, or an error with the cause and the remedy. */
int kernel_check(void);
