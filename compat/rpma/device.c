/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A stand-in ibv_context, for hosts with or without an RDMA device. Weft chooses transports itself,
 * so the context only records which device serves an address, and answers the queries that the
 * inline functions of libibverbs make through its function table.
 */
#include "device.h"

#include "address.h"
#include "interface.h"
#include "log.h"
#include "rdma_device.h"

#include <errno.h>
#include <limits.h>
#include <netdb.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* The caller may have been built with a shorter or longer version of the attribute struct. */
static int copy_attributes(void *to, size_t to_size, const void *from, size_t from_size)
{
    memset(to, 0, to_size);
    memcpy(to, from, to_size < from_size ? to_size : from_size);
    return 0;
}

static int query_device(struct ibv_context *context, const struct ibv_query_device_ex_input *input,
                        struct ibv_device_attr_ex *attr, size_t attr_size)
{
    static const struct ibv_device_attr_ex device = {
        .orig_attr = { .fw_ver = WEFT_VERSION,
                       .max_mr_size = UINT64_MAX,
                       .max_qp = INT_MAX,
                       .max_qp_wr = UINT16_MAX,
                       .max_sge = 1,
                       .max_cq = INT_MAX,
                       .max_cqe = INT_MAX,
                       .max_mr = INT_MAX,
                       .max_pd = INT_MAX,
                       .max_srq = INT_MAX,
                       .max_srq_wr = INT_MAX,
                       .max_srq_sge = 1,
                       .phys_port_cnt = 1 },
        .odp_caps = { .general_caps = IBV_ODP_SUPPORT,
                      .per_transport_caps.rc_odp_caps =
                          IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV | IBV_ODP_SUPPORT_WRITE |
                          IBV_ODP_SUPPORT_READ },
    };

    (void)context;
    (void)input;
    return copy_attributes(attr, attr_size, &device, sizeof device);
}

static int query_port(struct ibv_context *context, uint8_t number, struct ibv_port_attr *attr,
                      size_t attr_size)
{
    static const struct ibv_port_attr port = {
        .state = IBV_PORT_ACTIVE,
        .max_mtu = IBV_MTU_4096,
        .active_mtu = IBV_MTU_4096,
        .max_msg_sz = UINT32_MAX,
        .link_layer = IBV_LINK_LAYER_ETHERNET,
    };

    (void)context;
    return number == 1 ? copy_attributes(attr, attr_size, &port, sizeof port) : EINVAL;
}

static struct ibv_device stand_in_device = {
    .node_type = IBV_NODE_CA,
    .transport_type = IBV_TRANSPORT_IB,
    .name = "weft",
};

/* A stand-in context. There is one per RDMA device and, as in librpma, it is never freed. */
struct stand_in {
    struct stand_in *next;
    char adapter[RDMA_DEVICE_NAME_SIZE]; /* empty leaves the choice to Weft */
    struct verbs_context verbs;
};

static const struct verbs_context stand_in_verbs = {
    .query_port = query_port,
    .query_device_ex = query_device,
    .sz = sizeof stand_in_verbs,
    .context = { .device = &stand_in_device,
                 .cmd_fd = -1,
                 .async_fd = -1,
                 .num_comp_vectors = 1,
                 .abi_compat = __VERBS_ABI_IS_EXTENDED },
};

/* Finds or creates the context for a device. Null if out of memory. */
static struct stand_in *stand_in_for(const char adapter[RDMA_DEVICE_NAME_SIZE])
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static struct stand_in *all;

    pthread_mutex_lock(&mutex);
    struct stand_in *found = all;
    while (found && strcmp(found->adapter, adapter) != 0)
        found = found->next;
    if (!found && (found = malloc(sizeof *found))) {
        *found = (struct stand_in){ .next = all, .verbs = stand_in_verbs };
        memcpy(found->adapter, adapter, sizeof found->adapter);
        all = found;
    }
    pthread_mutex_unlock(&mutex);
    return found;
}

static int resolve_and_check(const char *host, const char *port, bool local,
                             struct sockaddr_storage *address)
{
    int error = address_resolve(host, port, address);
    if (error)
        return FAIL(RPMA_E_PROVIDER, "cannot resolve host '%s', port '%s': %s", host,
                    port ? port : "", gai_strerror(error));
    if (local && !address_is_local(address))
        return FAIL(RPMA_E_PROVIDER, "cannot use %s as this host's address: %s", host,
                    strerror(errno));
    if (!local && !address_has_route(address))
        return FAIL(RPMA_E_PROVIDER, "cannot reach %s: %s", host, strerror(errno));
    return 0;
}

/*
 * Finds the RDMA device that serves an address. Leaves `adapter` unchanged if there is no such
 * device, or if WEFT_DEVICE is set.
 */
static void find_adapter(struct sockaddr_storage *address, bool local,
                         char adapter[RDMA_DEVICE_NAME_SIZE])
{
    const char *chosen = secure_getenv("WEFT_DEVICE");
    struct ifaddrs *entries;

    if ((chosen && *chosen) || (!local && !address_find_source(address)) ||
        getifaddrs(&entries) < 0)
        return;
    const struct ifaddrs *entry = interface_with_address(entries, address);
    if (entry)
        rdma_device_of(entry->ifa_name, adapter);
    freeifaddrs(entries);
}

int rpma_utils_get_ibv_context(const char *addr, enum rpma_util_ibv_context_type type,
                               struct ibv_context **ibv_ctx_ptr)
{
    bool local = type == RPMA_UTIL_IBV_CONTEXT_LOCAL;
    if (!addr || !ibv_ctx_ptr || (!local && type != RPMA_UTIL_IBV_CONTEXT_REMOTE))
        return RPMA_E_INVAL;

    struct sockaddr_storage address;
    char adapter[RDMA_DEVICE_NAME_SIZE] = "";
    int error = resolve_and_check(addr, NULL, local, &address);
    if (error)
        return error;
    find_adapter(&address, local, adapter);
    struct stand_in *stand_in = stand_in_for(adapter);
    if (!stand_in)
        return RPMA_E_NOMEM;
    *ibv_ctx_ptr = &stand_in->verbs.context;
    return 0;
}

int rpma_utils_ibv_context_is_odp_capable(struct ibv_context *ibv_ctx, int *is_odp_capable)
{
    if (!ibv_ctx || !is_odp_capable)
        return RPMA_E_INVAL;

    /* ibv_query_device_ex() would make this library depend on libibverbs. */
    const uint32_t needed = IBV_ODP_SUPPORT_WRITE | IBV_ODP_SUPPORT_READ;
    struct verbs_context *verbs = verbs_get_ctx_op(ibv_ctx, query_device_ex);
    struct ibv_device_attr_ex attr = { 0 };
    int error = verbs ? verbs->query_device_ex(ibv_ctx, NULL, &attr, sizeof attr) : 0;
    if (error && error != EOPNOTSUPP)
        return FAIL(RPMA_E_PROVIDER, "cannot query %s: %s", ibv_ctx->device->name, strerror(error));
    *is_odp_capable = (attr.odp_caps.general_caps & IBV_ODP_SUPPORT) &&
                      (attr.odp_caps.per_transport_caps.rc_odp_caps & needed) == needed;
    return 0;
}

const char *device_name(const struct ibv_context *context)
{
    if (context->device != &stand_in_device)
        return context->device->name;
    const char *stand_in = (const char *)context - offsetof(struct stand_in, verbs.context);
    return stand_in + offsetof(struct stand_in, adapter);
}

int device_find_address(const char *host, const char *port, bool local,
                        char text[WEFT_ADDRESS_SIZE])
{
    struct sockaddr_storage address;
    int error = resolve_and_check(host, port, local, &address);
    if (!error && !address_format(&address, text))
        return FAIL(RPMA_E_PROVIDER, "%s is neither IPv4 nor IPv6", host);
    return error;
}
