/* SPDX-License-Identifier: BSD-3-Clause */
/* The output of a tls pipe when the kernel encrypts (kTLS). */
#pragma once

#include "pipe/tls/tls.h"

/* Switches the pipe's output slots to kTLS. Called when an offloaded session's handshake ends. */
void offload_begin(struct tls *tls);
