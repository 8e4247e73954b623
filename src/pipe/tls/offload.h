/* SPDX-License-Identifier: BSD-3-Clause */
/* The output of a tls pipe whose kernel encrypts. */
#pragma once

#include "pipe/tls/tls.h"

/* For the moment when the handshake is over, and the session is offloaded. */
void offload_begin(struct tls *tls);
