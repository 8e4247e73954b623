/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The verbs transport of one context: its RDMA device, opened for it alone. A connection is an RC
 * queue pair, set up through rdma_cm; nothing of Weft's is added to the wire.
 */
#pragma once

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include "core/context.h"

extern const struct transport_ops verbs_transport;

enum {
    MAX_QUEUE_DEPTH = 128, /* of a queue pair, each way; more waits in the connection's lists */
    MAX_SHARED_DEPTH = 512,
    MAX_SGES = 4,
    WANTED_INLINE = 128,
};

struct adapter {
    struct transport transport;
    struct context *context;
    struct ibv_context *device;
    struct ibv_device_attr limits;
    uint32_t queue_depth, max_sges;

    struct rdma_event_channel *cm;
    struct ibv_comp_channel *completions;
    struct watch cm_watch, completion_watch, async_watch;

    struct list domains, cqs;
    struct map qps;           /* by id, which is never reused in time for a late completion */
    struct map qps_by_number; /* for shared receives and asynchronous events */
    struct map shared_queues; /* by id */
    uint32_t last_id;
};

static inline struct adapter *adapter_of(struct transport *transport)
{
    return CONTAINER_OF(transport, struct adapter, transport);
}

/* For a queue pair or a shared queue. */
uint32_t adapter_new_id(struct adapter *adapter);

/* ---- device.c ---- */

/* Opens the device that the settings name, or the first with an active port. */
int device_open(const struct settings *settings, struct ibv_context **device);

/* The devices, their ports, and the limit on locked memory. */
void device_summarise(char text[WEFT_TEXT_SIZE]);

/* The error for a failed call of rdma-core that left `error`. */
int device_error(int error, const char *action);

void device_describe_lock_limit(char *text, size_t size);
