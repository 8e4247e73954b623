/* SPDX-License-Identifier: BSD-3-Clause */
/* This host's address, endpoint strings, and the API's helpers for sockets and files. */
#include "host.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <limits.h>
#include <net/if.h>
#include <netdb.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "address.h"
#include "interface.h"
#include "log.h"

static int invalid(void)
{
    errno = EINVAL;
    return -1;
}

/* ---- Names and numbers ---- */

int pscom_atoport(const char *service, const char *proto)
{
    char *end = NULL;
    long number = strtol(service ? service : "", &end, 0);

    if (!*end)
        return number >= 0 && number <= UINT16_MAX ? htons((uint16_t)number) : invalid();

    struct servent entry, *found = NULL;
    char strings[1024];
    if (proto)
        getservbyname_r(service, proto, &entry, strings, sizeof strings, &found);
    return found ? found->s_port : invalid();
}

int pscom_atoaddr(const char *address, struct in_addr *addr)
{
    struct sockaddr_storage found;

    if (!addr || address_resolve(address ? address : "127.0.0.1", NULL, &found) != 0 ||
        found.ss_family != AF_INET)
        return invalid();
    *addr = ((struct sockaddr_in *)&found)->sin_addr;
    return 0;
}

int pscom_ascii_to_sockaddr_in(const char *host, const char *port, const char *protocol,
                               struct sockaddr_in *addr)
{
    struct sockaddr_in result = { .sin_family = AF_INET };
    int number = host && port && protocol ? pscom_atoport(port, protocol) : -1;

    if (number < 0 || pscom_atoaddr(host, &result.sin_addr) < 0)
        return invalid();
    result.sin_port = (in_port_t)number;
    if (addr)
        *addr = result;
    return 0;
}

/* ---- Endpoints ---- */

void endpoint_set_name(pscom_con_info_t *info, const char *name)
{
    memset(info->name, 0, sizeof info->name);
    memcpy(info->name, name, strnlen(name, sizeof info->name));
}

bool endpoint_parse(const char *text, pscom_con_info_t *info)
{
    char copy[NI_MAXHOST + NI_MAXSERV];
    char *rest = copy;
    struct sockaddr_in address;

    if ((size_t)snprintf(copy, sizeof copy, "%s", text) >= sizeof copy)
        return false;
    const char *host = strsep(&rest, ":");
    const char *port = strsep(&rest, "@");
    if (!port || pscom_ascii_to_sockaddr_in(host, port, "tcp", &address) < 0 || !address.sin_port)
        return false;
    info->node_id = (int)ntohl(address.sin_addr.s_addr);
    info->tcp.portno = ntohs(address.sin_port);
    endpoint_set_name(info, rest ? rest : "");
    return true;
}

const char *endpoint_address(const pscom_con_info_t *info, char address[WEFT_ADDRESS_SIZE])
{
    struct in_addr node = { htonl((uint32_t)info->node_id) };
    char host[INET_ADDRSTRLEN];

    inet_ntop(AF_INET, &node, host, sizeof host);
    snprintf(address, WEFT_ADDRESS_SIZE, "%s:%d", host, info->tcp.portno);
    return address;
}

/* ---- The node id ---- */

static in_addr_t ipv4_of(const struct sockaddr *address)
{
    return ((const struct sockaddr_in *)(const void *)address)->sin_addr.s_addr;
}

/* Finds this host's address on the same subnet as `network`. */
static bool address_on(const char *network, struct in_addr *own)
{
    struct in_addr wanted;
    struct ifaddrs *all = NULL;

    if (pscom_atoaddr(network, &wanted) < 0 || getifaddrs(&all) != 0)
        return false;
    const struct ifaddrs *at = all;
    while (at && !(at->ifa_addr && at->ifa_addr->sa_family == AF_INET && at->ifa_flags & IFF_UP &&
                   !((ipv4_of(at->ifa_addr) ^ wanted.s_addr) & ipv4_of(at->ifa_netmask))))
        at = at->ifa_next;
    bool found = at != NULL;
    if (found)
        own->s_addr = ipv4_of(at->ifa_addr);
    freeifaddrs(all);
    return found;
}

static bool address_by_setting(struct in_addr *own)
{
    char *networks = NULL, *rest = NULL;

    pscom_env_get_str(&networks, "PSP_NETWORK");
    if (!networks)
        return false;
    const char *network = strtok_r(networks, ", ", &rest);
    bool any = network != NULL;
    while (network && !address_on(network, own))
        network = strtok_r(NULL, ", ", &rest);
    bool found = network != NULL;
    free(networks);
    if (any && !found)
        log_line(LOG_ERROR, "this host is on none of the networks in PSP_NETWORK; ignoring it");
    return found;
}

/* Many systems map their own name to a loopback address, which no other host can dial. */
static bool address_by_name(struct in_addr *own)
{
    char name[HOST_NAME_MAX + 1] = "";
    struct sockaddr_storage found;

    if (gethostname(name, sizeof name - 1) != 0 || address_resolve(name, NULL, &found) != 0 ||
        found.ss_family != AF_INET || !address_is_local(&found))
        return false;
    own->s_addr = ipv4_of((struct sockaddr *)&found);
    return ntohl(own->s_addr) >> IN_CLASSA_NSHIFT != IN_LOOPBACKNET;
}

static int node_id;

static void find_node_id(void)
{
    struct in_addr own;
    if (!address_by_setting(&own) && !address_by_name(&own))
        interface_address("", &own);
    node_id = (int)ntohl(own.s_addr);
}

int pscom_get_nodeid(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_node_id);
    return node_id;
}

/* ---- Files ---- */

static ssize_t transfer_all(int fd, char *data, size_t count, short direction)
{
    size_t done = 0;

    while (done < count) {
        ssize_t moved = direction == POLLIN ? read(fd, data + done, count - done)
                                            : write(fd, data + done, count - done);
        if (moved == 0)
            break;
        if (moved > 0)
            done += (size_t)moved;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){ .fd = fd, .events = direction }, 1, -1);
        else if (errno != EINTR)
            return -1;
    }
    return (ssize_t)done;
}

ssize_t pscom_readall(int fd, void *buf, size_t count)
{
    return transfer_all(fd, buf, count, POLLIN);
}

ssize_t pscom_writeall(int fd, const void *buf, size_t count)
{
    return transfer_all(fd, (char *)buf, count, POLLOUT);
}
