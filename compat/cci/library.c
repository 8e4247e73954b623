/* SPDX-License-Identifier: BSD-3-Clause */
/* The library's own state: its count of initializations, its devices and its endpoints. */
#include "config.h"
#include "endpoint.h"
#include "log.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static struct {
    pthread_mutex_t mutex;
    unsigned users;
    uint32_t flags;
    struct device_list list;
    LIST_HEAD(, endpoint) endpoints;
} library = { .mutex = PTHREAD_MUTEX_INITIALIZER };

static int unlock_library(int status)
{
    pthread_mutex_unlock(&library.mutex);
    return status;
}

static int find_devices(void)
{
    const char *path = getenv("CCI_CONFIG");
    struct ifaddrs *interfaces;

    if (getifaddrs(&interfaces) < 0) {
        log_error("cannot list the network interfaces: %s", strerror(errno));
        return CCI_ERROR;
    }
    int status = path && *path ? config_read(path, interfaces, &library.list)
                               : device_list_add_defaults(&library.list, interfaces);
    freeifaddrs(interfaces);
    if (!status && !library.list.count) {
        log_error("CCI_CTP leaves no device; the transports are tcp, sock, sm and verbs");
        status = CCI_ERR_NOT_FOUND;
    }
    if (status)
        device_list_free(&library.list);
    return status;
}

int cci_init(uint32_t abi_ver, uint32_t flags, uint32_t *caps)
{
    if (abi_ver != CCI_ABI_VERSION || !caps)
        return CCI_EINVAL;

    pthread_mutex_lock(&library.mutex);
    if (library.users && flags != library.flags)
        return unlock_library(CCI_ERR_NOT_IMPLEMENTED);
    int status = library.users ? CCI_SUCCESS : find_devices();
    if (!status) {
        library.users++;
        library.flags = flags;
    }
    return unlock_library(status);
}

int cci_finalize(void)
{
    pthread_mutex_lock(&library.mutex);
    if (!library.users)
        return unlock_library(CCI_ERROR);
    if (--library.users)
        return unlock_library(CCI_SUCCESS);

    for (struct endpoint *endpoint = LIST_FIRST(&library.endpoints), *next; endpoint;
         endpoint = next) {
        next = LIST_NEXT(endpoint, member);
        endpoint_close(endpoint);
    }
    LIST_INIT(&library.endpoints);
    device_list_free(&library.list);
    return unlock_library(CCI_SUCCESS);
}

int cci_get_devices(cci_device_t *const **devices)
{
    if (!devices)
        return CCI_EINVAL;

    pthread_mutex_lock(&library.mutex);
    *devices = (cci_device_t *const *)library.list.devices;
    return unlock_library(library.users ? CCI_SUCCESS : CCI_ENODEV);
}

/* If `wanted` is null, chooses the most preferred device. */
static int choose_device(cci_device_t *wanted, const struct device **chosen)
{
    for (size_t i = 0; i < library.list.count; i++) {
        *chosen = library.list.devices[i];
        if (!wanted)
            return (*chosen)->api.up ? CCI_SUCCESS : CCI_ENODEV;
        if (wanted == &(*chosen)->api)
            return wanted->up ? CCI_SUCCESS : CCI_ENETDOWN;
    }
    return library.users ? CCI_EINVAL : CCI_ENODEV;
}

static int create_endpoint(cci_device_t *wanted, const char *service, cci_endpoint_t **created,
                           cci_os_handle_t *fd)
{
    const struct device *device;
    struct endpoint *endpoint;

    if (!created)
        return CCI_EINVAL;
    pthread_mutex_lock(&library.mutex);
    int status = choose_device(wanted, &device);
    if (!status)
        status = endpoint_open(device, service, fd, &endpoint);
    if (!status) {
        LIST_INSERT_HEAD(&library.endpoints, endpoint, member);
        *created = &endpoint->api;
    }
    return unlock_library(status);
}

int cci_create_endpoint(cci_device_t *device, int flags, cci_endpoint_t **endpoint,
                        cci_os_handle_t *fd)
{
    (void)flags;
    return create_endpoint(device, NULL, endpoint, fd);
}

int cci_create_endpoint_at(cci_device_t *device, const char *service, int flags,
                           cci_endpoint_t **endpoint, cci_os_handle_t *fd)
{
    (void)flags;
    return device ? create_endpoint(device, service, endpoint, fd) : CCI_EINVAL;
}

int cci_destroy_endpoint(cci_endpoint_t *endpoint)
{
    pthread_mutex_lock(&library.mutex);
    struct endpoint *found = LIST_FIRST(&library.endpoints);
    while (found && &found->api != endpoint)
        found = LIST_NEXT(found, member);
    if (!found)
        return unlock_library(CCI_EINVAL);
    LIST_REMOVE(found, member);
    unlock_library(CCI_SUCCESS);

    endpoint_close(found); /* outside the mutex, because it may wait for peers */
    return CCI_SUCCESS;
}
