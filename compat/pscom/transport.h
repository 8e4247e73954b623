/* SPDX-License-Identifier: BSD-3-Clause */
/* Maps Weft's transports to pscom's connection types. No function here needs the lock. */
#ifndef PSCOM_TRANSPORT_H
#define PSCOM_TRANSPORT_H

#include <pscom.h>
#include <stdbool.h>

enum { TRANSPORT_LIST_SIZE = sizeof "shm,verbs,ucx,tcp," };

#define TYPE_BIT(type) (UINT64_C(1) << (type))
#define ALL_TYPES UINT64_MAX

/*
 * Writes to `list` the transports that PSP_SHM, PSP_OPENIB, PSP_UCP and PSP_TCP select, and returns
 * it. Returns null if all four have their defaults.
 */
const char *transport_settings(char list[TRANSPORT_LIST_SIZE]);

/*
 * Writes to `list` the transports whose types are in `mask`, and returns it. Returns null if `mask`
 * excludes no transport.
 */
const char *transport_masked(uint64_t mask, char list[TRANSPORT_LIST_SIZE]);

pscom_con_type_t transport_type(const char *name);

/* Whether a dial with this mask may use an RDMA adapter. transport_settings() must have run. */
bool transport_may_be_adapter(uint64_t mask, bool same_node);

/* The errno value for a weft_status from listening or connecting. */
int transport_errno(int status);

#endif
