/* SPDX-License-Identifier: BSD-3-Clause */
/* Where two processes of this host can meet over a given transport. */
#include "cli.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <strings.h>

const char cli_no_rdma_address[] = "the RDMA device has no IPv4 address; give its interface one";

bool cli_is_verbs(const char *transport)
{
    return strcasecmp(transport, "verbs") == 0;
}

/* With verbs alone, only an address of the RDMA device can be listened at. */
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

bool cli_find_rdma_address(char address[WEFT_ADDRESS_SIZE])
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
