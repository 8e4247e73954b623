/* SPDX-License-Identifier: BSD-3-Clause */
/* Finds the local address to advertise to peers, for APIs that expose such an address. */
#ifndef COMPAT_INTERFACE_H
#define COMPAT_INTERFACE_H

#include <ifaddrs.h>
#include <netinet/in.h>
#include <stdbool.h>

/* WEFT_INTERFACE: the user's choice, for interface_address(), or "". */
const char *interface_setting(void);

/*
 * Finds this host's IPv4 address that `name` stands for: an interface, or in dotted form the
 * address or another of its subnet. An empty name picks the first running interface, or else
 * loopback.
 */
bool interface_address(const char *name, struct in_addr *address);

/*
 * Finds the address that WEFT_INTERFACE names, or without it, the one that other hosts most likely
 * reach. In order of preference, its interface has the default route, is running, and is no bridge,
 * such as that of containers. Loopback is last.
 */
bool interface_chosen(struct in_addr *address);

/* Finds this host's address on the subnet that `member` is in. */
bool interface_on_subnet(struct in_addr member, struct in_addr *address);

/* In a list from getifaddrs(), the first entry that has the IP address. Null if there is none. */
const struct ifaddrs *interface_with_address(const struct ifaddrs *list,
                                             const struct sockaddr_storage *address);

#endif
