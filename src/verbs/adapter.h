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
    MAX_SEND_DEPTH = 128, /* more operations wait in the connection's list */
    MAX_SGES = 4,
    MAX_INLINE = 128,
};

/* What locked memory is spent on, apart from regions and queues. */
enum purpose { FOR_SENDS, FOR_RECEIVES, FOR_LOCAL_KEYS, PURPOSES };

struct budget {
    size_t used, limit;
};

struct mlx5dv_qp_init_attr;

struct adapter {
    struct transport transport;
    struct context *context;
    struct ibv_context *device;
    const char *unusable; /* static; why it takes no new connection, or null */

    struct ibv_device_attr limits;
    size_t lock_limit; /* RLIMIT_MEMLOCK, when the context opened */
    uint32_t send_depth, max_sges, max_inline, max_message;
    bool serves_flush; /* the FLUSH operation of InfiniBand 1.5 */
    /* mlx5dv_create_qp(), if the device is a ConnectX. */
    struct ibv_qp *(*create_mlx5_qp)(struct ibv_context *device, struct ibv_qp_init_attr_ex *shape,
                                     struct mlx5dv_qp_init_attr *extra);

    struct rdma_event_channel *cm;
    struct ibv_comp_channel *completions;
    struct watch cm_watch, completion_watch, async_watch;

    struct list domains, cqs, ports, callers, handovers;
    struct map qps;           /* by id, which is never reused in time for a late completion */
    struct map qps_by_number; /* for shared receives and asynchronous events */
    struct map shared_queues; /* by id */
    uint32_t last_id;

    struct budget budgets[PURPOSES];
    struct list local_keys;     /* the regions that have one; see memory.c */
    struct list memory_waiters; /* see staging.h */
    struct timer memory_freed;
    struct list bounce_blocks;
    size_t bounce_bytes, idle_bounce_bytes;
    struct timer bounce_trim;
};

static inline struct adapter *adapter_of(struct transport *transport)
{
    return CONTAINER_OF(transport, struct adapter, transport);
}

/* Whether a connection that verbs cannot carry has another way. */
static inline bool adapter_has_links(const struct adapter *adapter)
{
    return adapter->context->transport_count > 1;
}

static inline bool budget_allows(const struct budget *budget, size_t bytes)
{
    return budget->used + bytes <= budget->limit;
}

/* For a queue pair or a shared queue. */
uint32_t adapter_new_id(struct adapter *adapter);

/* Fails if the adapter takes no new connection. */
int adapter_check_usable(const struct adapter *adapter);

/* For descriptors that rdma-core owns. The second is harmless on one that is not watched. */
int adapter_watch(struct adapter *adapter, struct watch *watch, int fd,
                  void (*ready)(struct watch *watch, uint32_t events));
void adapter_unwatch(struct adapter *adapter, struct watch *watch);

/* ---- async.c ---- */

void async_on_events(struct watch *watch, uint32_t events);

/* The device is gone or broken. Ends every connection, and leaves new ones to links. */
void adapter_fail(struct adapter *adapter);

/* ---- device.c ---- */

/* Opens the device that the settings name, or the first with an active port. */
int device_open(const struct settings *settings, struct ibv_context **device);

/* The devices, their ports, and the limit on locked memory. */
void device_summarise(char text[WEFT_TEXT_SIZE]);

/* The error for a failed call of rdma-core that left `error`. */
int device_error(int error, const char *action);

/* RLIMIT_MEMLOCK, or SIZE_MAX. */
size_t device_lock_limit(void);

/* Whether a registration that left `error` ran into that limit. */
bool device_lacks_locked_memory(int error);

/* ---- provider.c ---- */

/* Fills in the adapter's limits and sizes, and what is peculiar to its driver. */
int provider_learn(struct adapter *adapter);

/* The size for a new receive queue, of which the device allows `most`, for `posted` receives. */
uint32_t provider_receive_depth(const struct adapter *adapter, size_t posted, int most);

/*
 * Makes a queue pair, and sets `max_inline_data` to what it allows. With `guards_receives`, nothing
 * is written to a receive whose memory has been deregistered.
 */
int provider_create_qp(struct adapter *adapter, struct ibv_pd *pd, struct ibv_qp_init_attr *shape,
                       bool guards_receives, struct ibv_qp **qp);
