/* SPDX-License-Identifier: BSD-3-Clause */
/* Address handles, and the network header that a datagram's receive gets. */
#include "adapter.h"

#include <netinet/ip.h>
#include <stdlib.h>

enum {
    /* As on RoCE v2, an IPv4 header takes the last 20 of the 40 bytes. */
    IPV4_HEADER_AT = sizeof(struct ibv_grh) - sizeof(struct iphdr),
    PACKET_OVERHEAD = 8 + 12 + 8 + 4, /* UDP, base and datagram headers, and the checksum */
};

int ah_resolve(const struct ibv_ah_attr *attr, union ibv_gid *source, union ibv_gid *destination)
{
    uint8_t index = attr->is_global ? attr->grh.sgid_index : 0;

    if (attr->port_num != PORT_NUMBER)
        return REFUSE(EINVAL, "the address has port_num %u; weft0 has only port 1", attr->port_num);
    if (!attr->is_global && !attr->dlid)
        return REFUSE(EINVAL, "the address names no peer; set is_global and grh.dgid, or dlid");
    if (index >= the_port.gid_count)
        return REFUSE(EINVAL, "the address has sgid_index %u; the last GID has index %u", index,
                      the_port.gid_count - 1);
    *source = the_port.gids[index].gid;
    *destination = attr->is_global ? attr->grh.dgid : port_gid_of(attr->dlid);
    if (gid_equal(destination, &(union ibv_gid){ 0 }))
        return REFUSE(EINVAL, "the address has is_global set, but its grh.dgid is zero");
    return 0;
}

static int count_user(struct pd *pd, int change)
{
    pd->users += (unsigned)change;
    return 0;
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
    struct ah *ah = calloc(1, sizeof *ah);

    if (!ah || ah_resolve(attr, &ah->source, &ah->destination) ||
        LOCKED(&pd_of(pd)->adapter->engine, count_user(pd_of(pd), 1))) {
        free(ah);
        return NULL;
    }
    ah->ibv = (struct ibv_ah){ pd->context, pd };
    return &ah->ibv;
}

int ibv_destroy_ah(struct ibv_ah *ah)
{
    int error = LOCKED(&pd_of(ah->pd)->adapter->engine, count_user(pd_of(ah->pd), -1));

    if (!error)
        free(ah);
    return error;
}

static uint16_t checksum_of(const struct iphdr *header)
{
    uint16_t words[sizeof *header / 2];
    uint32_t sum = 0;

    memcpy(words, header, sizeof words);
    for (size_t i = 0; i < COUNT_OF(words); i++)
        sum += words[i];
    sum = (sum & UINT16_MAX) + (sum >> 16);
    return (uint16_t) ~(sum + (sum >> 16));
}

struct ibv_grh ah_make_header(const union ibv_gid *source, const union ibv_gid *destination,
                              size_t length)
{
    uint16_t payload = (uint16_t)(length + PACKET_OVERHEAD);
    struct ibv_grh grh = { 0 };

    if (!gid_is_ipv4(source) || !gid_is_ipv4(destination))
        return (struct ibv_grh){ htonl(6U << 28), htons(payload), IPPROTO_UDP,
                                 HOP_LIMIT,       *source,        *destination };

    struct iphdr ip = { .version = 4,
                        .ihl = sizeof ip / 4,
                        .tot_len = htons((uint16_t)(payload + sizeof ip)),
                        .frag_off = htons(IP_DF),
                        .ttl = HOP_LIMIT,
                        .protocol = IPPROTO_UDP };
    memcpy(&ip.saddr, &source->raw[GID_IPV4_AT], sizeof ip.saddr);
    memcpy(&ip.daddr, &destination->raw[GID_IPV4_AT], sizeof ip.daddr);
    ip.check = checksum_of(&ip);
    memcpy((char *)&grh + IPV4_HEADER_AT, &ip, sizeof ip);
    return grh;
}

int ibv_init_ah_from_wc(struct ibv_context *context, uint8_t port_num, struct ibv_wc *wc,
                        struct ibv_grh *grh, struct ibv_ah_attr *ah_attr)
{
    if (port_check(context, port_num))
        return -1;
    *ah_attr = (struct ibv_ah_attr){ .dlid = wc->slid, .sl = wc->sl, .port_num = port_num };
    if (!(wc->wc_flags & IBV_WC_GRH) || !grh)
        return 0;

    struct ibv_grh header;
    struct iphdr ip;
    memcpy(&header, grh, sizeof header); /* a receive's buffer need not be aligned */
    memcpy(&ip, (char *)&header + IPV4_HEADER_AT, sizeof ip);
    if (!header.version_tclass_flow) {
        header.sgid = gid_of_ipv4((struct in_addr){ ip.saddr });
        header.dgid = gid_of_ipv4((struct in_addr){ ip.daddr });
    }
    ah_attr->is_global = 1;
    ah_attr->grh = (struct ibv_global_route){ .dgid = header.sgid, .hop_limit = UINT8_MAX };
    for (uint32_t i = the_port.gid_count; i--;)
        if (gid_equal(&the_port.gids[i].gid, &header.dgid))
            ah_attr->grh.sgid_index = (uint8_t)i;
    return 0;
}

struct ibv_ah *ibv_create_ah_from_wc(struct ibv_pd *pd, struct ibv_wc *wc, struct ibv_grh *grh,
                                     uint8_t port_num)
{
    struct ibv_ah_attr attr;

    return ibv_init_ah_from_wc(pd->context, port_num, wc, grh, &attr) ? NULL
                                                                      : ibv_create_ah(pd, &attr);
}
