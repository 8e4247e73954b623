/* SPDX-License-Identifier: BSD-3-Clause */
/* Finds network interfaces, and asks the kernel about them. */
#include "netif.h"

#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

static bool has_family(const struct ifaddrs *entry, int family)
{
    return entry->ifa_addr && entry->ifa_addr->sa_family == family;
}

const struct ifaddrs *netif_named(const struct ifaddrs *list, const char *name)
{
    while (list && !(has_family(list, AF_INET) && strcasecmp(list->ifa_name, name) == 0))
        list = list->ifa_next;
    return list;
}

bool netif_is_offered(const struct ifaddrs *list, const struct ifaddrs *entry)
{
    if (!has_family(entry, AF_INET))
        return false;
    if (!(entry->ifa_flags & IFF_LOOPBACK))
        return true;
    for (; list; list = list->ifa_next) {
        if (has_family(list, AF_INET) && (list->ifa_flags & (IFF_UP | IFF_LOOPBACK)) == IFF_UP)
            return false;
    }
    return true;
}

static bool ethtool_query(const char *name, void *command)
{
    struct ifreq request = { .ifr_data = command };
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return false;

    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", name);
    bool answered = ioctl(fd, SIOCETHTOOL, &request) == 0;
    close(fd);
    return answered;
}

/* Parses a PCI address such as "0000:3b:00.1". Ignores the address of any other bus. */
static void read_pci_address(const char *text, struct cci_device *device)
{
    static const char ends[] = "::.";
    uint32_t parts[sizeof ends];

    for (size_t i = 0; i < sizeof ends; i++) {
        char *end;
        parts[i] = (uint32_t)strtoul(text, &end, 16);
        if (end == text || *end != ends[i])
            return;
        text = end + 1;
    }
    memcpy(&device->pci, parts, sizeof device->pci);
}

void netif_describe(const struct ifaddrs *entry, struct cci_device *device)
{
    struct ethtool_cmd link = { .cmd = ETHTOOL_GSET };
    struct ethtool_drvinfo driver = { .cmd = ETHTOOL_GDRVINFO };

    device->up = (entry->ifa_flags & IFF_UP) != 0;
    if (ethtool_query(entry->ifa_name, &link) &&
        ethtool_cmd_speed(&link) != (uint32_t)SPEED_UNKNOWN)
        device->rate = ethtool_cmd_speed(&link) * UINT64_C(1000000);
    if (ethtool_query(entry->ifa_name, &driver))
        read_pci_address(driver.bus_info, device);
}
