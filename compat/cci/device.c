/* SPDX-License-Identifier: BSD-3-Clause */
/* Makes devices, and keeps them in the order of preference. */
#include "device.h"

#include "netif.h"
#include "rdma_device.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <weft.h>

static const struct transport {
    const char *name;
    int priority;
} transports[] = { { "verbs", 50 }, { "tcp", 30 }, { "sock", 30 }, { "sm", 20 }, { NULL, 0 } };

static const struct transport *find_transport(const char *name)
{
    const struct transport *transport = transports;

    while (transport->name && strcmp(transport->name, name) != 0)
        transport++;
    return transport;
}

bool transport_is_known(const char *name)
{
    return find_transport(name)->name != NULL;
}

bool transport_is_wanted(const char *name)
{
    static const char separators[] = "^, ";
    const char *list = getenv("CCI_CTP");
    if (!list || !*list)
        return true;

    bool excludes = list[0] == '^';
    while (*list) {
        list += strspn(list, separators);
        size_t length = strcspn(list, separators);
        if (length == strlen(name) && strncasecmp(list, name, length) == 0)
            return !excludes;
        list += length;
    }
    return excludes;
}

struct device *device_new(const char *name)
{
    struct device *device = malloc(sizeof *device);
    if (!device)
        return NULL;

    *device = (struct device){
        .api = { .name = strdup(name),
                 .up = 1,
                 .info = "Weft " WEFT_VERSION,
                 .conf_argv = calloc(1, sizeof(char *)),
                 .max_send_size = DEFAULT_SEND_SIZE,
                 .pci = { UINT32_MAX, UINT32_MAX, UINT32_MAX, UINT32_MAX } },
        .priority = UNSET_PRIORITY,
        .pid = (uint32_t)getpid(),
    };
    if (device->api.name && device->api.conf_argv)
        return device;
    device_free(device);
    return NULL;
}

void device_free(struct device *device)
{
    if (!device)
        return;
    for (const char *const *setting = device->api.conf_argv; setting && *setting; setting++)
        free((void *)*setting);
    free((void *)device->api.conf_argv);
    free((void *)device->api.transport);
    free((void *)device->api.name);
    free(device);
}

bool device_is_sm(const struct device *device)
{
    return strcmp(device->api.transport, "sm") == 0;
}

void device_use_interface(struct device *device, const struct ifaddrs *entry)
{
    bool v4 = entry->ifa_addr->sa_family == AF_INET;

    memcpy(&device->address, entry->ifa_addr,
           v4 ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6));
    netif_describe(entry, &device->api);
}

static bool device_is_preferred(const struct device *one, const struct device *other)
{
    if (one->api.up != other->api.up)
        return one->api.up;
    if (one->is_default != other->is_default)
        return one->is_default;
    if (one->priority != other->priority)
        return one->priority > other->priority;
    return one->api.rate > other->api.rate;
}

int device_list_add(struct device_list *list, struct device *device)
{
    struct device **devices = reallocarray(list->devices, list->count + 2, sizeof(struct device *));
    if (!devices) {
        device_free(device);
        return CCI_ENOMEM;
    }
    if (device->priority == UNSET_PRIORITY)
        device->priority = find_transport(device->api.transport)->priority;

    size_t place = list->count++;
    for (; place > 0 && device_is_preferred(device, devices[place - 1]); place--)
        devices[place] = devices[place - 1];
    devices[place] = device;
    devices[list->count] = NULL;
    list->devices = devices;
    return CCI_SUCCESS;
}

static int add_default_device(struct device_list *list, const char *transport, const char *name,
                              const struct ifaddrs *entry)
{
    if (!transport_is_wanted(transport))
        return CCI_SUCCESS;

    struct device *device = device_new(name);
    if (device)
        device->api.transport = strdup(transport);
    if (!device || !device->api.transport) {
        device_free(device);
        return CCI_ENOMEM;
    }
    if (entry)
        device_use_interface(device, entry);
    return device_list_add(list, device);
}

int device_list_add_defaults(struct device_list *list, const struct ifaddrs *interfaces)
{
    char sm_name[sizeof "sm4294967295"];
    char adapter[RDMA_DEVICE_NAME_SIZE];
    int status = CCI_SUCCESS;

    for (const struct ifaddrs *entry = interfaces; entry && !status; entry = entry->ifa_next) {
        if (!netif_is_offered(interfaces, entry))
            continue;
        status = add_default_device(list, "tcp", entry->ifa_name, entry);
        if (!status)
            status = add_default_device(list, "sock", entry->ifa_name, entry);
        if (!status && rdma_device_of(entry->ifa_name, adapter))
            status = add_default_device(list, "verbs", entry->ifa_name, entry);
    }
    snprintf(sm_name, sizeof sm_name, "sm%u", (unsigned)getpid());
    return status ? status : add_default_device(list, "sm", sm_name, NULL);
}

void device_list_free(struct device_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        device_free(list->devices[i]);
    free(list->devices);
    *list = (struct device_list){ 0 };
}
