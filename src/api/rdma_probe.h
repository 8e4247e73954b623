/* SPDX-License-Identifier: BSD-3-Clause */
/* Finding out, and remembering, that a listener cannot be reached through an RDMA adapter. */
#pragma once

#include "core/attempt.h"

/*
 * Connects through the adapter, and fails the connect over to links if probes show that RDMA does
 * not get through. That takes under a second. If it is known already, this call fails.
 */
int rdma_probe_connect(struct attempt *attempt, struct transport *adapter);

/* Frees what is remembered. The probes' connections and queues are freed with the context's others.
 */
void rdma_probe_destroy_all(struct context *context);
