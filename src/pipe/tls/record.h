/* SPDX-License-Identifier: BSD-3-Clause */
/* How a TLS stream begins. libweft needs to know that without the module. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { TLS_ALERT = 21, TLS_HANDSHAKE = 22 }; /* types of record */

static inline bool tls_can_begin_with(uint8_t byte)
{
    return byte == TLS_ALERT || byte == TLS_HANDSHAKE;
}
