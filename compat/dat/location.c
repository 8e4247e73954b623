/* SPDX-License-Identifier: BSD-3-Clause */
/* Converts between DAT's addresses and qualifiers, and Weft's addresses. */
#include "location.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#include "address.h"
#include "status.h"

enum {
    FIRST_UNPRIVILEGED_PORT = 1024,
    FOLDED_PORTS = 32001, /* as in the stock cma provider; the range ends at port 65534 */
};

uint16_t qualifier_port(DAT_CONN_QUAL qualifier)
{
    if (qualifier >= FIRST_UNPRIVILEGED_PORT && qualifier <= UINT16_MAX)
        return (uint16_t)qualifier;
    return (uint16_t)(UINT16_MAX - FOLDED_PORTS + qualifier % FOLDED_PORTS);
}

DAT_RETURN location_set(struct location *location, const DAT_SOCK_ADDR *address,
                        DAT_CONN_QUAL qualifier)
{
    *location = (struct location){ .address.v6 = { 0 }, .qualifier = qualifier };
    if (address->sa_family == AF_INET)
        memcpy(&location->address.v4, address, sizeof(location->address.v4));
    else if (address->sa_family == AF_INET6)
        memcpy(&location->address.v6, address, sizeof(location->address.v6));
    else
        return FAILURE(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED);
    return DAT_SUCCESS;
}

static void format_uncached(const struct location *location, char text[WEFT_ADDRESS_SIZE])
{
    struct location with_port = *location;
    struct sockaddr_storage address;
    in_port_t port = htons(qualifier_port(location->qualifier));

    if (with_port.address.any.sa_family == AF_INET)
        with_port.address.v4.sin_port = port;
    else
        with_port.address.v6.sin6_port = port;
    memcpy(&address, &with_port.address, sizeof(with_port.address));
    address_format(&address, text);
}

static void parse_uncached(struct location *location, const char *text)
{
    const char *colon = strrchr(text, ':');
    bool is_v6 = text[0] == '[';
    const char *start = text + is_v6;
    size_t length = strcspn(start, is_v6 ? "%]" : ":");
    char host[INET6_ADDRSTRLEN] = "";

    *location = (struct location){ .address.any.sa_family = is_v6 ? AF_INET6 : AF_INET };
    if (!colon || length >= sizeof(host))
        return;
    memcpy(host, start, length);
    location->qualifier = strtoul(colon + 1, NULL, 10);
    if (is_v6)
        inet_pton(AF_INET6, host, &location->address.v6.sin6_addr);
    else
        inet_pton(AF_INET, host, &location->address.v4.sin_addr);
}

static bool locations_are_equal(const struct location *a, const struct location *b)
{
    /* The widest member covers every byte of the address. */
    return a->qualifier == b->qualifier &&
           !memcmp(&a->address.v6, &b->address.v6, sizeof(a->address.v6));
}

const char *location_format(struct location_cache *cache, const struct location *location)
{
    if (!locations_are_equal(&cache->location, location)) {
        cache->location = *location;
        format_uncached(location, cache->text);
    }
    return cache->text;
}

const struct location *location_parse(struct location_cache *cache, const char *text)
{
    if (!*text || strcmp(cache->text, text)) {
        snprintf(cache->text, sizeof(cache->text), "%s", text);
        parse_uncached(&cache->location, text);
    }
    return &cache->location;
}
