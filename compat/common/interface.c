/* SPDX-License-Identifier: BSD-3-Clause */
/* Chooses among this host's IPv4 addresses. */
#include "interface.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <string.h>

static bool is_meant(const struct ifaddrs *entry, struct in_addr address, const char *name)
{
    struct in_addr named;

    if (!*name)
        return (entry->ifa_flags & (IFF_RUNNING | IFF_LOOPBACK)) == IFF_RUNNING;
    if (inet_pton(AF_INET, name, &named) == 1)
        return named.s_addr == address.s_addr;
    return strcmp(entry->ifa_name, name) == 0;
}

bool interface_address(const char *name, struct in_addr *address)
{
    struct ifaddrs *entries;
    bool found = false;

    if (getifaddrs(&entries) == 0) {
        for (const struct ifaddrs *entry = entries; entry && !found; entry = entry->ifa_next) {
            if (!entry->ifa_addr || entry->ifa_addr->sa_family != AF_INET)
                continue;
            *address = ((const struct sockaddr_in *)entry->ifa_addr)->sin_addr;
            found = is_meant(entry, *address, name);
        }
        freeifaddrs(entries);
    }
    if (!found)
        address->s_addr = htonl(INADDR_LOOPBACK);
    return found || !*name;
}
