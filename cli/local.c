/* SPDX-License-Identifier: BSD-3-Clause */
/* Finds an address at which two processes of this host can connect over a given transport. */
#include "cli.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <strings.h>
#include <unistd.h>

const char cli_no_rdma_address[] = "the RDMA device has no IPv4 address; give its interface one";

bool cli_is_verbs(const char *transport)
{
    return strcasecmp(transport, "verbs") == 0;
}

/*
 * A context that allows only verbs can listen only at an RDMA device's address, so a successful
 * listen identifies such an address.
 */
static bool can_listen(weft_queue *queue, const struct ifaddrs *interface,
                       char address[WEFT_ADDRESS_SIZE])
{
    const struct sockaddr_in *name = (const void *)interface->ifa_addr;
    char host[INET_ADDRSTRLEN];
    weft_listener *listener;
    if (!name || name->sin_family != AF_INET || interface->ifa_flags & IFF_LOOPBACK)
        return false;
    inet_ntop(AF_INET, &name->sin_addr, host, sizeof host);
    snprintf(address, WEFT_ADDRESS_SIZE, "%s:0", host);
    return weft_listen(queue, address, NULL, &listener) == WEFT_OK;
}

static bool find_rdma_address(char address[WEFT_ADDRESS_SIZE])
{
    weft_options options = { .size = sizeof options, .transports = "verbs" };
    weft_context *context;
    weft_queue *queue;
    struct ifaddrs *interfaces;
    bool found = false;
    if (weft_open(&options, &context, &queue) < 0)
        return false;
    if (getifaddrs(&interfaces) == 0) {
        for (const struct ifaddrs *at = interfaces; at && !found; at = at->ifa_next)
            found = can_listen(queue, at, address);
        freeifaddrs(interfaces);
    }
    weft_close(context);
    return found;
}

static bool has_ipv4_loopback(void)
{
    struct sockaddr_in loopback = { .sin_family = AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return errno != EAFNOSUPPORT;
    /* Test with connect(): on a host with no IPv4 address, bind() would still succeed. */
    bool routed = connect(fd, (struct sockaddr *)&loopback, sizeof loopback) == 0;
    close(fd);
    return routed;
}

bool cli_find_local_address(bool verbs, char address[WEFT_ADDRESS_SIZE])
{
    if (verbs)
        return find_rdma_address(address);
    snprintf(address, WEFT_ADDRESS_SIZE, "%s:0", has_ipv4_loopback() ? "127.0.0.1" : "[::1]");
    return true;
}
