/* SPDX-License-Identifier: BSD-3-Clause */
/* Opens, binds, enables, connects and closes an endpoint. */
#include "endpoint.h"

#include <stdlib.h>

enum { DEFAULT_MIN_MULTI_RECV = 64 };

static struct endpoint *endpoint_of_fid(struct fid *fid)
{
    return OWNER_OF(fid, struct endpoint, api);
}

/* ---- Binding and options ---- */

static void bind_direction(struct direction *direction, struct cq *cq, uint64_t flags)
{
    direction->cq = cq;
    direction->forced_flags = flags & FI_SELECTIVE_COMPLETION ? 0 : FI_COMPLETION;
    cq->users++;
}

static int bind_cq(struct endpoint *endpoint, struct cq *cq, uint64_t flags)
{
    if (cq->domain != endpoint->domain)
        return fail(-FI_EDOMAIN, "the completion queue belongs to another domain");
    if ((flags & FI_TRANSMIT && endpoint->tx.cq) || (flags & FI_RECV && endpoint->rx.cq))
        return fail(-FI_EINVAL, "that direction has a completion queue already");
    if (flags & FI_TRANSMIT)
        bind_direction(&endpoint->tx, cq, flags);
    if (flags & FI_RECV)
        bind_direction(&endpoint->rx, cq, flags);
    return 0;
}

static int bind_counter(struct endpoint *endpoint, struct counter *counter, uint64_t flags)
{
    static const uint64_t counted[COUNTER_KINDS] = {
        [COUNTER_SEND] = FI_SEND,
        [COUNTER_RECV] = FI_RECV,
        [COUNTER_READ] = FI_READ,
        [COUNTER_WRITE] = FI_WRITE,
    };

    if (counter->domain != endpoint->domain)
        return fail(-FI_EDOMAIN, "the counter belongs to another domain");
    if (flags & ~(FI_SEND | FI_RECV | FI_READ | FI_WRITE))
        return fail(-FI_EBADFLAGS, "counters of remote accesses (FI_RMA_EVENT) are not offered");
    for (size_t i = 0; i < COUNTER_KINDS; i++)
        if (flags & counted[i] && endpoint->counters[i])
            return fail(-FI_EINVAL, "that kind of operation has a counter already");
    for (size_t i = 0; i < COUNTER_KINDS; i++) {
        if (flags & counted[i]) {
            endpoint->counters[i] = counter;
            counter->users++;
        }
    }
    return 0;
}

static int bind_av(struct endpoint *endpoint, struct av *av)
{
    if (endpoint->av || endpoint->is_connected_type || av->domain != endpoint->domain)
        return fail(-FI_EINVAL, "an FI_EP_RDM endpoint takes one address vector of its domain");
    endpoint->av = av;
    av->users++;
    return 0;
}

static int bind_eq(struct endpoint *endpoint, struct eq *eq)
{
    if (endpoint->eq || eq->waitable.fabric != endpoint->fabric)
        return fail(-FI_EINVAL, "an endpoint takes one event queue of its fabric");
    endpoint->eq = eq;
    eq->users++;
    return 0;
}

static int endpoint_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
    struct endpoint *endpoint = endpoint_of_fid(fid);

    if (endpoint->is_enabled)
        return fail(-FI_EOPBADSTATE, "bind objects before fi_enable()");
    switch (other->fclass) {
    case FI_CLASS_CQ:
        return bind_cq(endpoint, OWNER_OF(other, struct cq, api), flags);
    case FI_CLASS_CNTR:
        return bind_counter(endpoint, OWNER_OF(other, struct counter, api), flags);
    case FI_CLASS_AV:
        return bind_av(endpoint, OWNER_OF(other, struct av, api));
    case FI_CLASS_EQ:
        return bind_eq(endpoint, OWNER_OF(other, struct eq, api));
    default:
        return fail(-FI_EINVAL, "an endpoint cannot be bound to this kind of object");
    }
}

static int enable_endpoint(struct endpoint *endpoint)
{
    int error = 0;

    if (endpoint->is_enabled)
        return 0;
    if (endpoint->is_connected_type)
        error = endpoint->eq ? 0 : fail(-FI_ENOEQ, "bind an event queue before fi_enable()");
    else if (!endpoint->av)
        error = fail(-FI_ENOAV, "bind an address vector before fi_enable()");
    else
        error =
            listen_at(endpoint->fabric, &endpoint->name, &endpoint->api.fid, &endpoint->listener);
    endpoint->is_enabled = !error;
    endpoint->injects_unlocked = endpoint->domain->is_serial && !endpoint->counters[COUNTER_SEND];
    return error;
}

static int access_default_flags(struct endpoint *endpoint, int command, uint64_t *flags)
{
    if (!(*flags & FI_TRANSMIT) == !(*flags & FI_RECV))
        return fail(-FI_EINVAL, "name either FI_TRANSMIT or FI_RECV");
    struct direction *direction = *flags & FI_TRANSMIT ? &endpoint->tx : &endpoint->rx;
    if (command == FI_GETOPSFLAG)
        *flags = direction->default_flags;
    else
        direction->default_flags = *flags & (TX_FLAGS | (*flags & FI_RECV ? FI_MULTI_RECV : 0));
    return 0;
}

static int endpoint_control(struct fid *fid, int command, void *argument)
{
    struct endpoint *endpoint = endpoint_of_fid(fid);
    int error = -FI_ENOSYS;

    fabric_lock(endpoint->fabric);
    if (command == FI_ENABLE)
        error = enable_endpoint(endpoint);
    else if (command == FI_GETOPSFLAG || command == FI_SETOPSFLAG)
        error = access_default_flags(endpoint, command, argument);
    return (int)endpoint_leave(endpoint, error);
}

static int endpoint_getopt(struct fid *fid, int level, int name, void *value, size_t *length)
{
    if (level == FI_OPT_ENDPOINT && name == FI_OPT_MIN_MULTI_RECV)
        return size_copy_out(endpoint_of_fid(fid)->min_multi_recv, value, length);
    return get_cm_option(fid, level, name, value, length);
}

static int endpoint_setopt(struct fid *fid, int level, int name, const void *value, size_t length)
{
    struct endpoint *endpoint = endpoint_of_fid(fid);

    if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV)
        return -FI_ENOPROTOOPT;
    if (length != sizeof endpoint->min_multi_recv)
        return fail(-FI_EINVAL, "FI_OPT_MIN_MULTI_RECV takes a size_t");
    fabric_lock(endpoint->fabric);
    memcpy(&endpoint->min_multi_recv, value, length);
    return (int)endpoint_leave(endpoint, 0);
}

/* ---- Names and connections ---- */

static int endpoint_setname(struct fid *fid, void *address, size_t length)
{
    struct endpoint *endpoint = endpoint_of_fid(fid);

    if (endpoint->is_enabled)
        return fail(-FI_EOPBADSTATE, "call fi_setname() before fi_enable()");
    return name_copy_in(address, length, &endpoint->name);
}

static int endpoint_getname(struct fid *fid, void *address, size_t *length)
{
    struct endpoint *endpoint = endpoint_of_fid(fid);

    if (!endpoint->is_enabled && !endpoint->is_connected_type && *length >= sizeof(struct sockaddr))
        return fail(-FI_EOPBADSTATE, "an endpoint gets its name in fi_enable()");
    fabric_lock(endpoint->fabric);
    return (int)endpoint_leave(endpoint, name_copy_out(endpoint->name, address, length));
}

static int endpoint_getpeer(struct fid_ep *api, void *address, size_t *length)
{
    const struct peer *peer = endpoint_of(api)->only_peer;

    return peer ? name_copy_out(peer->name, address, length) : -FI_ENOTCONN;
}

/* Enables a connected endpoint, and gives it its one peer. */
static int prepare_connection(struct endpoint *endpoint, name_t name)
{
    if (!endpoint->is_connected_type || endpoint->only_peer)
        return fail(-FI_EOPBADSTATE, "only a new FI_EP_MSG endpoint can connect or accept");
    int error = enable_endpoint(endpoint);
    if (!error && !(endpoint->only_peer = peer_get(endpoint, name)))
        error = -FI_ENOMEM;
    return error;
}

static int endpoint_connect(struct fid_ep *api, const void *address, const void *data,
                            size_t length)
{
    struct endpoint *endpoint = endpoint_of(api);
    name_t name = endpoint->remote_name;
    int error = address ? name_copy_in(address, sizeof(struct sockaddr_in), &name) : 0;

    if (error || name == NO_NAME)
        return fail(-FI_EINVAL, "fi_connect() needs the address of a passive endpoint");
    fabric_lock(endpoint->fabric);
    error = prepare_connection(endpoint, name);
    if (!error)
        error = peer_dial(&endpoint->only_peer->ordered, PURPOSE_CONNECTED_ENDPOINT, data,
                          min_size(length, CM_DATA_SIZE));
    return (int)endpoint_leave(endpoint, error);
}

static int endpoint_accept(struct fid_ep *api, const void *data, size_t length)
{
    struct endpoint *endpoint = endpoint_of(api);

    if (!endpoint->request)
        return fail(-FI_EOPBADSTATE, "open the endpoint with the fi_info of an FI_CONNREQ");
    fabric_lock(endpoint->fabric);
    int error = prepare_connection(endpoint, endpoint->remote_name);
    if (!error) {
        error = setup_accept(&endpoint->only_peer->ordered, endpoint->request, data,
                             min_size(length, CM_DATA_SIZE));
        endpoint->request = NULL;
    }
    return (int)endpoint_leave(endpoint, error);
}

static int endpoint_shutdown(struct fid_ep *api, UNUSED uint64_t flags)
{
    struct endpoint *endpoint = endpoint_of(api);

    if (!endpoint->only_peer)
        return -FI_ENOTCONN;
    fabric_lock(endpoint->fabric);
    setup_disconnect(endpoint->only_peer);
    return (int)endpoint_leave(endpoint, 0);
}

/* ---- Closing ---- */

/* Operations that end from now on give no completion. */
static void unbind_completions(struct endpoint *endpoint)
{
    if (endpoint->tx.cq)
        endpoint->tx.cq->users--;
    if (endpoint->rx.cq) {
        cq_resume_waiters(endpoint->rx.cq);
        endpoint->rx.cq->users--;
    }
    endpoint->tx.cq = endpoint->rx.cq = NULL;
    for (size_t i = 0; i < COUNTER_KINDS; i++) {
        if (endpoint->counters[i])
            endpoint->counters[i]->users--;
        endpoint->counters[i] = NULL;
    }
}

/* Weft's timeouts bound a dial and a disconnect. The wait for room before that is bounded here. */
static void await_idle(struct peer *peer)
{
    struct lane *lane = &peer->ordered;

    while (peer->state != PEER_IDLE) {
        int64_t deadline = deadline_after(CLOSE_TIMEOUT_MS);
        size_t deferred = lane->deferred_count;
        while (peer->state != PEER_IDLE &&
               waitable_sleep(&peer->endpoint->peer_ended, deadline) == 0)
            continue;
        fabric_progress(peer->endpoint->fabric);
        if (lane->is_established && lane->deferred_count == deferred) {
            lane_fail_deferred(lane, -FI_ETIMEDOUT);
            setup_disconnect(peer);
        }
    }
}

/* Waits until what was sent has been delivered, since an MPI may close right after an inject. */
static void close_peers(struct endpoint *endpoint)
{
    struct peer *peer;

    match_resume(endpoint);
    for (peer = SLIST_FIRST(&endpoint->peers); peer; peer = SLIST_NEXT(peer, member))
        setup_disconnect(peer);
    for (peer = SLIST_FIRST(&endpoint->peers); peer; peer = SLIST_NEXT(peer, member))
        await_idle(peer);
}

static int endpoint_close(struct fid *fid)
{
    struct endpoint *endpoint = endpoint_of_fid(fid);

    fabric_lock(endpoint->fabric);
    endpoint->is_closing = true;
    unbind_completions(endpoint);
    close_peers(endpoint);
    if (endpoint->listener)
        weft_listener_close(endpoint->listener);
    if (endpoint->request)
        weft_reject(endpoint->request, NULL, 0);
    eq_unbind(endpoint->eq, fid);
    weft_pool_close(endpoint->pool);
    waitable_close(&endpoint->peer_ended);
    fabric_unlock(endpoint->fabric);

    match_clear(endpoint);
    peers_free(endpoint);
    for (struct op *op; (op = endpoint->spare_ops); free(op))
        endpoint->spare_ops = op->parent;
    if (endpoint->av)
        endpoint->av->users--;
    endpoint->domain->users--;
    free(endpoint);
    return 0;
}

/* ---- Opening ---- */

static struct fi_ops endpoint_fid_ops = FID_OPS(endpoint_close, endpoint_bind, endpoint_control);

static struct fi_ops_ep endpoint_ops = {
    .size = sizeof endpoint_ops,
    .cancel = receive_cancel,
    .getopt = endpoint_getopt,
    .setopt = endpoint_setopt,
    .tx_ctx = UNSUPPORTED,
    .rx_ctx = UNSUPPORTED,
    .rx_size_left = UNSUPPORTED,
    .tx_size_left = UNSUPPORTED,
};

static struct fi_ops_cm endpoint_cm_ops = {
    .size = sizeof endpoint_cm_ops,
    .setname = endpoint_setname,
    .getname = endpoint_getname,
    .getpeer = endpoint_getpeer,
    .connect = endpoint_connect,
    .listen = UNSUPPORTED,
    .accept = endpoint_accept,
    .reject = UNSUPPORTED,
    .shutdown = endpoint_shutdown,
    .join = UNSUPPORTED,
};

static struct fi_ops_msg msg_ops = { .size = sizeof msg_ops };
static struct fi_ops_tagged tagged_ops = { .size = sizeof tagged_ops };

void endpoint_fill_tables(void)
{
    send_fill_tables(&msg_ops, &tagged_ops);
    receive_fill_tables(&msg_ops, &tagged_ops);
}

static void init_endpoint(struct endpoint *endpoint, struct domain *domain,
                          const struct fi_info *info, void *context)
{
    *endpoint = (struct endpoint){
        .api = { .fid = { FI_CLASS_EP, context, &endpoint_fid_ops },
                 .ops = &endpoint_ops,
                 .cm = &endpoint_cm_ops,
                 .msg = &msg_ops,
                 .rma = &rma_ops,
                 .tagged = &tagged_ops,
                 .atomic = &atomic_ops },
        .fabric = domain->fabric,
        .domain = domain,
        .tx.default_flags = info->tx_attr ? info->tx_attr->op_flags & TX_FLAGS : 0,
        .rx.default_flags = info->rx_attr ? info->rx_attr->op_flags : 0,
        .caps = info->caps,
        .is_connected_type = info->ep_attr->type == FI_EP_MSG,
        .peer_ended.fabric = domain->fabric,
        .min_multi_recv = DEFAULT_MIN_MULTI_RECV,
        .lost_send.finish = send_report_lost,
    };
    if (info->dest_addr && info->dest_addrlen >= sizeof(struct sockaddr_in))
        endpoint->remote_name = name_from_address(info->dest_addr);
    TAILQ_INIT(&endpoint->untagged.posted);
    TAILQ_INIT(&endpoint->untagged.unexpected);
    TAILQ_INIT(&endpoint->tagged.posted);
    TAILQ_INIT(&endpoint->tagged.unexpected);
    TAILQ_INIT(&endpoint->claimed);
}

static int open_pool(struct endpoint *endpoint)
{
    const weft_pool_options options = { .size = sizeof options, .place = inbound_place };
    int status = weft_pool_open(endpoint->fabric->context, &options, &endpoint->pool);

    endpoint->cq_waiter.pool = endpoint->pool;
    return status < 0 ? error_from_call(status) : 0;
}

int endpoint_open(struct fid_domain *api, struct fi_info *info, struct fid_ep **result,
                  void *context)
{
    if (!info || !info->ep_attr ||
        (info->ep_attr->type != FI_EP_RDM && info->ep_attr->type != FI_EP_MSG))
        return fail(-FI_EINVAL, "the endpoint's type must be FI_EP_RDM or FI_EP_MSG");
    struct endpoint *endpoint = malloc(sizeof *endpoint);
    if (!endpoint)
        return -FI_ENOMEM;

    init_endpoint(endpoint, OWNER_OF(api, struct domain, api), info, context);
    int error = name_copy_in(info->src_addr, info->src_addrlen, &endpoint->name);
    if (error || (error = open_pool(endpoint))) {
        free(endpoint);
        return error;
    }
    if (info->handle && info->handle->fclass == FI_CLASS_CONNREQ) {
        endpoint->request = passive_take_request(info->handle);
        info->handle = NULL;
    } else if (info->handle && info->handle->fclass == FI_CLASS_PEP) {
        endpoint->name = passive_name(info->handle);
    }
    endpoint->domain->users++;
    *result = &endpoint->api;
    return 0;
}
