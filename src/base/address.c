/* SPDX-License-Identifier: BSD-3-Clause */
/* Parsing, resolving and printing addresses. */
#include "base/address.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/error.h"
#include "base/text.h"

static int fail_malformed(const char *text, const char *why)
{
    return FAIL(WEFT_E_ADDRESS, "malformed address '%.100s': %s; write host:port or [v6]:port",
                text, why);
}

static bool parse_port(const char *digits, uint16_t *port)
{
    size_t length = strspn(digits, "0123456789");
    unsigned long value = strtoul(digits, NULL, 10);
    *port = (uint16_t)value;
    return length > 0 && !digits[length] && value <= UINT16_MAX;
}

static bool is_host_name(const char *host)
{
    for (; *host; host++)
        if (!isalnum((unsigned char)*host) && !strchr(".-_", *host))
            return false;
    return true;
}

static bool is_ipv6(const char *host)
{
    char bare[HOST_SIZE];
    struct in6_addr parsed;
    /* Drops the zone, as in "%eth0". */
    text_format(bare, sizeof bare, "%.*s", (int)strcspn(host, "%"), host);
    return inet_pton(AF_INET6, bare, &parsed) == 1;
}

int address_parse(struct address *address, const char *text)
{
    char whole[HOST_SIZE];
    if (!text)
        return FAIL_NULL("address");
    if (!text_copy_trimmed(whole, sizeof whole, text, strlen(text)))
        return fail_malformed(text, "it is too long");
    char *colon = strrchr(whole, ':');
    if (!colon || strchr(colon, ']'))
        return fail_malformed(text, "the port is missing");
    if (!parse_port(colon + 1, &address->port))
        return fail_malformed(text, "the port is not a number from 0 to 65535");
    *colon = '\0';

    bool bracketed = whole[0] == '[' && colon[-1] == ']';
    if (bracketed)
        colon[-1] = '\0';
    text_copy(address->host, sizeof address->host, whole + bracketed);
    if (bracketed && !is_ipv6(address->host))
        return fail_malformed(text, "the brackets do not hold an IPv6 address");
    if (!bracketed && is_ipv6(address->host))
        return fail_malformed(text, "an IPv6 address needs brackets");
    if (!bracketed && !is_host_name(address->host))
        return fail_malformed(text, "the host is neither a name nor a number");
    return 0;
}

bool address_equal(const struct address *a, const struct address *b)
{
    return a->port == b->port && strcasecmp(a->host, b->host) == 0;
}

/* The IPv6 wildcard serves IPv4 too. The IPv4 wildcard is the fallback for hosts without IPv6. */
static void every_interface(uint16_t port, struct endpoints *endpoints)
{
    endpoints->at[0].v6 =
        (struct sockaddr_in6){ .sin6_family = AF_INET6, .sin6_port = htons(port) };
    endpoints->at[1].v4 = (struct sockaddr_in){ .sin_family = AF_INET, .sin_port = htons(port) };
    endpoints->count = 2;
}

/*
 * Interleaves IPv6 and IPv4 addresses (RFC 8305, section 4). An unreachable family then delays a
 * connect once, however many addresses it has.
 */
static void alternate_families(struct addrinfo *list)
{
    for (struct addrinfo *at = list; at; at = at->ai_next) {
        struct addrinfo **slot = &at->ai_next;
        while (*slot && (*slot)->ai_family == at->ai_family)
            slot = &(*slot)->ai_next;
        struct addrinfo *other = *slot;
        if (!other)
            return;
        *slot = other->ai_next;
        other->ai_next = at->ai_next;
        at->ai_next = other;
    }
}

/* Returns what getaddrinfo() does. */
static int call_getaddrinfo(const struct address *address, int flags, bool to_dial,
                            struct endpoints *endpoints)
{
    struct addrinfo hints = { .ai_flags = flags | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM };
    struct addrinfo *found = NULL;
    char port[sizeof "65535"];
    if (!address->host[0]) {
        every_interface(address->port, endpoints);
        return 0;
    }
    text_format(port, sizeof port, "%u", address->port);
    int error = getaddrinfo(address->host, port, &hints, &found);
    if (error)
        return error;
    if (to_dial)
        alternate_families(found);
    endpoints->count = 0;
    for (struct addrinfo *at = found; at && endpoints->count < MAX_ENDPOINTS; at = at->ai_next)
        memcpy(&endpoints->at[endpoints->count++], at->ai_addr,
               min_size(at->ai_addrlen, sizeof(union endpoint)));
    freeaddrinfo(found);
    return 0;
}

bool address_resolve_numeric(const struct address *address, struct endpoints *endpoints)
{
    return call_getaddrinfo(address, AI_NUMERICHOST, false, endpoints) == 0;
}

static int resolve_blocking(const struct address *address, bool to_dial,
                            struct endpoints *endpoints)
{
    errno = 0;
    int error = call_getaddrinfo(address, 0, to_dial, endpoints);
    if (error == EAI_MEMORY)
        errno = ENOMEM;
    /* glibc also reports an unknown name when it lacks the resources to read /etc/hosts. */
    if (error && (errno == ENOMEM || errno == EMFILE || errno == ENFILE))
        return fail_errno("resolve the host name");
    if (error)
        return FAIL(WEFT_E_RESOLVE, "cannot resolve the host name '%s': %s; check %s",
                    address->host, gai_strerror(error),
                    error == EAI_AGAIN ? "the name server, or use a numeric address"
                                       : "its spelling");
    return 0;
}

int address_resolve(const struct address *address, struct endpoints *endpoints)
{
    return resolve_blocking(address, false, endpoints);
}

int address_resolve_to_dial(const struct address *address, struct endpoints *endpoints)
{
    return resolve_blocking(address, true, endpoints);
}

bool address_means_loopback(const struct address *address)
{
    struct endpoints numeric = { .count = 0 };
    if (address_resolve_numeric(address, &numeric))
        return endpoint_is_loopback(&numeric.at[0]);
    return strcasestr(address->host, "localhost") || strcasestr(address->host, "loopback");
}

socklen_t endpoint_size(const union endpoint *endpoint)
{
    return endpoint->any.sa_family == AF_INET ? sizeof endpoint->v4 : sizeof endpoint->v6;
}

uint16_t endpoint_port(const union endpoint *endpoint)
{
    return ntohs(endpoint->any.sa_family == AF_INET ? endpoint->v4.sin_port
                                                    : endpoint->v6.sin6_port);
}

bool endpoint_same_host(const union endpoint *a, const union endpoint *b)
{
    if (a->any.sa_family == AF_INET)
        return a->v4.sin_addr.s_addr == b->v4.sin_addr.s_addr;
    return IN6_ARE_ADDR_EQUAL(&a->v6.sin6_addr, &b->v6.sin6_addr);
}

bool endpoint_is_loopback(const union endpoint *endpoint)
{
    if (endpoint->any.sa_family == AF_INET)
        return ntohl(endpoint->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return IN6_IS_ADDR_LOOPBACK(&endpoint->v6.sin6_addr);
}

bool endpoints_have_host(const struct endpoints *endpoints, const union endpoint *wanted)
{
    for (const union endpoint *at = endpoints->at; at < endpoints->at + endpoints->count; at++)
        if (at->any.sa_family == wanted->any.sa_family && endpoint_same_host(at, wanted))
            return true;
    return false;
}

void endpoint_format(const union endpoint *endpoint, char text[WEFT_ADDRESS_SIZE])
{
    enum { MAPPED_AT = 12 };
    union endpoint plain = *endpoint;
    char host[WEFT_ADDRESS_SIZE] = "";
    /* Show the IPv4 peer of a dual-stack socket as 1.2.3.4, and not as ::ffff:1.2.3.4. */
    if (plain.any.sa_family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&endpoint->v6.sin6_addr)) {
        plain.v4 =
            (struct sockaddr_in){ .sin_family = AF_INET, .sin_port = endpoint->v6.sin6_port };
        memcpy(&plain.v4.sin_addr, &endpoint->v6.sin6_addr.s6_addr[MAPPED_AT], sizeof(in_addr_t));
    }
    getnameinfo(&plain.any, endpoint_size(&plain), host, sizeof host, NULL, 0, NI_NUMERICHOST);
    if (plain.any.sa_family == AF_INET)
        text_format(text, WEFT_ADDRESS_SIZE, "%s:%u", host, endpoint_port(&plain));
    else
        text_format(text, WEFT_ADDRESS_SIZE, "[%s]:%u", host, endpoint_port(&plain));
}
