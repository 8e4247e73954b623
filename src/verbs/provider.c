/* SPDX-License-Identifier: BSD-3-Clause */
/* What depends on the device and its driver: limits, queue sizes and workarounds. */
#include <dlfcn.h>
#include <errno.h>
#include <unistd.h>

#if __has_include(<infiniband/mlx5dv.h>)
#include <infiniband/mlx5dv.h>
#define HAS_MLX5
#endif

#include "verbs/adapter.h"

/* The FLUSH bits of device_cap_flags_ex, which rdma-core defines from version 45 on. */
#define DEVICE_FLUSH_BITS (UINT64_C(3) << 38)

enum {
    MIN_DEPTH = 16,
    USUAL_RECEIVE_DEPTH = 4096,
    /* Each 8 KiB of RLIMIT_MEMLOCK allows one send slot. A slot locks about 256 bytes. */
    LOCKED_PER_SEND = 8 * KIB,
    LOCKED_PER_RECEIVE = 128,    /* bytes of a WQE and a CQE on a ConnectX */
    MAX_QUEUE_MEMORY = 64 * MIB, /* caps RLIMIT_MEMLOCK when sizing receive queues */
    BUDGET_SHARES = 4,
    INLINE_STEP = 16,
    NO_VENDOR = 0xffffff,
};

/* ---- ConnectX ---- */

#ifdef HAS_MLX5
/* libibverbs has already loaded libmlx5 if a device needs it, and never unloads it. */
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
 * Disables scatter-to-CQE. With that default, a ConnectX puts a short message into the completion,
 * and ibv_poll_cq() copies it to the receive buffer without checking the lkey, even after the
 * buffer's region has been closed.
 */
static struct ibv_qp *create_without_scatter(struct adapter *adapter, struct ibv_pd *pd,
                                             const struct ibv_qp_init_attr *init_attr)
{
    struct ibv_qp_init_attr_ex extended = { .send_cq = init_attr->send_cq,
                                            .recv_cq = init_attr->recv_cq,
                                            .srq = init_attr->srq,
                                            .cap = init_attr->cap,
                                            .qp_type = init_attr->qp_type,
                                            .comp_mask = IBV_QP_INIT_ATTR_PD,
                                            .pd = pd };
    struct mlx5dv_qp_init_attr extra = { .comp_mask = MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS,
                                         .create_flags = MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE };
    return adapter->create_mlx5_qp(adapter->device, &extended, &extra);
}
#endif

/* ---- Limits ---- */

/* Older Soft-RoCE, which has no vendor id, reports 8 MiB but can transfer any length. */
static bool understates_longest_message(const struct adapter *adapter, uint32_t reported)
{
    uint32_t vendor = adapter->limits.vendor_id;
    return !reported || (reported == 8 * MIB && (vendor == 0 || vendor == NO_VENDOR));
}

static uint32_t longest_message(const struct adapter *adapter)
{
    size_t longest = INT32_MAX; /* an adapter encodes 2 GiB as the length 0 */
    for (unsigned number = 1; number <= adapter->limits.phys_port_cnt; number++) {
        struct ibv_port_attr port = { 0 };
        if (ibv_query_port(adapter->device, (uint8_t)number, &port) == 0 &&
            !understates_longest_message(adapter, port.max_msg_sz))
            longest = min_size(longest, port.max_msg_sz);
    }
    return (uint32_t)longest;
}

static uint32_t max_sges_of(const struct ibv_device_attr *limits)
{
    size_t sges = min_size(MAX_SGES, (size_t)limits->max_sge);
    if (limits->max_sge_rd > 0)
        sges = min_size(sges, (size_t)limits->max_sge_rd);
    if (limits->max_srq_sge > 0)
        sges = min_size(sges, (size_t)limits->max_srq_sge);
    return (uint32_t)sges;
}

/* Physical memory does not cap local keys, since they cover pages that are already pinned. */
static void set_budgets(struct adapter *adapter)
{
    size_t memory = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    size_t share = min_size(adapter->lock_limit, memory / 2) / BUDGET_SHARES;
    adapter->budgets[FOR_SENDS].limit = adapter->budgets[FOR_RECEIVES].limit = share;
    adapter->budgets[FOR_LOCAL_KEYS].limit = adapter->lock_limit / BUDGET_SHARES;
}

int provider_query(struct adapter *adapter)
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
    adapter->max_sges = max_sges_of(&adapter->limits);
    adapter->max_message = longest_message(adapter);
    adapter->max_inline = MAX_INLINE;
    set_budgets(adapter);
#ifdef HAS_MLX5
    find_mlx5(adapter);
#endif
    return 0;
}

/*
 * A receive queue cannot grow, and its memory is locked. So the first connections get deep queues,
 * and later connections shallower ones: with n connections open, a new queue gets 1/(32 + 4 n) of
 * the lockable memory.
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

static struct ibv_qp *try_create_qp(struct adapter *adapter, struct ibv_pd *pd,
                                    struct ibv_qp_init_attr init_attr, bool guards_receives)
{
    errno = 0; /* Broadcom's driver can fail without setting it */
#ifdef HAS_MLX5
    if (guards_receives && adapter->create_mlx5_qp)
        return create_without_scatter(adapter, pd, &init_attr);
#else
    (void)adapter;
    (void)guards_receives;
#endif
    return ibv_create_qp(pd, &init_attr);
}

/* No device attribute gives the inline limit, so this retries with less until creation works. */
int provider_create_qp(struct adapter *adapter, struct ibv_pd *pd,
                       struct ibv_qp_init_attr *init_attr, bool guards_receives, struct ibv_qp **qp)
{
    uint32_t *wanted = &init_attr->cap.max_inline_data;
    bool lacked_memory = false;
    for (*wanted = adapter->max_inline; *wanted >= INLINE_STEP; *wanted -= INLINE_STEP) {
        *qp = try_create_qp(adapter, pd, *init_attr, guards_receives);
        if (*qp) {
            if (!lacked_memory)
                adapter->max_inline = *wanted;
            return 0;
        }
        lacked_memory |= device_lacks_locked_memory(errno);
    }
    return device_error(errno, "make a queue pair");
}
