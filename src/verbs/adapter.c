/* SPDX-License-Identifier: BSD-3-Clause */
/* The verbs transport's table, and opening and closing its device. */
#include "verbs/adapter.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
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

int adapter_check_usable(const struct adapter *adapter)
{
    return adapter->unusable ? FAIL(WEFT_E_UNSUPPORTED, "%s", adapter->unusable) : 0;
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

/* Weft records the descriptor, so that a child of fork() lets go of it. */
int adapter_watch(struct adapter *adapter, struct watch *watch, int fd,
                  void (*ready)(struct watch *watch, uint32_t events))
{
    *watch = (struct watch){ .fd = fd, .ready = ready };
    if (fcntl(fd, F_SETFL, O_NONBLOCK) < 0 || fd_track(fd) < 0)
        return fail_errno("watch the RDMA device");
    return loop_watch(&adapter->context->loop, watch, EPOLLIN);
}

void adapter_unwatch(struct adapter *adapter, struct watch *watch)
{
    loop_watch(&adapter->context->loop, watch, 0);
    if (watch->ready)
        fd_untrack(watch->fd);
    watch->ready = NULL;
}

static void close_adapter(struct transport *transport)
{
    struct adapter *adapter = adapter_of(transport);
    adapter_unwatch(adapter, &adapter->cm_watch);
    adapter_unwatch(adapter, &adapter->completion_watch);
    adapter_unwatch(adapter, &adapter->async_watch);
    timer_stop(&adapter->memory_freed);
    timer_stop(&adapter->bounce_trim);
    handover_destroy_all(adapter);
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
    int status = adapter_watch(adapter, &adapter->cm_watch, adapter->cm->fd, cm_on_events);
    if (status == 0)
        status = adapter_watch(adapter, &adapter->completion_watch, adapter->completions->fd,
                               cq_on_channel);
    if (status == 0)
        status = adapter_watch(adapter, &adapter->async_watch, adapter->device->async_fd,
                               async_on_events);
    return status;
}

/* Locks the first bounce buffers, so that a limit too low for any work shows at opening. */
static int try_locking(struct adapter *adapter)
{
    struct domain *domain = NULL;
    struct staging *bounce = NULL;
    int status = domain_get(adapter, 0, &domain);
    if (status == 0)
        status = bounce_take(domain, 1, &adapter->budgets[FOR_SENDS], &bounce);
    stage_release(adapter, bounce);
    return status;
}

/*
 * Before Linux 5.12, fork() can leave the adapter with the child's copy of a registered page. There
 * libibverbs must keep such pages from the child, and can do so only from the first registration.
 */
static void prepare_for_fork(const struct settings *settings)
{
    static atomic_flag tried = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&tried) && ibv_is_fork_initialized() == IBV_FORK_DISABLED &&
        ibv_fork_init())
        log_line(&settings->log, LOG_WARN,
                 "on this kernel, fork() can corrupt RDMA transfers; set RDMAV_FORK_SAFE=1");
}

static int open_adapter(struct context *context, struct transport **transport)
{
    struct adapter *adapter = malloc(sizeof *adapter);
    if (!adapter)
        return fail_with(WEFT_E_NO_MEMORY);
    *adapter = (struct adapter){ .transport = { &verbs_transport }, .context = context };
    list_init(&adapter->domains);
    list_init(&adapter->cqs);
    list_init(&adapter->ports);
    list_init(&adapter->callers);
    list_init(&adapter->handovers);
    list_init(&adapter->local_keys);
    list_init(&adapter->memory_waiters);
    list_init(&adapter->bounce_blocks);
    prepare_for_fork(&context->settings);
    int status = device_open(&context->settings, &adapter->device);
    if (status == 0)
        status = provider_learn(adapter);
    if (status == 0)
        status = open_channels(adapter);
    if (status == 0)
        status = try_locking(adapter);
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

static bool never_starts_quickly(const struct conn *conn)
{
    (void)conn;
    return false;
}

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
    .take_request = handover_take_request,
    .awaits_requests = handover_is_under_way,
    .start = send_start,
    .has_fast_path = never_starts_quickly,
    .doorbell = send_post,
    .receive_ready = receive_ready,
    .disconnect = qp_disconnect,
    .close_advances = qp_close_advances,
    .detach = qp_detach,
    .register_region = memory_enrol,
    .deregister_region = memory_revoke,
};

DEFINE_MODULE(verbs_transport);
