/* SPDX-License-Identifier: BSD-3-Clause */
/* Resolves, prints and probes IP addresses. */
#include "address.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int address_resolve(const char *host, const char *port, struct sockaddr_storage *address)
{
    const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
    struct addrinfo *list;
    int error = getaddrinfo(host, port, &hints, &list);
    if (error)
        return error;

    const struct addrinfo *choice = list;
    while (choice->ai_family != AF_INET && choice->ai_next)
        choice = choice->ai_next;
    if (choice->ai_family != AF_INET)
        choice = list;
    memset(address, 0, sizeof *address);
    memcpy(address, choice->ai_addr, choice->ai_addrlen);
    freeaddrinfo(list);
    return 0;
}

bool address_format(const struct sockaddr_storage *address, char text[WEFT_ADDRESS_SIZE])
{
    char port[sizeof "65535"];
    char host[WEFT_ADDRESS_SIZE - sizeof "[]:65535"];
    bool v6 = address->ss_family == AF_INET6;

    if (!v6 && address->ss_family != AF_INET)
        return false;
    socklen_t length = v6 ? sizeof(struct sockaddr_in6) : sizeof(struct sockaddr_in);
    if (getnameinfo((const struct sockaddr *)address, length, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV))
        return false;
    snprintf(text, WEFT_ADDRESS_SIZE, v6 ? "[%s]:%s" : "%s:%s", host, port);
    return true;
}

/* Binds or connects a datagram socket: that checks the kernel's tables and sends no packet. */
static bool probe_address(const struct sockaddr_storage *address, bool local)
{
    const struct sockaddr *target = (const struct sockaddr *)address;
    int fd = socket(address->ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return false;

    int result = local ? bind(fd, target, sizeof *address) : connect(fd, target, sizeof *address);
    int error = errno;
    close(fd);
    errno = error;
    return result == 0 || error == EADDRINUSE;
}

bool address_is_local(const struct sockaddr_storage *address)
{
    return probe_address(address, true);
}

bool address_has_route(const struct sockaddr_storage *address)
{
    return probe_address(address, false);
}

bool address_find_source(struct sockaddr_storage *address)
{
    socklen_t length = sizeof *address;
    int fd = socket(address->ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return false;

    bool found = connect(fd, (struct sockaddr *)address, length) == 0 &&
                 getsockname(fd, (struct sockaddr *)address, &length) == 0;
    close(fd);
    return found;
}
