/* SPDX-License-Identifier: BSD-3-Clause */
/* Whether this host's kernel and OpenSSL together can encrypt in the kernel (kTLS). */
#pragma once

#include <stdbool.h>

bool kernel_can_encrypt(void);

/* The same as a status, with the cause and the remedy. */
int kernel_check(void);
