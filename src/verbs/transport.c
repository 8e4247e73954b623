/* SPDX-License-Identifier: BSD-3-Clause */
/* The verbs transport's table of operations, and opening and closing its adapter. */
#include <errno.h>
#include <stdatomic.h>

#include "base/error.h"
#include "base/module.h"
#include "verbs/cm.h"

static const struct transport_ops verbs_transport;

static int verbs_check(const char *name, const struct settings *settings,
                       char summary[WEFT_TEXT_SIZE])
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

static void verbs_report_limits(const struct reporter *reporter)
{
    report_limit(reporter, "verbs connect data", CM_CONNECT_DATA, "bytes; more selects a link");
    report_limit(reporter, "verbs accept data", CM_ACCEPT_DATA, "bytes");
    report_limit(reporter, "verbs reject data", CM_REJECT_DATA, "bytes");
    report_limit(reporter, "verbs operation", INT32_MAX, "bytes, unless the device allows fewer");
}

static void adapter_close(struct transport *transport)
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

/* Registers the first bounce block, so that an unusably low RLIMIT_MEMLOCK fails the open. */
static int pin_first_bounce_block(struct adapter *adapter)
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
 * Before Linux 5.12, copy-on-write after fork() can leave the adapter using the child's copy of a
 * registered page. On those kernels libibverbs must hide registered pages from the child, which
 * ibv_fork_init() can switch on only before the process's first registration.
 */
static void prepare_for_fork(const struct settings *settings)
{
    static atomic_flag tried = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&tried) && ibv_is_fork_initialized() == IBV_FORK_DISABLED &&
        ibv_fork_init())
        log_line(&settings->log, LOG_WARN,
                 "on this kernel, fork() can corrupt RDMA transfers; set RDMAV_FORK_SAFE=1");
}

static int adapter_open(struct context *context, struct transport **transport)
{
    struct adapter *adapter = malloc(sizeof *adapter);
    if (!adapter)
        return fail_with(WEFT_E_NO_MEMORY);
    *adapter = (struct adapter){ .transport = { &verbs_transport },
                                 .context = context,
                                 .poll_cq = cq_poll };
    list_init(&adapter->domains);
    list_init(&adapter->cqs);
    list_init(&adapter->ports);
    list_init(&adapter->requests);
    list_init(&adapter->handovers);
    list_init(&adapter->local_keys);
    list_init(&adapter->memory_waiters);
    list_init(&adapter->bounce_blocks);
    prepare_for_fork(&context->settings);
    int status = device_open(&context->settings, &adapter->device);
    if (status == 0)
        status = provider_query(adapter);
    if (status == 0)
        status = open_channels(adapter);
    if (status == 0)
        status = pin_first_bounce_block(adapter);
    if (status < 0)
        adapter_close(&adapter->transport);
    else
        *transport = &adapter->transport;
    return status;
}

/* Nothing needs to linger: a send completes only when the peer's adapter has acknowledged it. */
static enum linger_state verbs_linger(struct transport *transport)
{
    (void)transport;
    return LINGER_DONE;
}

static bool verbs_has_fast_path(const struct conn *conn)
{
    (void)conn;
    return false;
}

static const struct transport_ops verbs_transport = {
    .check = verbs_check,
    .report_limits = verbs_report_limits,
    .open = adapter_open,
    .linger = verbs_linger,
    .close = adapter_close,
    .listen = listen_start,
    .unlisten = listen_stop,
    .connect = connect_start,
    .accept = listen_accept,
    .reject = listen_reject,
    .take_request = handover_take_request,
    .awaits_requests = handover_is_under_way,
    .start = send_start,
    .has_fast_path = verbs_has_fast_path,
    .doorbell = send_post,
    .receive_ready = receive_ready,
    .disconnect = qp_disconnect,
    .close_advances = qp_close_advances,
    .detach = qp_detach,
    .register_region = memory_register_region,
    .deregister_region = memory_deregister_region,
};

DEFINE_MODULE(verbs_transport);
