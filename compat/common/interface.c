/* SPDX-License-Identifier: BSD-3-Clause */
/* Chooses among this host's IPv4 addresses. */
#include "interface.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <string.h>

/* How well an address fits the name; 0 if not at all. A link's carrier may still be on its way. */
static int fit(const struct ifaddrs *entry, struct in_addr address, const char *name)
{
    struct in_addr named;

    if (inet_pton(AF_INET, name, &named) == 1)
        return named.s_addr == address.s_addr;
    if (*name)
        return strcmp(entry->ifa_name, name) == 0;
    if ((entry->ifa_flags & (IFF_UP | IFF_LOOPBACK)) != IFF_UP)
        return 0;
    return entry->ifa_flags & IFF_RUNNING ? 2 : 1;
}

bool interface_address(const char *name, struct in_addr *address)
{
    struct ifaddrs *entries;
    int best = 0;

    address->s_addr = htonl(INADDR_LOOPBACK);
    if (getifaddrs(&entries) < 0)
        return !*name;
    for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next) {
        if (!entry->ifa_addr || entry->ifa_addr->sa_family != AF_INET)
            continue;
        struct in_addr candidate = ((const struct sockaddr_in *)entry->ifa_addr)->sin_addr;
        int score = fit(entry, candidate, name);
        if (score > best) {
            best = score;
            *address = candidate;
        }
    }
    freeifaddrs(entries);
    return best > 0 || !*name;
}
