/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A preloaded library between Weft and libibverbs; quirks.h lists what it imitates. It has the
 * soname of mlx5's driver, so that it is found in that driver's place.
 */
#include "quirks.h"

#include <errno.h>
#include <infiniband/mlx5dv.h>
#include <rdma/rdma_cma.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#define NEXT(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

enum {
    BROADCOM_INLINE = 96,
    SCATTER_LIMIT = 32,
    CQ_ENTRY_SIZE = 64,
    FLUSH_GLOBAL = 1 << 8,
    FLUSH_PERSISTENT = 1 << 9,
    MAX_OPENINGS = 16,
    MAX_CQS = 64,
};

static void remove_device(void);
static void report_last_receive(void);

struct quirks adapter_quirks = { .remove_device = remove_device,
                                 .report_last_receive = report_last_receive };

static struct verbs_context driver; /* Soft-RoCE's own functions */

/* ---- Asynchronous events ---- */

static struct {
    struct ibv_context *device;
    int fd;    /* the other end of its scripted `async_fd` */
    int spare; /* whichever of the scripted and the true one it does not have now */
} openings[MAX_OPENINGS];
static atomic_size_t opening_count;
static struct ibv_qp *_Atomic stopped;

static void script_events(struct ibv_context *device)
{
    int ends[2];
    size_t index = opening_count++;
    if (index >= MAX_OPENINGS || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        abort();
    openings[index].spare = device->async_fd;
    device->async_fd = ends[0];
    openings[index].device = device;
    openings[index].fd = ends[1];
}

/* Comes before and after making a queue, for which the kernel wants the true descriptor. */
static void swap_async_fd(struct ibv_context *device)
{
    for (size_t i = 0; i < opening_count; i++) {
        if (openings[i].device == device) {
            int other = openings[i].spare;
            openings[i].spare = device->async_fd;
            device->async_fd = other;
        }
    }
}

/* As after a removal, the descriptor is then always ready and never has an event. */
static void remove_device(void)
{
    adapter_quirks.no_queue_pairs = true;
    while (opening_count)
        close(openings[--opening_count].fd);
}

static void report_last_receive(void)
{
    struct ib_uverbs_async_event_desc event = { .element = (uintptr_t)stopped,
                                                .event_type = IBV_EVENT_QP_LAST_WQE_REACHED };
    size_t index = opening_count - 1;
    while (openings[index].device != stopped->context)
        index--;
    if (write(openings[index].fd, &event, sizeof event) < 0)
        abort();
}

/* The kernel has not counted a scripted event, so libibverbs must not either. */
void ibv_ack_async_event(struct ibv_async_event *event)
{
    if (adapter_quirks.scripted_events)
        adapter_quirks.scripted_events_taken++;
    else
        NEXT(ibv_ack_async_event)(event);
}

/* ---- Posting and polling ---- */

/* One receive at a time, whose message lands here as it would in a ConnectX's completion. */
static struct {
    struct ibv_qp *qp; /* the latest that was made with the default flags */
    uint8_t bytes[SCATTER_LIMIT];
    void *address;
} scatter;

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *request, struct ibv_recv_wr **refused)
{
    adapter_quirks.receives++;
    if (qp != scatter.qp)
        return driver.context.ops.post_recv(qp, request, refused);
    struct ibv_mr *mr = ibv_reg_mr(qp->pd, scatter.bytes, SCATTER_LIMIT, IBV_ACCESS_LOCAL_WRITE);
    struct ibv_sge sge = { (uintptr_t)scatter.bytes, SCATTER_LIMIT, mr->lkey };
    struct ibv_recv_wr instead = { .wr_id = request->wr_id, .sg_list = &sge, .num_sge = 1 };
    memcpy(&scatter.address, &request->sg_list->addr, sizeof scatter.address);
    return driver.context.ops.post_recv(qp, &instead, refused);
}

static int poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *completions)
{
    int count = driver.context.ops.poll_cq(cq, most, completions);
    for (const struct ibv_wc *at = completions; scatter.address && at < completions + count; at++)
        if (at->status == IBV_WC_SUCCESS && at->opcode == IBV_WC_RECV)
            memcpy(scatter.address, scatter.bytes, at->byte_len);
    return count;
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *request,
                         struct ibv_recv_wr **refused)
{
    adapter_quirks.receives++;
    return driver.context.ops.post_srq_recv(srq, request, refused);
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *requests, struct ibv_send_wr **refused)
{
    for (struct ibv_send_wr *at = requests; at; at = at->next) {
        size_t length = 0;
        if (adapter_quirks.intel_inline && at->send_flags & IBV_SEND_INLINE)
            at->num_sge = 1;
        for (int i = 0; i < at->num_sge; i++)
            length += at->sg_list[i].length;
        if (adapter_quirks.max_message && length > adapter_quirks.max_message)
            return EINVAL;
    }
    return driver.context.ops.post_send(qp, requests, refused);
}

/* ---- The device ---- */

static int query_port(struct ibv_context *device, uint8_t number, struct ibv_port_attr *port,
                      size_t size)
{
    int error = driver.query_port(device, number, port, size);
    if (adapter_quirks.max_message)
        port->max_msg_sz = adapter_quirks.max_message;
    return error;
}

static int query_device_ex(struct ibv_context *device,
                           const struct ibv_query_device_ex_input *input,
                           struct ibv_device_attr_ex *limits, size_t size)
{
    int error = driver.query_device_ex(device, input, limits, size);
    if (adapter_quirks.native_flush && size == sizeof *limits)
        limits->device_cap_flags_ex |= UINT64_C(3) << 38;
    return error;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
    int error = NEXT(ibv_query_device)(context, device_attr);
    if (adapter_quirks.intel_no_srq)
        device_attr->max_srq = device_attr->max_srq_wr = device_attr->max_srq_sge = 0;
    if (adapter_quirks.no_atomics)
        device_attr->atomic_cap = IBV_ATOMIC_NONE;
    return error;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    struct ibv_context *opened = NEXT(ibv_open_device)(device);
    if (!opened)
        return NULL;
    struct verbs_context *extended = verbs_get_ctx(opened);
    if (!driver.query_port)
        driver = *extended;
    extended->query_port = query_port;
    extended->query_device_ex = query_device_ex;
    opened->ops.post_recv = post_recv;
    opened->ops.post_srq_recv = post_srq_recv;
    opened->ops.post_send = post_send;
    opened->ops.poll_cq = poll_cq;
    if (adapter_quirks.scripted_events)
        script_events(opened);
    return opened;
}

struct ibv_device **ibv_get_device_list(int *num_devices)
{
    struct ibv_device **devices = NEXT(ibv_get_device_list)(num_devices);
    for (struct ibv_device **at = devices; at && *at && adapter_quirks.efa; at++)
        (*at)->transport_type = IBV_TRANSPORT_UNSPECIFIED;
    return devices;
}

enum ibv_fork_status ibv_is_fork_initialized(void)
{
    return adapter_quirks.fork_needs_care ? IBV_FORK_DISABLED : NEXT(ibv_is_fork_initialized)();
}

/* It comes too late after a registration. */
int ibv_fork_init(void)
{
    adapter_quirks.fork_inits += !adapter_quirks.registrations;
    return 0;
}

/* ---- Memory ---- */

static void *refuse(int error)
{
    errno = error;
    return NULL;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                unsigned int access)
{
    adapter_quirks.registrations++;
    adapter_quirks.access = access;
    if (adapter_quirks.native_flush && access & FLUSH_PERSISTENT)
        return refuse(EINVAL);
    if (adapter_quirks.native_flush)
        access &= ~(unsigned)FLUSH_GLOBAL;
    struct ibv_mr *mr = NEXT(ibv_reg_mr_iova2)(pd, addr, length, iova, access);
    adapter_quirks.registered_bytes += mr ? length : 0;
    return mr;
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
    adapter_quirks.registered_bytes -= mr->length;
    return NEXT(ibv_dereg_mr)(mr);
}

/* A sanitizer has an allocator of its own. */
#if !UNDER_SANITIZER
/* NOLINTBEGIN(*-reserved-identifier, cert-dcl*, readability-*): these are glibc's names */
void *__libc_malloc(size_t size);
void *__libc_memalign(size_t alignment, size_t size);

void *malloc(size_t size)
{
    adapter_quirks.allocations++;
    return __libc_malloc(size);
}

void *aligned_alloc(size_t alignment, size_t size)
{
    adapter_quirks.allocations++;
    return __libc_memalign(alignment, size);
}
/* NOLINTEND(*-reserved-identifier, cert-dcl*, readability-*) */
#endif

/* ---- Queues ---- */

/* The memory stays locked until the process ends. */
static bool lock_entries(struct ibv_context *device, int entries)
{
    static struct ibv_mr *locked[MAX_CQS];
    size_t size = CQ_ENTRY_SIZE;
    while (size <= (size_t)entries * CQ_ENTRY_SIZE)
        size *= 2;
    void *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct ibv_mr **mr = &locked[adapter_quirks.cqs % MAX_CQS];
    *mr = ibv_reg_mr(ibv_alloc_pd(device), data, size, IBV_ACCESS_LOCAL_WRITE);
    return *mr != NULL;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
                             struct ibv_comp_channel *channel, int comp_vector)
{
    if (adapter_quirks.connectx_locks_cqs && !lock_entries(context, cqe))
        return refuse(ENOMEM);
    adapter_quirks.cqs++;
    swap_async_fd(context);
    struct ibv_cq *cq = NEXT(ibv_create_cq)(context, cqe, cq_context, channel, comp_vector);
    swap_async_fd(context);
    return cq;
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *srq_init_attr)
{
    if (adapter_quirks.intel_no_srq)
        return refuse(EOPNOTSUPP);
    swap_async_fd(pd->context);
    struct ibv_srq *srq = NEXT(ibv_create_srq)(pd, srq_init_attr);
    swap_async_fd(pd->context);
    return srq;
}

static struct ibv_qp *create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *shape, bool scatters)
{
    if (adapter_quirks.no_queue_pairs)
        return refuse(ENOSPC);
    if (adapter_quirks.broadcom_inline && shape->cap.max_inline_data > BROADCOM_INLINE)
        return NULL;
    swap_async_fd(pd->context);
    struct ibv_qp *qp = NEXT(ibv_create_qp)(pd, shape);
    swap_async_fd(pd->context);
    adapter_quirks.queue_pairs += qp != NULL;
    if (scatters && adapter_quirks.connectx_scatter)
        scatter.qp = qp;
    return qp;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
    return create_qp(pd, qp_init_attr, true);
}

bool mlx5dv_is_supported(struct ibv_device *device)
{
    (void)device;
    return adapter_quirks.connectx_scatter;
}

struct ibv_qp *mlx5dv_create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *qp_attr,
                                struct mlx5dv_qp_init_attr *mlx5_qp_attr)
{
    struct ibv_qp_init_attr shape;
    (void)context;
    memcpy(&shape, qp_attr, sizeof shape); /* the extended struct begins with the plain one */
    return create_qp(qp_attr->pd, &shape,
                     !(mlx5_qp_attr->comp_mask & MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS &&
                       mlx5_qp_attr->create_flags & MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE));
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
    if (attr_mask & IBV_QP_TIMEOUT)
        adapter_quirks.ack_timeout = attr->timeout;
    if (attr_mask & IBV_QP_AV)
        adapter_quirks.traffic_class = attr->ah_attr.grh.traffic_class;
    if (attr->qp_state == IBV_QPS_ERR)
        stopped = qp;
    return NEXT(ibv_modify_qp)(qp, attr, attr_mask);
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
    adapter_quirks.queue_pairs--;
    return NEXT(ibv_destroy_qp)(qp);
}

int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
    int result = NEXT(rdma_get_cm_event)(channel, event);
    if (result == 0 && adapter_quirks.early_close && (*event)->event == RDMA_CM_EVENT_DISCONNECTED)
        (*event)->event = RDMA_CM_EVENT_REJECTED;
    return result;
}
