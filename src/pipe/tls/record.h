/* SPDX-License-Identifier: BSD-3-Clause */
/* TLS record types. They let libweft recognise a TLS stream without loading the tls module. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { TLS_ALERT = 21, TLS_HANDSHAKE = 22 };

static inline bool tls_can_begin_with(uint8_t byte)
{
    return byte == TLS_ALERT || byte == TLS_HANDSHAKE;
}
