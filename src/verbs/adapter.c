/* SPDX-License-Identifier: BSD-3-Clause */
/* The verbs transport's table, and opening and closing its device. */
#include "verbs/adapter.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/module.h"
#include "verbs/cm.h"

uint32_t adapter_new_id(struct adapter *adapter)
{
    do
        adapter->last_id++;
    while (!adapter->last_id || map_get(&adapter->qps, adapter->last_id) ||
           map_get(&adapter->shared_queues, adapter->last_id));
    return adapter->last_id;
}

static int check(const char *name, const struct settings *settings, char summary[WEFT_TEXT_SIZE])
{
    struct ibv_context *device = NULL;
    (void)name;
    int status = device_open(settings, &device);
    if (status < 0)
        return status;
    ibv_close_device(device);
    device_summarise(summary);
    return 0;
}

static void report_limits(const struct reporter *reporter)
{
    report_limit(reporter, "verbs connect data", CM_CONNECT_DATA, "bytes; more selects a link");
    report_limit(reporter, "verbs accept data", CM_ACCEPT_DATA, "bytes");
    report_limit(reporter, "verbs reject data", CM_REJECT_DATA, "bytes");
    report_limit(reporter, "verbs operation", INT32_MAX, "bytes, unless the device allows fewer");
}

/* rdma-core owns the descriptor. Weft records it, so that a child of fork() lets go of it. */
static int watch_descriptor(struct adapter *adapter, struct watch *watch, int fd,
                            void (*ready)(struct watch *watch, uint32_t events))
{
    *watch = (struct watch){ .fd = fd, .ready = ready };
    if (fcntl(fd, F_SETFL, O_NONBLOCK) < 0 || fd_share(fd) < 0)
        return fail_errno("watch the RDMA device");
    return loop_watch(&adapter->context->loop, watch, EPOLLIN);
}

static void unwatch_descriptor(struct adapter *adapter, struct watch *watch)
{
    loop_watch(&adapter->context->loop, watch, 0);
    if (watch->ready)
        fd_forget(watch->fd);
}

static void close_adapter(struct transport *transport)
{
    struct adapter *adapter = adapter_of(transport);
    unwatch_descriptor(adapter, &adapter->cm_watch);
    unwatch_descriptor(adapter, &adapter->completion_watch);
    unwatch_descriptor(adapter, &adapter->async_watch);
    cq_destroy_all(adapter);
    domain_destroy_all(adapter);
    if (adapter->cm)
        rdma_destroy_event_channel(adapter->cm);
    if (adapter->completions)
        ibv_destroy_comp_channel(adapter->completions);
    if (adapter->device)
        ibv_close_device(adapter->device);
    map_free(&adapter->qps);
    map_free(&adapter->qps_by_number);
    map_free(&adapter->shared_queues);
    free(adapter);
}

static int open_channels(struct adapter *adapter)
{
    adapter->cm = rdma_create_event_channel();
    if (!adapter->cm)
        return device_error(errno, "open rdma_cm, which needs the kernel's module rdma_ucm");
    adapter->completions = ibv_create_comp_channel(adapter->device);
    if (!adapter->completions)
        return device_error(errno, "open a completion channel");
    int status = watch_descriptor(adapter, &adapter->cm_watch, adapter->cm->fd, cm_on_events);
    if (status == 0)
        status = watch_descriptor(adapter, &adapter->completion_watch, adapter->completions->fd,
                                  cq_on_channel);
    if (status == 0)
        status = watch_descriptor(adapter, &adapter->async_watch, adapter->device->async_fd,
                                  qp_on_async_events);
    return status;
}

static int learn_limits(struct adapter *adapter)
{
    const struct ibv_device_attr *limits = &adapter->limits;
    int error = ibv_query_device(adapter->device, &adapter->limits);
    if (error)
        return device_error(error, "query the device");
    size_t sges = min_size(MAX_SGES, (size_t)limits->max_sge);
    if (limits->max_sge_rd > 0)
        sges = min_size(sges, (size_t)limits->max_sge_rd);
    if (limits->max_srq_sge > 0)
        sges = min_size(sges, (size_t)limits->max_srq_sge);
    adapter->max_sges = (uint32_t)sges;
    adapter->queue_depth = (uint32_t)min_size(MAX_QUEUE_DEPTH, (size_t)limits->max_qp_wr);
    return 0;
}

static int open_adapter(struct context *context, struct transport **transport)
{
    struct adapter *adapter = malloc(sizeof *adapter);
    if (!adapter)
        return fail_with(WEFT_E_NO_MEMORY);
    *adapter = (struct adapter){ .transport = { &verbs_transport }, .context = context };
    list_init(&adapter->domains);
    list_init(&adapter->cqs);
    int status = device_open(&context->settings, &adapter->device);
    if (status == 0)
        status = learn_limits(adapter);
    if (status == 0)
        status = open_channels(adapter);
    if (status == 0)
        status = domain_prepare_default(adapter);
    if (status < 0)
        close_adapter(&adapter->transport);
    else
        *transport = &adapter->transport;
    return status;
}

/* A connection ends only when its work has been acknowledged. */
static enum linger_state linger(struct transport *transport)
{
    (void)transport;
    return LINGER_DONE;
}

/* Every operation is the adapter's to finish. */
const struct transport_ops verbs_transport = {
    .check = check,
    .report_limits = report_limits,
    .open = open_adapter,
    .linger = linger,
    .close = close_adapter,
    .listen = listen_start,
    .unlisten = listen_stop,
    .connect = connect_start,
    .accept = listen_accept,
    .reject = listen_reject,
    .doorbell = send_post,
    .receive_ready = receive_ready,
    .disconnect = qp_disconnect,
    .close_advances = qp_close_advances,
    .detach = qp_detach,
    .enrol = memory_enrol,
    .revoke = memory_revoke,
};

DEFINE_MODULE(verbs_transport);
