/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Devices. One decides the form of its endpoints' URIs and where they listen; what carries the data
 * is Weft's choice.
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
    /* What the original allows with jumbo frames. Every receive buffer has this size. */
    MAX_SEND_SIZE = 8992,
    UNSET_PRIORITY = -1,
};

struct device {
    struct cci_device api; /* its strings are from malloc() */
    int priority;
    bool is_default;

    struct sockaddr_storage address; /* without the port; of no family until it is known */
    uint32_t port;

    /* An sm device has these instead. */
    const char *directory; /* null for the default; lies in `conf_argv` */
    uint32_t pid, first_id;
};

/* Best first. The array ends with null once it has any entry. */
struct device_list {
    struct device **devices;
    size_t count;
};

/* Null if memory is short. */
struct device *device_new(const char *name);
void device_free(struct device *device);

bool device_is_sm(const struct device *device);

/* Binds the device to an entry of getifaddrs(). */
void device_use_interface(struct device *device, const struct ifaddrs *entry);

bool transport_is_known(const char *name);

/* Whether CCI_CTP leaves it in. */
bool transport_is_wanted(const char *name);

/* Takes the device, whose transport is known, even if that fails. */
int device_list_add(struct device_list *list, struct device *device);

/* Adds what a host offers without a configuration file. */
int device_list_add_defaults(struct device_list *list, const struct ifaddrs *interfaces);

void device_list_free(struct device_list *list);

#endif
