/* SPDX-License-Identifier: BSD-3-Clause */
/* Types of TLS record. libweft must know without the module how a TLS stream begins. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { TLS_ALERT = 21, TLS_HANDSHAKE = 22 };

static inline bool tls_can_begin_with(uint8_t byte)
{
    return byte == TLS_ALERT || byte == TLS_HANDSHAKE;
}
