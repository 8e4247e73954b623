/* SPDX-License-Identifier: BSD-3-Clause */
/* The host's network interfaces, which devices are named after and bound to. */
#ifndef CCI_NETIF_H
#define CCI_NETIF_H

#include <cci.h>
#include <ifaddrs.h>
#include <stdbool.h>

/* The first IPv4 entry of the interface `name`, ignoring case; null if there is none. */
const struct ifaddrs *netif_named(const struct ifaddrs *list, const char *name);

/* Whether the entry gets devices by default. Loopback does only if nothing else is up. */
bool netif_is_offered(const struct ifaddrs *list, const struct ifaddrs *entry);

/* Fills in `up` and, if the driver reports them, `rate` and `pci`. */
void netif_describe(const struct ifaddrs *entry, struct cci_device *device);

#endif
