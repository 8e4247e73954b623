/* SPDX-License-Identifier: BSD-3-Clause */
/* Finds network interfaces, and asks the kernel about them. */
#include "netif.h"

#include <glob.h>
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

static bool has_address(const struct ifaddrs *entry, const struct sockaddr_storage *address)
{
    const struct sockaddr_in *v4[] = { (const void *)entry->ifa_addr, (const void *)address };
    const struct sockaddr_in6 *v6[] = { (const void *)entry->ifa_addr, (const void *)address };

    if (!has_family(entry, address->ss_family))
        return false;
    return address->ss_family == AF_INET ? v4[0]->sin_addr.s_addr == v4[1]->sin_addr.s_addr
                                         : IN6_ARE_ADDR_EQUAL(&v6[0]->sin6_addr, &v6[1]->sin6_addr);
}

const struct ifaddrs *netif_with_address(const struct ifaddrs *list,
                                         const struct sockaddr_storage *address)
{
    while (list && !has_address(list, address))
        list = list->ifa_next;
    return list;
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

static bool file_holds_name(const char *path, const char *name)
{
    char line[IF_NAMESIZE + 1] = "";
    FILE *file = fopen(path, "re");
    if (!file)
        return false;

    bool has_line = fgets(line, sizeof line, file) != NULL;
    fclose(file);
    line[strcspn(line, "\n")] = '\0';
    return has_line && strcmp(line, name) == 0;
}

bool netif_has_rdma(const char *name)
{
    char adapter[sizeof "/sys/class/net//device/infiniband" + IF_NAMESIZE];
    glob_t ports;

    snprintf(adapter, sizeof adapter, "/sys/class/net/%s/device/infiniband", name);
    bool found = access(adapter, F_OK) == 0;

    /* A software device has no adapter in common with its interface, but its ports name it. */
    if (!found && glob("/sys/class/infiniband/*/ports/*/gid_attrs/ndevs/0", 0, NULL, &ports) == 0) {
        for (size_t i = 0; i < ports.gl_pathc && !found; i++)
            found = file_holds_name(ports.gl_pathv[i], name);
        globfree(&ports);
    }
    return found;
}

static bool ask_driver(const char *name, void *command)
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

/* Other buses than PCI have other forms than "0000:3b:00.1". */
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
    if (ask_driver(entry->ifa_name, &link) && ethtool_cmd_speed(&link) != (uint32_t)SPEED_UNKNOWN)
        device->rate = ethtool_cmd_speed(&link) * UINT64_C(1000000);
    if (ask_driver(entry->ifa_name, &driver))
        read_pci_address(driver.bus_info, device);
}
