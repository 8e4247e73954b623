/* SPDX-License-Identifier: BSD-3-Clause */
/* Finding and describing RDMA devices. */
#include <errno.h>
#include <string.h>
#include <strings.h>
#include <sys/resource.h>

#include "base/error.h"
#include "base/text.h"
#include "verbs/adapter.h"

size_t device_lock_limit(void)
{
    struct rlimit limit = { 0 };
    getrlimit(RLIMIT_MEMLOCK, &limit);
    return limit.rlim_cur == RLIM_INFINITY ? SIZE_MAX : (size_t)limit.rlim_cur;
}

bool device_lacks_locked_memory(int error)
{
    return error == ENOMEM || error == EPERM;
}

static void describe_lock_limit(char *text, size_t size)
{
    size_t limit = device_lock_limit();
    if (limit == SIZE_MAX)
        text_copy(text, size, "unlimited");
    else
        text_format(text, size, "%zu KiB", limit / KIB);
}

int device_error(int error, const char *action)
{
    char text[128];
    if (!error)
        return FAIL(WEFT_E_SYSTEM, "verbs cannot %s, and the driver gives no reason", action);
    if (device_lacks_locked_memory(error)) {
        describe_lock_limit(text, sizeof text);
        return FAIL(WEFT_E_LIMIT,
                    "verbs cannot %s: locked memory (%s) may have run out; raise "
                    "ulimit -l",
                    action, text);
    }
    if (error == EMFILE || error == ENFILE) {
        errno = error;
        return fail_errno(action);
    }
    return FAIL(WEFT_E_SYSTEM, "verbs cannot %s: %s", action, strerror_r(error, text, sizeof text));
}

/* Appends the state of each port to `text`. Returns true if any port is active. */
static bool scan_ports(struct ibv_context *device, char *text, size_t size)
{
    struct ibv_device_attr limits;
    bool active = false;
    if (ibv_query_device(device, &limits))
        return false;
    for (unsigned number = 1; number <= limits.phys_port_cnt; number++) {
        struct ibv_port_attr port = { 0 };
        if (ibv_query_port(device, (uint8_t)number, &port))
            continue;
        active |= port.state == IBV_PORT_ACTIVE;
        text_append(text, size, "%s port %u (%s, %s); ", ibv_get_device_name(device->device),
                    number, port.link_layer == IBV_LINK_LAYER_ETHERNET ? "Ethernet" : "InfiniBand",
                    port.state == IBV_PORT_ACTIVE ? "active" : "down");
    }
    return active;
}

/* Returns null for an InfiniBand or RoCE device. EFA and usNIC have no reliable connections. */
static const char *why_unsupported(const struct ibv_device *device)
{
    if (strcmp(device->name, "weft0") == 0)
        return "Weft's own, under weft run --verbs";
    if (device->transport_type == IBV_TRANSPORT_IB)
        return NULL;
    return device->transport_type == IBV_TRANSPORT_IWARP ? "iWARP, which is not supported"
                                                         : "neither InfiniBand nor RoCE";
}

/*
 * Opens and returns the first device that has an active port and matches `name`; an empty name
 * matches any. Describes in `text` each device that it examines. With a null `name`, describes all
 * devices and returns null.
 */
static struct ibv_context *scan_devices(const char *name, char *text, size_t size)
{
    struct ibv_device **devices = ibv_get_device_list(NULL);
    struct ibv_context *found = NULL;
    text[0] = '\0';
    for (struct ibv_device **at = devices; at && *at && !found; at++) {
        const char *own_name = ibv_get_device_name(*at);
        const char *unsupported = why_unsupported(*at);
        struct ibv_context *device = unsupported ? NULL : ibv_open_device(*at);
        if (!device)
            text_append(text, size, "%s (%s); ", own_name,
                        unsupported ? unsupported : "cannot be opened");
        else if (scan_ports(device, text, size) && name &&
                 (!name[0] || strcasecmp(name, own_name) == 0))
            found = device;
        else
            ibv_close_device(device);
    }
    if (devices)
        ibv_free_device_list(devices);
    return found;
}

int device_open(const struct settings *settings, struct ibv_context **device)
{
    char seen[WEFT_TEXT_SIZE / 2];
    *device = scan_devices(settings->device, seen, sizeof seen);
    if (*device)
        return 0;
    if (!seen[0])
        return FAIL(WEFT_E_UNSUPPORTED, "rdma-core finds no RDMA device; add one, or install its "
                                        "driver (ibverbs-providers)");
    return FAIL(WEFT_E_UNSUPPORTED,
                "no RDMA device%s%s has an active port: %sbring one up, or change WEFT_DEVICE",
                settings->device[0] ? " named " : "", settings->device, seen);
}

void device_summarise(char text[WEFT_TEXT_SIZE])
{
    char limit[WEFT_ADDRESS_SIZE];
    describe_lock_limit(limit, sizeof limit);
    scan_devices(NULL, text, WEFT_TEXT_SIZE);
    text_append(text, WEFT_TEXT_SIZE, "locked memory (ulimit -l): %s", limit);
}
