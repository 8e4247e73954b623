/* SPDX-License-Identifier: BSD-3-Clause */
/* Weft's transports as pscom's connection types. None of this needs the lock. */
#ifndef PSCOM_TRANSPORT_H
#define PSCOM_TRANSPORT_H

#include <pscom.h>
#include <stdbool.h>

enum { TRANSPORT_LIST_SIZE = sizeof "shm,verbs,ucx,tcp," };

#define TYPE_BIT(type) (UINT64_C(1) << (type))
#define ALL_TYPES UINT64_MAX

/* The transports that PSP_SHM and its relatives choose, in `list`; null if none of them is set. */
const char *transport_settings(char list[TRANSPORT_LIST_SIZE]);

/* The transports whose types are in `mask`, in `list`; null if that is all of them. */
const char *transport_masked(uint64_t mask, char list[TRANSPORT_LIST_SIZE]);

pscom_con_type_t transport_type(const char *name);

/* Whether a dial with this mask may use an RDMA adapter. transport_settings() must have run. */
bool transport_may_be_adapter(uint64_t mask, bool same_node);

#endif
