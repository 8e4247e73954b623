/* SPDX-License-Identifier: BSD-3-Clause */
/* Resolving names, with getaddrinfo(). */
#include "cm.h"

#include <netdb.h>
#include <stdlib.h>

/* One result, and the addresses that it points to. */
struct addrinfo_block {
    struct rdma_addrinfo info;
    struct sockaddr_storage source, destination;
};

enum { RAI_BY_SUBNET_MANAGER = 0x10 }; /* RAI_SA, which the headers of rdma-core 44 lack */

static void set_address(struct sockaddr_storage *storage, struct sockaddr **pointer,
                        socklen_t *size, const struct sockaddr *address, socklen_t length)
{
    if (!address || !length || length > sizeof *storage)
        return;
    *pointer = memcpy(storage, address, length);
    *size = length;
}

/* Whichever of the port space and the QP type is not given follows from the other. */
static void apply_hints(struct addrinfo_block *block, const struct rdma_addrinfo *hints)
{
    struct rdma_addrinfo *info = &block->info;
    bool is_datagram = hints->ai_qp_type == IBV_QPT_UD || hints->ai_port_space == RDMA_PS_UDP ||
                       hints->ai_port_space == RDMA_PS_IPOIB;

    info->ai_flags = hints->ai_flags;
    info->ai_qp_type = hints->ai_qp_type ? hints->ai_qp_type
                       : is_datagram     ? IBV_QPT_UD
                                         : IBV_QPT_RC;
    info->ai_port_space = hints->ai_port_space ? hints->ai_port_space
                          : is_datagram        ? RDMA_PS_UDP
                                               : RDMA_PS_TCP;
    set_address(&block->source, &info->ai_src_addr, &info->ai_src_len, hints->ai_src_addr,
                hints->ai_src_len);
    set_address(&block->destination, &info->ai_dst_addr, &info->ai_dst_len, hints->ai_dst_addr,
                hints->ai_dst_len);
    info->ai_family = info->ai_src_addr ? block->source.ss_family : block->destination.ss_family;
}

static int look_up(struct addrinfo_block *block, const char *node, const char *service,
                   const struct rdma_addrinfo *hints)
{
    struct rdma_addrinfo *info = &block->info;
    bool is_passive = hints->ai_flags & RAI_PASSIVE;
    const struct addrinfo wanted = {
        .ai_flags = (is_passive ? AI_PASSIVE : 0) |
                    (hints->ai_flags & RAI_NUMERICHOST ? AI_NUMERICHOST : 0),
        .ai_family = hints->ai_flags & RAI_FAMILY ? hints->ai_family : AF_UNSPEC,
        .ai_socktype = info->ai_qp_type == IBV_QPT_UD ? SOCK_DGRAM : SOCK_STREAM,
    };
    struct addrinfo *found;
    int error = getaddrinfo(node, service, &wanted, &found);

    if (error) {
        log_warn("cannot resolve %s:%s: %s", node ? node : "", service ? service : "",
                 gai_strerror(error));
        return error;
    }
    info->ai_family = found->ai_family;
    if (is_passive)
        set_address(&block->source, &info->ai_src_addr, &info->ai_src_len, found->ai_addr,
                    found->ai_addrlen);
    else
        set_address(&block->destination, &info->ai_dst_addr, &info->ai_dst_len, found->ai_addr,
                    found->ai_addrlen);
    freeaddrinfo(found);
    return 0;
}

int rdma_getaddrinfo(const char *node, const char *service, const struct rdma_addrinfo *hints,
                     struct rdma_addrinfo **res)
{
    static const struct rdma_addrinfo no_hints;

    if (!node && !service && !hints)
        return result_of(REFUSE(EINVAL, "rdma_getaddrinfo() needs a node, a service or hints"));
    struct addrinfo_block *block = calloc(1, sizeof *block);
    if (!block)
        return -1;
    hints = hints ? hints : &no_hints;
    apply_hints(block, hints);
    int error = node || service ? look_up(block, node, service, hints) : 0;
    if (error)
        free(block);
    else
        *res = &block->info;
    return error;
}

void rdma_freeaddrinfo(struct rdma_addrinfo *res)
{
    for (struct rdma_addrinfo *next; res; res = next) {
        next = res->ai_next;
        free(res);
    }
}

static int report_query(struct id *id, struct rdma_addrinfo *result, int error)
{
    free(id->query);
    id->query = (struct addrinfo_block *)result;
    return event_raise(
        id, (enum rdma_cm_event_type)(error ? EVENT_ADDRINFO_ERROR : EVENT_ADDRINFO_RESOLVED),
        error, NULL);
}

EXPORT int rdma_resolve_addrinfo(struct rdma_cm_id *id, const char *node, const char *service,
                                 const struct rdma_addrinfo *hints);

int rdma_resolve_addrinfo(struct rdma_cm_id *id, const char *node, const char *service,
                          const struct rdma_addrinfo *hints)
{
    struct id *self = id_of(id);
    struct rdma_addrinfo *result = NULL;

    if (hints && hints->ai_flags & RAI_BY_SUBNET_MANAGER)
        return result_of(UNSUPPORTED("asking a subnet manager"));
    int error = rdma_getaddrinfo(node, service, hints, &result);
    return COMPLETED(self, report_query(self, result, error));
}

static int copy_query(const struct id *id, struct rdma_addrinfo **info)
{
    if (!id->query)
        return REFUSE(ENOENT, "the id has no result of rdma_resolve_addrinfo()");
    return rdma_getaddrinfo(NULL, NULL, &id->query->info, info) ? errno : 0;
}

EXPORT int rdma_query_addrinfo(struct rdma_cm_id *id, struct rdma_addrinfo **info);

int rdma_query_addrinfo(struct rdma_cm_id *id, struct rdma_addrinfo **info)
{
    return result_of(LOCKED(id_of(id)->engine, copy_query(id_of(id), info)));
}
