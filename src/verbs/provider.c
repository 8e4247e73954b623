/* SPDX-License-Identifier: BSD-3-Clause */
/* What differs between devices and their drivers: limits, queue sizes and peculiarities. */
#include <dlfcn.h>
#include <errno.h>
#include <unistd.h>

#if __has_include(<infiniband/mlx5dv.h>)
#include <infiniband/mlx5dv.h>
#define HAS_MLX5
#endif

#include "verbs/adapter.h"

/* Bits of device_cap_flags_ex, which rdma-core names from version 45 on. */
#define DEVICE_FLUSH_BITS (UINT64_C(3) << 38)

enum {
    MIN_DEPTH = 16,
    USUAL_RECEIVE_DEPTH = 4096,
    LOCKED_PER_SEND = 8 * KIB,   /* of the limit; a slot of a send queue locks about 1/32 of it */
    LOCKED_PER_RECEIVE = 128,    /* a work request and a completion, on a ConnectX */
    MAX_QUEUE_MEMORY = 64 * MIB, /* receive queues are sized as if no more could be locked */
    BUDGET_SHARES = 4,
    INLINE_STEP = 16,
    NO_VENDOR = 0xffffff,
};

/* ---- ConnectX ---- */

#ifdef HAS_MLX5
/* libibverbs has loaded the driver if a device needs it, and never unloads it. */
static void find_mlx5(struct adapter *adapter)
{
    bool (*is_supported)(struct ibv_device * device) = NULL;
    void *driver = dlopen("libmlx5.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (!driver)
        return;
    *(void **)&is_supported = dlsym(driver, "mlx5dv_is_supported");
    if (is_supported && is_supported(adapter->device->device))
        *(void **)&adapter->create_mlx5_qp = dlsym(driver, "mlx5dv_create_qp");
    dlclose(driver);
}

/*
 * By default a ConnectX puts a short message into its completion, and ibv_poll_cq() copies it to
 * the receive's address without a look at the key: even after the region has been closed.
 */
static struct ibv_qp *create_without_scatter(struct adapter *adapter, struct ibv_pd *pd,
                                             const struct ibv_qp_init_attr *shape)
{
    struct ibv_qp_init_attr_ex extended = { .send_cq = shape->send_cq,
                                            .recv_cq = shape->recv_cq,
                                            .srq = shape->srq,
                                            .cap = shape->cap,
                                            .qp_type = shape->qp_type,
                                            .comp_mask = IBV_QP_INIT_ATTR_PD,
                                            .pd = pd };
    struct mlx5dv_qp_init_attr extra = { .comp_mask = MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS,
                                         .create_flags = MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE };
    return adapter->create_mlx5_qp(adapter->device, &extended, &extra);
}
#endif

/* ---- Limits ---- */

/* Soft-RoCE, which has no vendor, long reported 8 MiB and moved any length. */
static bool understates_longest_message(const struct adapter *adapter, uint32_t reported)
{
    uint32_t vendor = adapter->limits.vendor_id;
    return !reported || (reported == 8 * MIB && (vendor == 0 || vendor == NO_VENDOR));
}

static uint32_t longest_message(const struct adapter *adapter)
{
    size_t longest = INT32_MAX; /* to an adapter, a length of 2 GiB is the same as 0 */
    for (unsigned number = 1; number <= adapter->limits.phys_port_cnt; number++) {
        struct ibv_port_attr port = { 0 };
        if (ibv_query_port(adapter->device, (uint8_t)number, &port) == 0 &&
            !understates_longest_message(adapter, port.max_msg_sz))
            longest = min_size(longest, port.max_msg_sz);
    }
    return (uint32_t)longest;
}

static uint32_t most_sges(const struct ibv_device_attr *limits)
{
    size_t sges = min_size(MAX_SGES, (size_t)limits->max_sge);
    if (limits->max_sge_rd > 0)
        sges = min_size(sges, (size_t)limits->max_sge_rd);
    if (limits->max_srq_sge > 0)
        sges = min_size(sges, (size_t)limits->max_srq_sge);
    return (uint32_t)sges;
}

/* A local key covers pages that are pinned already, so it counts against the limit alone. */
static void set_budgets(struct adapter *adapter)
{
    size_t memory = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    size_t share = min_size(adapter->lock_limit, memory / 2) / BUDGET_SHARES;
    adapter->budgets[FOR_SENDS].limit = adapter->budgets[FOR_RECEIVES].limit = share;
    adapter->budgets[FOR_LOCAL_KEYS].limit = adapter->lock_limit / BUDGET_SHARES;
}

int provider_learn(struct adapter *adapter)
{
    struct ibv_device_attr_ex extended = { 0 };
    int error = ibv_query_device(adapter->device, &adapter->limits);
    if (error)
        return device_error(error, "query the device");
    adapter->serves_flush = ibv_query_device_ex(adapter->device, NULL, &extended) == 0 &&
                            (extended.device_cap_flags_ex & DEVICE_FLUSH_BITS) == DEVICE_FLUSH_BITS;
    adapter->lock_limit = device_lock_limit();
    size_t depth = min_size(MAX_SEND_DEPTH, adapter->lock_limit / LOCKED_PER_SEND);
    adapter->send_depth =
        (uint32_t)min_size(max_size(depth, MIN_DEPTH), (size_t)adapter->limits.max_qp_wr);
    adapter->max_sges = most_sges(&adapter->limits);
    adapter->max_message = longest_message(adapter);
    adapter->max_inline = MAX_INLINE;
    set_budgets(adapter);
#ifdef HAS_MLX5
    find_mlx5(adapter);
#endif
    return 0;
}

/*
 * A queue cannot grow, and its memory is locked. So the first connections get deep ones, and later
 * ones less: each takes 1/(32 + 4 n) of the memory, where n connections are open.
 */
uint32_t provider_receive_depth(const struct adapter *adapter, size_t posted, int most)
{
    size_t affordable = min_size(adapter->lock_limit, MAX_QUEUE_MEMORY) / LOCKED_PER_RECEIVE;
    size_t fair = affordable / (32 + 4 * adapter->qps.count);
    size_t depth = USUAL_RECEIVE_DEPTH;
    while (depth > fair && depth > MIN_DEPTH)
        depth /= 2; /* drivers round up to a power of two */
    depth = max_size(depth, adapter->send_depth);
    depth = max_size(depth, min_size(posted, affordable / BUDGET_SHARES));
    depth = min_size(depth, (size_t)adapter->limits.max_cqe - adapter->send_depth);
    return (uint32_t)min_size(depth, (size_t)most);
}

/* ---- Queue pairs ---- */

static struct ibv_qp *create_qp(struct adapter *adapter, struct ibv_pd *pd,
                                struct ibv_qp_init_attr shape, bool guards_receives)
{
    errno = 0; /* Broadcom's driver can fail without setting it */
#ifdef HAS_MLX5
    if (guards_receives && adapter->create_mlx5_qp)
        return create_without_scatter(adapter, pd, &shape);
#else
    (void)adapter;
    (void)guards_receives;
#endif
    return ibv_create_qp(pd, &shape);
}

/* No attribute tells how much can be inline, so it is found by asking for less. */
int provider_create_qp(struct adapter *adapter, struct ibv_pd *pd, struct ibv_qp_init_attr *shape,
                       bool guards_receives, struct ibv_qp **qp)
{
    uint32_t *wanted = &shape->cap.max_inline_data;
    bool lacked_memory = false;
    for (*wanted = adapter->max_inline; *wanted >= INLINE_STEP; *wanted -= INLINE_STEP) {
        *qp = create_qp(adapter, pd, *shape, guards_receives);
        if (*qp) {
            if (!lacked_memory)
                adapter->max_inline = *wanted;
            return 0;
        }
        lacked_memory |= device_lacks_locked_memory(errno);
    }
    return device_error(errno, "make a queue pair");
}
