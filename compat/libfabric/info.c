/* SPDX-License-Identifier: BSD-3-Clause */
/* fi_getinfo(): checks a program's hints against what is offered, and chooses the addresses. */
#include "address.h"
#include "interface.h"
#include "provider.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <stdlib.h>

#define TX_MODIFIERS (FI_SEND | FI_READ | FI_WRITE)
#define RX_MODIFIERS (FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define OPERATIONS (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC)
#define DOMAIN_CAPS (FI_LOCAL_COMM | FI_REMOTE_COMM)
#define TX_CAPS (OPERATIONS | TX_MODIFIERS)
#define RX_CAPS (OPERATIONS | RX_MODIFIERS | FI_DIRECTED_RECV | FI_MULTI_RECV)
#define ALL_CAPS (TX_CAPS | RX_CAPS | DOMAIN_CAPS)

#define TX_OP_FLAGS                                                                                \
    (FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE)
#define RX_OP_FLAGS (FI_COMPLETION | FI_MULTI_RECV)
#define MESSAGE_ORDER                                                                              \
    (FI_ORDER_SAS | FI_ORDER_SAW | FI_ORDER_RMA_RAR | FI_ORDER_RMA_RAW | FI_ORDER_RMA_WAW |        \
     FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW)
#define MR_MODE (FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY)

/* libfabric's private flag on the queries of ofi_rxm and ofi_rxd, which would only add a layer. */
#define ASKED_BY_UTILITY_PROVIDER (UINT64_C(1) << 59)

/* Queues grow on demand, so this is only what programs are told to plan for. */
enum { NOMINAL_COUNT = 65536, NOMINAL_QUEUE_SIZE = 1024 };

static const struct fi_tx_attr offered_tx = {
    .msg_order = MESSAGE_ORDER,
    .inject_size = INJECT_SIZE,
    .size = NOMINAL_QUEUE_SIZE,
    .iov_limit = IOV_LIMIT,
    .rma_iov_limit = 1,
};

static const struct fi_rx_attr offered_rx = {
    .msg_order = MESSAGE_ORDER,
    .total_buffered_recv = UNEXPECTED_LIMIT,
    .size = NOMINAL_QUEUE_SIZE,
    .iov_limit = IOV_LIMIT,
};

static const struct fi_ep_attr offered_ep = {
    .protocol = FI_PROV_SPECIFIC | 0x77,
    .protocol_version = 1,
    .max_msg_size = SIZE_MAX / 2,
    .max_order_raw_size = SIZE_MAX / 2,
    .max_order_war_size = ATOMIC_SIZE,
    .max_order_waw_size = SIZE_MAX / 2,
    .mem_tag_format = UINT64_C(0xaaaaaaaaaaaaaaaa), /* 64 fields of one bit */
    .tx_ctx_cnt = 1,
    .rx_ctx_cnt = 1,
};

static const struct fi_domain_attr offered_domain = {
    .threading = FI_THREAD_SAFE,
    .control_progress = FI_PROGRESS_AUTO,
    .data_progress = FI_PROGRESS_AUTO,
    .resource_mgmt = FI_RM_ENABLED,
    .mr_key_size = sizeof(uint64_t),
    .cq_data_size = sizeof(uint32_t),
    .cq_cnt = NOMINAL_COUNT,
    .ep_cnt = NOMINAL_COUNT,
    .tx_ctx_cnt = NOMINAL_COUNT,
    .rx_ctx_cnt = NOMINAL_COUNT,
    .max_ep_tx_ctx = 1,
    .max_ep_rx_ctx = 1,
    .cntr_cnt = NOMINAL_COUNT,
    .mr_iov_limit = 1,
    .caps = DOMAIN_CAPS,
    .max_err_data = CM_DATA_SIZE,
    .mr_cnt = NOMINAL_COUNT,
};

/* ---- Hints ---- */

static bool is_our_name(const char *name)
{
    return !name || strcmp(name, PROVIDER_NAME) == 0;
}

static bool tx_fits(const struct fi_tx_attr *hint)
{
    return !hint || (!(hint->caps & ~ALL_CAPS) && !(hint->op_flags & ~TX_OP_FLAGS) &&
                     !(hint->msg_order & ~MESSAGE_ORDER) && !hint->comp_order &&
                     hint->inject_size <= INJECT_SIZE && hint->size <= NOMINAL_COUNT &&
                     hint->iov_limit <= IOV_LIMIT && hint->rma_iov_limit <= 1);
}

static bool rx_fits(const struct fi_rx_attr *hint)
{
    return !hint || (!(hint->caps & ~ALL_CAPS) && !(hint->op_flags & ~RX_OP_FLAGS) &&
                     !(hint->msg_order & ~MESSAGE_ORDER) && !hint->comp_order &&
                     hint->size <= NOMINAL_COUNT && hint->iov_limit <= IOV_LIMIT);
}

static bool ep_fits(const struct fi_ep_attr *hint, enum fi_ep_type type)
{
    return !hint || ((hint->type == FI_EP_UNSPEC || hint->type == type) &&
                     (!hint->protocol || hint->protocol == offered_ep.protocol) &&
                     hint->max_msg_size <= offered_ep.max_msg_size &&
                     hint->max_order_raw_size <= offered_ep.max_order_raw_size &&
                     hint->max_order_war_size <= offered_ep.max_order_war_size &&
                     hint->max_order_waw_size <= offered_ep.max_order_waw_size &&
                     hint->tx_ctx_cnt <= 1 && hint->rx_ctx_cnt <= 1 && !hint->auth_key_size);
}

static bool domain_fits(const struct fi_domain_attr *hint)
{
    return !hint ||
           (is_our_name(hint->name) && !(hint->caps & ~DOMAIN_CAPS) &&
            hint->cq_data_size <= offered_domain.cq_data_size && hint->max_ep_tx_ctx <= 1 &&
            hint->max_ep_rx_ctx <= 1 && !hint->max_ep_stx_ctx && !hint->max_ep_srx_ctx &&
            hint->mr_iov_limit <= 1 && !hint->auth_key_size);
}

static bool hints_fit(const struct fi_info *hints, enum fi_ep_type type)
{
    return !(hints->caps & ~ALL_CAPS) &&
           (hints->addr_format == FI_FORMAT_UNSPEC || hints->addr_format == FI_SOCKADDR ||
            hints->addr_format == FI_SOCKADDR_IN) &&
           tx_fits(hints->tx_attr) && rx_fits(hints->rx_attr) && ep_fits(hints->ep_attr, type) &&
           domain_fits(hints->domain_attr) &&
           (!hints->fabric_attr || is_our_name(hints->fabric_attr->name));
}

/* The mr_mode under which RMA can be offered, or 0 if the program does not accept Weft's keys. */
static int choose_mr_mode(uint32_t version, const struct fi_domain_attr *hint)
{
    if (version < FI_VERSION(1, 5))
        return !hint || hint->mr_mode != FI_MR_SCALABLE ? FI_MR_BASIC : 0;
    if (hint && hint->mr_mode == FI_MR_BASIC)
        return FI_MR_BASIC;
    return !hint || (hint->mr_mode & MR_MODE) == MR_MODE ? MR_MODE : 0;
}

/* Primary capabilities are granted only on request, since some change what calls mean. */
static uint64_t choose_caps(uint64_t wanted, bool has_rma)
{
    uint64_t caps = wanted ? wanted | DOMAIN_CAPS | FI_MULTI_RECV : ALL_CAPS;

    if (!(wanted & OPERATIONS))
        caps = (caps & ~OPERATIONS) | (has_rma ? OPERATIONS : FI_MSG | FI_TAGGED);
    if (!(wanted & (TX_MODIFIERS | RX_MODIFIERS))) {
        caps &= ~(TX_MODIFIERS | RX_MODIFIERS);
        if (caps & (FI_MSG | FI_TAGGED))
            caps |= FI_SEND | FI_RECV;
        if (caps & (FI_RMA | FI_ATOMIC))
            caps |= FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
    }
    return caps;
}

/* Where the provider satisfies every choice, the answer repeats the program's. */
static void echo_choices(struct fi_info *info, const struct fi_info *hints)
{
#define ECHO(attr, field)                                                                          \
    if (hints->attr && hints->attr->field)                                                         \
    info->attr->field = hints->attr->field
    ECHO(tx_attr, op_flags);
    ECHO(tx_attr, size);
    ECHO(rx_attr, op_flags);
    ECHO(rx_attr, size);
    ECHO(ep_attr, mem_tag_format);
    ECHO(domain_attr, threading);
    ECHO(domain_attr, control_progress);
    ECHO(domain_attr, data_progress);
    ECHO(domain_attr, resource_mgmt);
    ECHO(domain_attr, av_type);
#undef ECHO
    info->handle = hints->handle;
}

/* ---- Addresses ---- */

struct addresses {
    struct sockaddr_in source, destination; /* the family is 0 where there is none */
};

int info_local_address(const struct sockaddr_in *wanted, struct sockaddr_in *address)
{
    *address = wanted ? *wanted : (struct sockaddr_in){ 0 };
    address->sin_family = AF_INET;
    if (address->sin_addr.s_addr != htonl(INADDR_ANY) || interface_chosen(&address->sin_addr))
        return 0;
    return fail(-FI_ENODATA,
                "WEFT_INTERFACE=%s is no interface, IPv4 address or subnet of this host; "
                "see 'ip address'",
                interface_setting());
}

static int read_hinted_address(const void *hint, size_t length, struct sockaddr_in *address)
{
    if (!hint)
        return 0;
    if (length < sizeof *address)
        return -FI_ENODATA;
    memcpy(address, hint, sizeof *address);
    return address->sin_family == AF_INET ? 0 : -FI_ENODATA;
}

static int resolve_node(const char *node, const char *service, uint64_t flags,
                        struct sockaddr_in *address)
{
    const struct addrinfo wanted = {
        .ai_family = AF_INET,
        .ai_socktype = SOCK_STREAM,
        .ai_flags =
            (flags & FI_SOURCE ? AI_PASSIVE : 0) | (flags & FI_NUMERICHOST ? AI_NUMERICHOST : 0),
    };
    struct addrinfo *found;
    int error = getaddrinfo(node, service, &wanted, &found);

    if (error)
        return fail(-FI_ENODATA, "no IPv4 address for %s:%s: %s", node ? node : "",
                    service ? service : "", gai_strerror(error));
    memcpy(address, found->ai_addr, sizeof *address);
    freeaddrinfo(found);
    return 0;
}

/* With a destination and no other choice, the source is that of the route to the destination. */
static void follow_route(struct addresses *addresses)
{
    struct sockaddr_storage route = { 0 };

    if (addresses->source.sin_family || !addresses->destination.sin_family || *interface_setting())
        return;
    memcpy(&route, &addresses->destination, sizeof addresses->destination);
    if (address_find_source(&route)) {
        memcpy(&addresses->source, &route, sizeof addresses->source);
        addresses->source.sin_port = 0;
    }
}

static int choose_addresses(const char *node, const char *service, uint64_t flags,
                            const struct fi_info *hints, struct addresses *addresses)
{
    int error = read_hinted_address(hints->src_addr, hints->src_addrlen, &addresses->source);

    if (!error)
        error = read_hinted_address(hints->dest_addr, hints->dest_addrlen, &addresses->destination);
    if (!error && (node || service))
        error = resolve_node(node, service, flags,
                             flags & FI_SOURCE ? &addresses->source : &addresses->destination);
    if (error)
        return error;
    follow_route(addresses);
    return info_local_address(&addresses->source, &addresses->source);
}

int info_set_address(void **field, size_t *length, const struct sockaddr_in *address)
{
    struct sockaddr_in *copy = malloc(sizeof *copy);

    if (!copy)
        return -FI_ENOMEM;
    *copy = *address;
    free(*field);
    *field = copy;
    *length = sizeof *copy;
    return 0;
}

/* ---- Answers ---- */

static struct fi_info *new_answer(enum fi_ep_type type, uint64_t caps, int mr_mode,
                                  const struct addresses *addresses)
{
    struct fi_info *info = fi_allocinfo();

    if (!info)
        return NULL;
    info->caps = caps;
    info->addr_format = FI_SOCKADDR_IN;
    *info->tx_attr = offered_tx;
    *info->rx_attr = offered_rx;
    *info->ep_attr = offered_ep;
    *info->domain_attr = offered_domain;
    info->tx_attr->caps = caps & TX_CAPS;
    info->rx_attr->caps = caps & RX_CAPS;
    info->ep_attr->type = type;
    info->domain_attr->mr_mode = mr_mode;
    info->domain_attr->name = strdup(PROVIDER_NAME);
    info->fabric_attr->name = strdup(PROVIDER_NAME);
    if (info->domain_attr->name && info->fabric_attr->name &&
        !info_set_address(&info->src_addr, &info->src_addrlen, &addresses->source) &&
        (!addresses->destination.sin_family ||
         !info_set_address(&info->dest_addr, &info->dest_addrlen, &addresses->destination)))
        return info;
    fi_freeinfo(info);
    return NULL;
}

int info_get(uint32_t version, const char *node, const char *service, uint64_t flags,
             const struct fi_info *hints, struct fi_info **result)
{
    static const struct fi_info no_hints;
    static const enum fi_ep_type types[] = { FI_EP_RDM, FI_EP_MSG };
    struct addresses addresses = { 0 };
    struct fi_info **last = result;

    *result = NULL;
    hints = hints ? hints : &no_hints;
    int mr_mode = choose_mr_mode(version, hints->domain_attr);
    uint64_t caps = choose_caps(hints->caps, mr_mode != 0);
    if (flags & ASKED_BY_UTILITY_PROVIDER || (caps & (FI_RMA | FI_ATOMIC) && !mr_mode))
        return -FI_ENODATA;
    int error = choose_addresses(node, service, flags, hints, &addresses);
    if (error)
        return error;

    for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
        if (!hints_fit(hints, types[i]))
            continue;
        *last = new_answer(types[i], caps, mr_mode, &addresses);
        if (!*last) {
            fi_freeinfo(*result);
            *result = NULL;
            return -FI_ENOMEM;
        }
        echo_choices(*last, hints);
        last = &(*last)->next;
    }
    return *result ? 0 : -FI_ENODATA;
}
