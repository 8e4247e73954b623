/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Devices. A device decides the form of its endpoints' URIs and where they listen. Weft still
 * chooses the transport that carries the data.
 */
#ifndef CCI_DEVICE_H
#define CCI_DEVICE_H

#include <cci.h>
#include <ifaddrs.h>
#include <stdbool.h>
#include <sys/socket.h>

enum {
    /* Programs copy a message, and a few bytes of their own, into an array of 8 KiB. */
    DEFAULT_SEND_SIZE = 8192 - 64,
    /* The original's limit with jumbo frames. Every receive buffer has this size. */
    MAX_SEND_SIZE = 8992,
    UNSET_PRIORITY = -1,
};

/*
 * The first cci_init() creates the devices, and the last cci_finalize() frees them. In between they
 * are read-only, and need no lock.
 */
struct device {
    struct cci_device api; /* its strings are from malloc() */
    int priority;
    bool is_default;

    struct sockaddr_storage address; /* without the port; AF_UNSPEC until it is known */
    uint32_t port;

    /* An sm device uses these in place of an address and a port. */
    const char *directory; /* null for the default; points into `conf_argv` */
    uint32_t pid, first_id;
};

/* Most preferred first. Unless it is empty, the array is null-terminated. */
struct device_list {
    struct device **devices;
    size_t count;
};

/* Returns null if memory is short. */
struct device *device_new(const char *name);
void device_free(struct device *device);

bool device_is_sm(const struct device *device);

/* Binds the device to an entry of getifaddrs(). */
void device_use_interface(struct device *device, const struct ifaddrs *entry);

bool transport_is_known(const char *name);

/* Whether the setting CCI_CTP allows the transport. */
bool transport_is_wanted(const char *name);

/* Takes ownership of the device, even on failure. Its transport must be a known one. */
int device_list_add(struct device_list *list, struct device *device);

/* Adds the devices that the host has without a configuration file. */
int device_list_add_defaults(struct device_list *list, const struct ifaddrs *interfaces);

void device_list_free(struct device_list *list);

#endif
