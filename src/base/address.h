/* SPDX-License-Identifier: BSD-3-Clause */
/* Addresses: "host:port" and "[v6]:port", and the socket addresses that they stand for. */
#pragma once

#include <netinet/in.h>

#include "base/compiler.h"
#include "weft.h"

enum { HOST_SIZE = 256, MAX_ENDPOINTS = 8 };

struct address {
    char host[HOST_SIZE]; /* empty for every interface */
    uint16_t port;
};

union endpoint {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* What an address resolves to, in the order to try. */
struct endpoints {
    union endpoint at[MAX_ENDPOINTS];
    size_t count;
};

int address_parse(struct address *address, const char *text);
bool address_equal(const struct address *a, const struct address *b);

/* Never blocks. False if the host is a name. */
bool address_resolve_numeric(const struct address *address, struct endpoints *endpoints);

/* May block for as long as the name service does. */
int address_resolve(const struct address *address, struct endpoints *endpoints);

/* As address_resolve(), with IPv6 and IPv4 addresses interleaved. */
int address_resolve_to_dial(const struct address *address, struct endpoints *endpoints);

/* Whether the host, as it is written, asks for loopback: "127.0.0.1" or "localhost", say. */
bool address_means_loopback(const struct address *address);

socklen_t endpoint_size(const union endpoint *endpoint);
uint16_t endpoint_port(const union endpoint *endpoint);

/* `a` and `b` must be of the same address family. */
bool endpoint_same_host(const union endpoint *a, const union endpoint *b);

bool endpoint_is_loopback(const union endpoint *endpoint);
bool endpoints_have_host(const struct endpoints *endpoints, const union endpoint *wanted);

void endpoint_format(const union endpoint *endpoint, char text[WEFT_ADDRESS_SIZE]);
