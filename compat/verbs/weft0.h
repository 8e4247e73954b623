/* SPDX-License-Identifier: BSD-3-Clause */
/* What libibverbs and librdmacm both know of the device weft0. */
#ifndef VERBS_WEFT0_H
#define VERBS_WEFT0_H

#include <netinet/in.h>
#include <stdbool.h>
#include <string.h>

/* What rdma-core's headers declare is exported. All else is hidden. */
#pragma GCC visibility push(default)
#include <infiniband/verbs.h>
#pragma GCC visibility pop

enum {
    PORT_NUMBER = 1,
    GID_TABLE_SIZE = 32,
    GID_IPV4_AT = 12,
    DEFAULT_PKEY = 0xffff,
    MAX_RD_ATOMIC = 128,
    HOP_LIMIT = 64,
};

static inline struct ibv_qp_init_attr_ex extend_qp_attr(const struct ibv_qp_init_attr *attr,
                                                        struct ibv_pd *pd)
{
    return (struct ibv_qp_init_attr_ex){ attr->qp_context, attr->send_cq,       attr->recv_cq,
                                         attr->srq,        attr->cap,           attr->qp_type,
                                         attr->sq_sig_all, IBV_QP_INIT_ATTR_PD, pd };
}

/* A GID is an IP address, as on RoCE v2: an IPv6 address as it is, and an IPv4 one mapped. */
static inline union ibv_gid gid_of_ipv4(struct in_addr address)
{
    union ibv_gid gid = { .raw[10] = 0xff, .raw[11] = 0xff };

    memcpy(&gid.raw[GID_IPV4_AT], &address, sizeof address);
    return gid;
}

static inline bool gid_is_ipv4(const union ibv_gid *gid)
{
    return !memcmp(gid, gid_of_ipv4((struct in_addr){ 0 }).raw, GID_IPV4_AT);
}

static inline bool gid_equal(const union ibv_gid *a, const union ibv_gid *b)
{
    return !memcmp(a, b, sizeof *a);
}

/* `address` must be IPv4 or IPv6. */
static inline union ibv_gid gid_of(const void *address)
{
    const struct sockaddr_in *v4 = address;
    union ibv_gid gid;

    if (v4->sin_family == AF_INET)
        return gid_of_ipv4(v4->sin_addr);
    memcpy(&gid, &((const struct sockaddr_in6 *)address)->sin6_addr, sizeof gid);
    return gid;
}

/* `port` is in host byte order. */
static inline struct sockaddr_storage gid_to_address(const union ibv_gid *gid, uint16_t port)
{
    struct sockaddr_in v4 = { .sin_family = AF_INET, .sin_port = htons(port) };
    struct sockaddr_in6 v6 = { .sin6_family = AF_INET6, .sin6_port = htons(port) };
    struct sockaddr_storage address = { 0 };

    memcpy(&v4.sin_addr, &gid->raw[GID_IPV4_AT], sizeof v4.sin_addr);
    memcpy(&v6.sin6_addr, gid, sizeof *gid);
    if (gid_is_ipv4(gid))
        memcpy(&address, &v4, sizeof v4);
    else
        memcpy(&address, &v6, sizeof v6);
    return address;
}

#endif
