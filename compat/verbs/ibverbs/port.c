/* SPDX-License-Identifier: BSD-3-Clause */
/* The device's one port: an Ethernet port whose GIDs are the host's IP addresses. */
#include "adapter.h"

#include "interface.h"

#include <net/if.h>
#include <stdlib.h>
#include <strings.h>

/*
 * A program that knows only InfiniBand names its peer by a LID. That is the low bits of the IPv4
 * address, so it works between hosts whose other bits are the same. LID 0 is not valid.
 */
enum { LID_MASK = 0x7fff, LID_FOR_ZERO = 0x8000 };

/* The port's nominal speed, as InfiniBand encodes it: four lanes of 25 Gbit/s. */
enum { WIDTH_4X = 2, SPEED_EDR = 32, SPEED_IN_100_MBPS = 1000, PHYSICAL_LINK_UP = 5 };

struct port the_port;

static struct {
    struct ibv_device ibv;
    void *after[16]; /* a vendor's library reads its own pointer here, to recognise its devices */
} device = { .ibv = { .node_type = IBV_NODE_CA,
                      .transport_type = IBV_TRANSPORT_IB,
                      .name = DEVICE_NAME,
                      .dev_name = DEVICE_NAME,
                      .dev_path = "/sys/class/infiniband_verbs/" DEVICE_NAME,
                      .ibdev_path = "/sys/class/infiniband/" DEVICE_NAME } };

struct ibv_device *const the_device = &device.ibv;

static void add_gid(union ibv_gid gid, const char *interface)
{
    uint32_t index = the_port.gid_count++;

    the_port.gids[index] = (struct ibv_gid_entry){ gid, index, PORT_NUMBER, IBV_GID_TYPE_ROCE_V2,
                                                   interface ? if_nametoindex(interface) : 0 };
}

/* A link-local address is left out, since a GID cannot carry its scope. */
static bool is_further_address(const struct ifaddrs *entry)
{
    const struct sockaddr_in6 *v6 = (const void *)entry->ifa_addr;

    if (!v6 || !(entry->ifa_flags & IFF_UP))
        return false;
    if (v6->sin6_family == AF_INET6)
        return !IN6_IS_ADDR_LINKLOCAL(&v6->sin6_addr);
    return v6->sin6_family == AF_INET &&
           memcmp(gid_of(v6).raw, &the_port.gids[0].gid, sizeof(union ibv_gid));
}

/* Programs for InfiniBand use the GID at index 0, and those for RoCE v2 mostly that at index 1. */
static void fill_gid_table(struct in_addr main_address)
{
    const union ibv_gid gid = gid_of_ipv4(main_address);
    const struct sockaddr_storage address = gid_to_address(&gid, 0);
    struct ifaddrs *entries = NULL;

    getifaddrs(&entries);
    const struct ifaddrs *entry = interface_with_address(entries, &address);
    add_gid(gid, entry ? entry->ifa_name : NULL);
    add_gid(gid, entry ? entry->ifa_name : NULL);
    for (entry = entries; entry && !the_port.is_confined; entry = entry->ifa_next)
        if (the_port.gid_count < GID_TABLE_SIZE && is_further_address(entry))
            add_gid(gid_of(entry->ifa_addr), entry->ifa_name);
    freeifaddrs(entries);
}

static int load_settings(void)
{
    const char *strict = secure_getenv("WEFT_VERBS_STRICT"), *interface = interface_setting();
    struct in_addr address;

    the_port.is_strict = strict && !strcmp(strict, "1");
    if (strict && *strict && !the_port.is_strict && strcmp(strict, "0"))
        return REFUSE(EINVAL, "WEFT_VERBS_STRICT is '%s'; choose 0 or 1", strict);
    the_port.is_confined = *interface;
    if (!interface_chosen(&address))
        return REFUSE(ENODEV,
                      "WEFT_INTERFACE is '%s'; choose an interface, IPv4 address or subnet of "
                      "this host",
                      interface);
    fill_gid_table(address);
    return 0;
}

static int load_error;

static void load_once(void)
{
    load_error = load_settings();
}

int port_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, load_once);
    return load_error ? errno = load_error : 0;
}

int port_check(const struct ibv_context *context, uint32_t number)
{
    if (!context || context->device != the_device)
        return REFUSE(ENODEV, "the context is not weft0's; get one from ibv_open_device()");
    return number == PORT_NUMBER ? 0 : REFUSE(EINVAL, "weft0 has no port %u; use 1", number);
}

static uint32_t ipv4_in(const union ibv_gid *gid)
{
    return (uint32_t)be64toh(gid->global.interface_id);
}

uint16_t port_lid_of(const union ibv_gid *gid)
{
    return ipv4_in(gid) & LID_MASK ? ipv4_in(gid) & LID_MASK : LID_FOR_ZERO;
}

union ibv_gid port_gid_of(uint16_t lid)
{
    uint32_t address = (ipv4_in(&the_port.gids[0].gid) & ~(uint32_t)LID_MASK) | (lid & LID_MASK);

    return gid_of_ipv4((struct in_addr){ htonl(address) });
}

void copy_sized(void *to, size_t to_size, const void *from, size_t from_size)
{
    memset(to, 0, to_size);
    memcpy(to, from, to_size < from_size ? to_size : from_size);
}

int port_query(struct ibv_context *context, uint8_t number, struct ibv_port_attr *attr, size_t size)
{
    const struct ibv_port_attr port = {
        .state = IBV_PORT_ACTIVE,
        .max_mtu = IBV_MTU_4096,
        .active_mtu = IBV_MTU_4096,
        .gid_tbl_len = GID_TABLE_SIZE,
        .port_cap_flags = IBV_PORT_CM_SUP | IBV_PORT_IP_BASED_GIDS,
        .max_msg_sz = MAX_MESSAGE,
        .pkey_tbl_len = 1,
        .lid = port_lid_of(&the_port.gids[0].gid),
        .max_vl_num = 1,
        .active_width = WIDTH_4X,
        .active_speed = SPEED_EDR,
        .phys_state = PHYSICAL_LINK_UP,
        .link_layer = IBV_LINK_LAYER_ETHERNET,
    };
    int error = port_check(context, number);

    if (!error)
        copy_sized(attr, size, &port, sizeof port);
    return error;
}

/* The export serves programs whose struct ends with `flags`. Newer ones call port_query(). */
int(ibv_query_port)(struct ibv_context *context, uint8_t port_num,
                    struct _compat_ibv_port_attr *port_attr)
{
    return port_query(context, port_num, (struct ibv_port_attr *)port_attr,
                      offsetof(struct ibv_port_attr, port_cap_flags2));
}

EXPORT int ibv_query_port_speed(struct ibv_context *context, uint32_t port_num,
                                uint64_t *port_speed);

int ibv_query_port_speed(struct ibv_context *context, uint32_t port_num, uint64_t *port_speed)
{
    *port_speed = SPEED_IN_100_MBPS;
    return port_check(context, port_num);
}

static int check_gid_index(const struct ibv_context *context, uint32_t number, uint32_t index)
{
    if (index >= GID_TABLE_SIZE)
        return REFUSE(EINVAL, "there is no GID index %u; the table has %d", index, GID_TABLE_SIZE);
    return port_check(context, number);
}

int ibv_query_gid(struct ibv_context *context, uint8_t port_num, int index, union ibv_gid *gid)
{
    if (check_gid_index(context, port_num, (uint32_t)index))
        return -1;
    *gid = the_port.gids[index].gid;
    return 0;
}

/* Private, but ibv_devinfo and pyverbs call it. The type is 0 for RoCE v1, and 1 for RoCE v2. */
EXPORT int ibv_query_gid_type(struct ibv_context *context, uint8_t port_num, unsigned index,
                              int *type);

int ibv_query_gid_type(struct ibv_context *context, uint8_t port_num, unsigned index, int *type)
{
    *type = index < the_port.gid_count;
    return check_gid_index(context, port_num, index) ? -1 : 0;
}

static int check_gid_query(uint32_t flags, size_t entry_size)
{
    if (flags || entry_size < sizeof(struct ibv_gid_entry))
        return REFUSE(EINVAL, "a query of GIDs takes no flags, and whole entries");
    return 0;
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port_num, uint32_t gid_index,
                      struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size)
{
    if (check_gid_index(context, port_num, gid_index) || check_gid_query(flags, entry_size))
        return errno;
    if (gid_index >= the_port.gid_count)
        return ENODATA;
    copy_sized(entry, entry_size, &the_port.gids[gid_index], sizeof *entry);
    return 0;
}

ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries,
                             size_t max_entries, uint32_t flags, size_t entry_size)
{
    if (port_check(context, PORT_NUMBER) || check_gid_query(flags, entry_size))
        return -errno;
    if (max_entries < the_port.gid_count)
        return -REFUSE(EINVAL, "the port has %u GIDs, but there is room for %zu",
                       the_port.gid_count, max_entries);
    for (size_t i = 0; i < the_port.gid_count; i++)
        copy_sized((char *)entries + i * entry_size, entry_size, &the_port.gids[i],
                   sizeof *entries);
    return the_port.gid_count;
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port_num, int index, __be16 *pkey)
{
    if (port_check(context, port_num) ||
        (index && REFUSE(EINVAL, "there is no P_Key index %d; use 0", index)))
        return -1;
    *pkey = DEFAULT_PKEY;
    return 0;
}

int ibv_get_pkey_index(struct ibv_context *context, uint8_t port_num, __be16 pkey)
{
    if (port_check(context, port_num) ||
        (pkey != DEFAULT_PKEY && REFUSE(ENOENT, "weft0 has only the P_Key 0x%x", DEFAULT_PKEY)))
        return -1;
    return 0;
}
