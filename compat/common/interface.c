/* SPDX-License-Identifier: BSD-3-Clause */
/* Selects one of this host's interface addresses. */
#include "interface.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

const char *interface_setting(void)
{
    const char *setting = secure_getenv("WEFT_INTERFACE");

    return setting ? setting : "";
}

static bool is_ipv4(const struct ifaddrs *entry)
{
    return entry->ifa_addr && entry->ifa_addr->sa_family == AF_INET;
}

static struct in_addr ipv4_of(const struct sockaddr *address)
{
    return ((const struct sockaddr_in *)(const void *)address)->sin_addr;
}

/*
 * Scores an address against the name given to interface_address(); 0 is no match. With an empty
 * name, an interface that is up but has no carrier yet still qualifies, below a running one.
 */
static int score_address(const struct ifaddrs *entry, struct in_addr address, const char *name)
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

static bool find_best_address(int (*rate)(const struct ifaddrs *, struct in_addr, const char *),
                              const char *name, struct in_addr *address)
{
    struct ifaddrs *entries;
    int best = 0;

    address->s_addr = htonl(INADDR_LOOPBACK);
    if (getifaddrs(&entries) < 0)
        return !*name;
    for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next) {
        if (!is_ipv4(entry))
            continue;
        struct in_addr candidate = ipv4_of(entry->ifa_addr);
        int score = rate(entry, candidate, name);
        if (score > best) {
            best = score;
            *address = candidate;
        }
    }
    freeifaddrs(entries);
    return best > 0 || !*name;
}

bool interface_address(const char *name, struct in_addr *address)
{
    struct in_addr member;

    return find_best_address(score_address, name, address) ||
           (inet_pton(AF_INET, name, &member) == 1 && interface_on_subnet(member, address));
}

static bool has_default_route(const char *interface)
{
    FILE *routes = fopen("/proc/net/route", "re");
    char line[256], name[IF_NAMESIZE], mask[9];
    bool found = false;

    while (routes && !found && fgets(line, sizeof line, routes))
        found = sscanf(line, "%15s %*s %*s %*s %*s %*s %*s %8s", name, mask) == 2 &&
                strcmp(name, interface) == 0 && strcmp(mask, "00000000") == 0;
    if (routes)
        fclose(routes);
    return found;
}

/* Asks the driver, because sysfs may show another network namespace. */
static bool is_bridge(const char *interface)
{
    struct ethtool_drvinfo driver = { .cmd = ETHTOOL_GDRVINFO };
    struct ifreq request = { .ifr_data = (void *)&driver };
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return false;
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", interface);
    bool found = ioctl(fd, SIOCETHTOOL, &request) == 0 && strcmp(driver.driver, "bridge") == 0;
    close(fd);
    return found;
}

static int score_reachability(const struct ifaddrs *entry, struct in_addr address, const char *name)
{
    int score = score_address(entry, address, name);

    return score ? 8 * has_default_route(entry->ifa_name) + 2 * score + !is_bridge(entry->ifa_name)
                 : 0;
}

bool interface_chosen(struct in_addr *address)
{
    const char *setting = interface_setting();

    return *setting ? interface_address(setting, address)
                    : find_best_address(score_reachability, "", address);
}

static bool is_on_subnet(const struct ifaddrs *entry, struct in_addr member)
{
    return is_ipv4(entry) && entry->ifa_flags & IFF_UP &&
           !((ipv4_of(entry->ifa_addr).s_addr ^ member.s_addr) &
             ipv4_of(entry->ifa_netmask).s_addr);
}

bool interface_on_subnet(struct in_addr member, struct in_addr *address)
{
    struct ifaddrs *entries;

    if (getifaddrs(&entries) < 0)
        return false;
    const struct ifaddrs *entry = entries;
    while (entry && !is_on_subnet(entry, member))
        entry = entry->ifa_next;
    bool found = entry != NULL;
    if (found)
        *address = ipv4_of(entry->ifa_addr);
    freeifaddrs(entries);
    return found;
}

static bool has_address(const struct ifaddrs *entry, const struct sockaddr_storage *address)
{
    const struct sockaddr_in *v4[] = { (const void *)entry->ifa_addr, (const void *)address };
    const struct sockaddr_in6 *v6[] = { (const void *)entry->ifa_addr, (const void *)address };

    if (!entry->ifa_addr || entry->ifa_addr->sa_family != address->ss_family)
        return false;
    return address->ss_family == AF_INET ? v4[0]->sin_addr.s_addr == v4[1]->sin_addr.s_addr
                                         : IN6_ARE_ADDR_EQUAL(&v6[0]->sin6_addr, &v6[1]->sin6_addr);
}

const struct ifaddrs *interface_with_address(const struct ifaddrs *list,
                                             const struct sockaddr_storage *address)
{
    while (list && !has_address(list, address))
        list = list->ifa_next;
    return list;
}
