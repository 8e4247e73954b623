/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The verbs transport. A connection is an RC queue pair, set up through rdma_cm. Weft adds no
 * header to the data, so the peer can be any verbs program.
 *
 * Files, in order. Each calls only those listed before it.
 *   span_index.c   finds the region that contains a buffer
 *   device.c       finds and describes RDMA devices
 *   provider.c     limits, queue sizes and workarounds of each driver
 *   adapter.c      ids, and watching the adapter's descriptors
 *   reclaim.c      releases registered memory
 *   memory.c       protection domains, and registering memory
 *   bounce.c       allocates bounce buffers
 *   staging.c      makes an operation's buffers accessible to the adapter
 *   cq.c           creates completion queues and reserves their entries
 *   cm.c           what both sides of an rdma_cm handshake use
 *   cm_channel.c   the rdma_cm event channel
 *   sq.c           counts the send queue's slots, and posts markers
 *   flush.c        stops a queue pair and ends its connection
 *   send.c         posts and completes sends, reads, writes and atomics
 *   receive.c      posts and completes receives
 *   shared.c       a pool's shared receive queue
 *   qp.c           sets up a queue pair; the keepalive
 *   handover.c     hands an accept over to a link
 *   close.c        disconnects, and destroys a queue pair
 *   async.c        asynchronous events, and failure of the device
 *   completion.c   polls completion queues and dispatches the completions
 *   established.c  rdma_cm events after the handshake
 *   connect.c      the connecting side
 *   listen.c       the listening side
 *   transport.c    the transport's table; opens and closes the adapter
 *
 * Only callbacks lead to a later file. In particular, cq_drain() runs completion.c through the
 * adapter's `poll_cq`, and so can end any connection.
 */
#pragma once

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include "core/context.h"

enum {
    MAX_SEND_DEPTH = 128, /* of a send queue; further operations wait in `conn->sends` */
    MAX_SGES = 4,
    MAX_INLINE = 128,
};

/* The uses of locked memory that have a budget. Regions and queues have none. */
enum purpose { FOR_SENDS, FOR_RECEIVES, FOR_LOCAL_KEYS, PURPOSES };

struct budget {
    size_t used, limit; /* bytes */
};

struct mlx5dv_qp_init_attr;

/*
 * The transport's state in one context: an RDMA device, opened for that context alone, and all
 * that is created on the device.
 *
 * The adapter is opened with the context, and closed after the context's listeners, connections,
 * pools and regions. In between it may become `unusable`, if the device fails or the process's
 * credentials change. It then stays open, but new connections use links.
 *
 * The context's lock guards the adapter and everything that it points to. The transport has no
 * thread: its code runs in the program's calls and in callbacks of the context's event loop.
 */
struct adapter {
    struct transport transport;
    struct context *context;
    struct ibv_context *device;
    const char *unusable; /* why it takes no new connection (a static string), or null */

    struct ibv_device_attr limits;
    size_t lock_limit; /* RLIMIT_MEMLOCK at the time the context opened */
    uint32_t send_depth, max_sges, max_inline, max_message;
    bool serves_flush; /* the device has the FLUSH operation of InfiniBand 1.5 */
    /* mlx5dv_create_qp() if the device is a ConnectX, or null. */
    struct ibv_qp *(*create_mlx5_qp)(struct ibv_context *device,
                                     struct ibv_qp_init_attr_ex *init_attr,
                                     struct mlx5dv_qp_init_attr *extra);

    struct rdma_event_channel *cm;
    struct ibv_comp_channel *completions;
    struct watch cm_watch, completion_watch, async_watch;
    bool (*poll_cq)(struct source *source); /* cq_poll(), the `serve` callback of each CQ */

    struct list domains, cqs, ports, requests, handovers;
    struct map qps;           /* by id; a late completion of a destroyed one finds nothing */
    struct map qps_by_number; /* by qp_num, for SRQ completions and asynchronous events */
    struct map shared_queues; /* by id */
    uint32_t last_id;

    struct budget budgets[PURPOSES];
    struct list local_keys;     /* registrations that have a local key; see memory_local_key() */
    struct list memory_waiters; /* queues that wait for locked memory */
    struct timer memory_freed;  /* retries the `memory_waiters` */
    struct list bounce_blocks;
    size_t bounce_bytes, idle_bounce_bytes;
    struct timer bounce_trim;
};

static inline struct adapter *adapter_of(struct transport *transport)
{
    return CONTAINER_OF(transport, struct adapter, transport);
}

/* Whether the context also allows links, so that a connection can fall back to one. */
static inline bool adapter_has_links(const struct adapter *adapter)
{
    return adapter->context->transport_count > 1;
}

static inline bool budget_allows(const struct budget *budget, size_t bytes)
{
    return budget->used + bytes <= budget->limit;
}

/* ---- device.c ---- */

/* Opens the device that the settings name, or else the first with an active port. */
int device_open(const struct settings *settings, struct ibv_context **device);

/* Describes the devices, their ports and the limit on locked memory, for `weft info`. */
void device_summarise(char text[WEFT_TEXT_SIZE]);

/* Records the error of an rdma-core call that failed with the errno `error`; returns a status. */
int device_error(int error, const char *action);

/* RLIMIT_MEMLOCK in bytes, or SIZE_MAX if it is unlimited. */
size_t device_lock_limit(void);

/* Whether the errno of a failed rdma-core call suggests that RLIMIT_MEMLOCK was reached. */
bool device_lacks_locked_memory(int error);

/* ---- provider.c ---- */

/* Queries the device, and fills in the adapter's limits, budgets and driver-specific fields. */
int provider_query(struct adapter *adapter);

/*
 * Chooses the depth of a new receive queue. `posted` receives are already waiting for the queue,
 * and `most` is the device's limit.
 */
uint32_t provider_receive_depth(const struct adapter *adapter, size_t posted, int most);

/*
 * Creates a queue pair, and sets `init_attr->cap.max_inline_data` to the size that the device
 * granted. With `guards_receives`, the driver never writes to a receive buffer whose memory has
 * been deregistered.
 */
int provider_create_qp(struct adapter *adapter, struct ibv_pd *pd,
                       struct ibv_qp_init_attr *init_attr, bool guards_receives,
                       struct ibv_qp **qp);

/* ---- adapter.c ---- */

/* Returns an id for a queue pair or a shared queue. Ids repeat only after 2^32 others. */
uint32_t adapter_new_id(struct adapter *adapter);

/* Fails if the adapter takes no new connection. */
int adapter_check_usable(const struct adapter *adapter);

/* Adds a descriptor that rdma-core owns to the event loop, and makes it non-blocking. */
int adapter_watch(struct adapter *adapter, struct watch *watch, int fd,
                  void (*ready)(struct watch *watch, uint32_t events));

/* Does nothing if the descriptor is not watched. */
void adapter_unwatch(struct adapter *adapter, struct watch *watch);

/* ---- async.c ---- */

/* The callback of `async_watch`. */
void async_on_events(struct watch *watch, uint32_t events);

/* The device has failed or was removed. Ends its connections, and makes the adapter unusable. */
void adapter_fail(struct adapter *adapter);
