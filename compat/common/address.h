/* SPDX-License-Identifier: BSD-3-Clause */
/* Converts between socket addresses and the "host:port" text that Weft takes. */
#ifndef COMPAT_ADDRESS_H
#define COMPAT_ADDRESS_H

#include <stdbool.h>
#include <sys/socket.h>
#include <weft.h>

/*
 * Looks up a host and, unless it is null, a port or service. A name with addresses of both
 * families gives its IPv4 one. May block. Returns 0 or an error for gai_strerror().
 */
int address_resolve(const char *host, const char *port, struct sockaddr_storage *address);

/* Writes "host:port" or "[v6]:port"; false unless the address is IPv4 or IPv6. */
bool address_format(const struct sockaddr_storage *address, char text[WEFT_ADDRESS_SIZE]);

/* Both ask the kernel and send nothing. If they return false, errno says why. */
bool address_is_local(const struct sockaddr_storage *address);
bool address_has_route(const struct sockaddr_storage *address);

/* Replaces a peer's address by the one that this host would reach it from. */
bool address_find_source(struct sockaddr_storage *address);

#endif
