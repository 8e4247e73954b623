/* SPDX-License-Identifier: BSD-3-Clause */
/* Packs and unpacks addresses and private data. */
#include "wire.h"

#include <arpa/inet.h>
#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "address.h"
#include "status.h"

enum {
    FIRST_UNPRIVILEGED_PORT = 1024,
    FOLDED_PORTS = 32001, /* as in the cma provider, they end just below the last port */
};

/* Numbers are big-endian. */
struct preamble {
    char magic[8];
    uint64_t qualifier;
    uint32_t datagram_number;
    uint32_t zero[3];
};
_Static_assert(sizeof(struct preamble) == PREAMBLE_SIZE, "the preamble has no padding");

static const char magic[8] = { 'W', 'e', 'f', 't', 'D', 'A', 'T', 1 };

/* The versions of DAT and of the provider. */
static const unsigned char rejection_mark[] = { DAT_VERSION_MAJOR, DAT_VERSION_MINOR, 2, 0 };

/* ---- Addresses ---- */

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

/* ---- Private data ---- */

DAT_RETURN private_data_set(struct bytes *private_data, DAT_COUNT size, void *data, int position)
{
    if (size < 0 || size > MAX_PRIVATE_DATA)
        return BAD_ARGUMENT(position);
    if (size > 0 && !data)
        return BAD_ARGUMENT(position + 1);
    *private_data = (struct bytes){ size ? data : NULL, (size_t)size };
    return DAT_SUCCESS;
}

static struct bytes prefixed(const void *prefix, size_t length, struct bytes rest,
                             struct envelope *envelope)
{
    memcpy(envelope->bytes, prefix, length);
    if (rest.length)
        memcpy(envelope->bytes + length, rest.data, rest.length);
    return (struct bytes){ envelope->bytes, length + rest.length };
}

static struct bytes after(const weft_event *event, size_t skipped)
{
    if (event->length == skipped)
        return (struct bytes){ NULL, 0 };
    return (struct bytes){ (char *)event->data + skipped, event->length - skipped };
}

static bool has_preamble(const void *data, size_t length)
{
    return length >= PREAMBLE_SIZE && memcmp(data, magic, sizeof(magic)) == 0;
}

struct bytes greeting_pack(const struct greeting *greeting, struct envelope *envelope)
{
    struct bytes data = greeting->private_data;
    struct preamble preamble = { .qualifier = htobe64(greeting->qualifier),
                                 .datagram_number = htobe32(greeting->datagram_number) };

    /* Data that happens to look like a preamble gets a real one before it. */
    if (qualifier_port(greeting->qualifier) == greeting->qualifier && !greeting->datagram_number &&
        !has_preamble(data.data, data.length))
        return data;
    memcpy(preamble.magic, magic, sizeof(magic));
    return prefixed(&preamble, sizeof(preamble), data, envelope);
}

struct greeting greeting_unpack(const weft_event *event, uint16_t port)
{
    struct preamble preamble;

    if (!has_preamble(event->data, event->length))
        return (struct greeting){ .qualifier = port, .private_data = after(event, 0) };
    memcpy(&preamble, event->data, sizeof(preamble));
    return (struct greeting){ be64toh(preamble.qualifier), be32toh(preamble.datagram_number),
                              after(event, sizeof(preamble)) };
}

struct bytes rejection_pack(struct bytes private_data, struct envelope *envelope)
{
    return prefixed(rejection_mark, sizeof(rejection_mark), private_data, envelope);
}

bool rejection_unpack(const weft_event *event, struct bytes *private_data)
{
    if (event->status != WEFT_E_REJECTED || event->length < sizeof(rejection_mark))
        return false;
    if (*(const unsigned char *)event->data != rejection_mark[0])
        return false; /* an RDMA adapter pads an empty rejection with zeroes */
    *private_data = after(event, sizeof(rejection_mark));
    return true;
}
