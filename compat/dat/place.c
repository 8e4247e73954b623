/* SPDX-License-Identifier: BSD-3-Clause */
/* Converts between DAT's addresses and qualifiers, and Weft's addresses. */
#include "place.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#include "address.h"
#include "status.h"

enum {
    FIRST_UNPRIVILEGED_PORT = 1024,
    FOLDED_PORTS = 32001, /* as in the cma provider, they end just below the last port */
};

uint16_t qualifier_port(DAT_CONN_QUAL qualifier)
{
    if (qualifier >= FIRST_UNPRIVILEGED_PORT && qualifier <= UINT16_MAX)
        return (uint16_t)qualifier;
    return (uint16_t)(UINT16_MAX - FOLDED_PORTS + qualifier % FOLDED_PORTS);
}

DAT_RETURN place_set(struct place *place, const DAT_SOCK_ADDR *address, DAT_CONN_QUAL qualifier)
{
    *place = (struct place){ .address.v6 = { 0 }, .qualifier = qualifier };
    if (address->sa_family == AF_INET)
        memcpy(&place->address.v4, address, sizeof(place->address.v4));
    else if (address->sa_family == AF_INET6)
        memcpy(&place->address.v6, address, sizeof(place->address.v6));
    else
        return FAILURE(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED);
    return DAT_SUCCESS;
}

static void format(const struct place *place, char text[WEFT_ADDRESS_SIZE])
{
    struct place ported = *place;
    struct sockaddr_storage address;
    in_port_t port = htons(qualifier_port(place->qualifier));

    if (ported.address.any.sa_family == AF_INET)
        ported.address.v4.sin_port = port;
    else
        ported.address.v6.sin6_port = port;
    memcpy(&address, &ported.address, sizeof(ported.address));
    address_format(&address, text);
}

static void parse(struct place *place, const char *text)
{
    const char *colon = strrchr(text, ':');
    bool is_v6 = text[0] == '[';
    const char *start = text + is_v6;
    size_t length = strcspn(start, is_v6 ? "%]" : ":");
    char host[INET6_ADDRSTRLEN] = "";

    *place = (struct place){ .address.any.sa_family = is_v6 ? AF_INET6 : AF_INET };
    if (!colon || length >= sizeof(host))
        return;
    memcpy(host, start, length);
    place->qualifier = strtoul(colon + 1, NULL, 10);
    if (is_v6)
        inet_pton(AF_INET6, host, &place->address.v6.sin6_addr);
    else
        inet_pton(AF_INET, host, &place->address.v4.sin_addr);
}

static bool is_same(const struct place *a, const struct place *b)
{
    /* The widest member covers every byte of the address. */
    return a->qualifier == b->qualifier &&
           !memcmp(&a->address.v6, &b->address.v6, sizeof(a->address.v6));
}

const char *place_format(struct place_memo *memo, const struct place *place)
{
    if (!is_same(&memo->place, place)) {
        memo->place = *place;
        format(place, memo->text);
    }
    return memo->text;
}

const struct place *place_parse(struct place_memo *memo, const char *text)
{
    if (!*text || strcmp(memo->text, text)) {
        snprintf(memo->text, sizeof(memo->text), "%s", text);
        parse(&memo->place, text);
    }
    return &memo->place;
}
