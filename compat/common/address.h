/* SPDX-License-Identifier: BSD-3-Clause */
/* Converts between socket addresses and the "host:port" text that Weft takes. */
#ifndef COMPAT_ADDRESS_H
#define COMPAT_ADDRESS_H

#include <stdbool.h>
#include <sys/socket.h>
#include <weft.h>

/*
 * Resolves a host and, unless `port` is null, a port or service. IPv4 is preferred if the name has
 * addresses of both families. May block. Returns 0 or an error for gai_strerror().
 */
int address_resolve(const char *host, const char *port, struct sockaddr_storage *address);

/* Writes "host:port" or "[v6]:port"; false unless the address is IPv4 or IPv6. */
bool address_format(const struct sockaddr_storage *address, char text[WEFT_ADDRESS_SIZE]);

/* Neither check sends a packet. On false, errno has the reason. */
bool address_is_local(const struct sockaddr_storage *address);
bool address_has_route(const struct sockaddr_storage *address);

/* Replaces a peer's address by the local source address of the route to that peer. */
bool address_find_source(struct sockaddr_storage *address);

#endif
