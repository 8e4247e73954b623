/* SPDX-License-Identifier: BSD-3-Clause */
/* The location of a service point or an endpoint, and its form as a Weft address. */
#ifndef DAT_LOCATION_H
#define DAT_LOCATION_H

#include <dat2/udat.h>
#include <weft.h>

/* An adapter's IP address, and a qualifier or port at that adapter. */
struct location {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } address;
    DAT_CONN_QUAL qualifier;
};

/* The port at which a qualifier listens. Several qualifiers may share one. */
uint16_t qualifier_port(DAT_CONN_QUAL qualifier);

/* Copies a program's address. Fails for a family other than IPv4 and IPv6. */
DAT_RETURN location_set(struct location *location, const DAT_SOCK_ADDR *address,
                        DAT_CONN_QUAL qualifier);

/* Caches the latest conversion, because connections come in bursts to one peer. */
struct location_cache {
    struct location location;
    char text[WEFT_ADDRESS_SIZE];
};

/* Convert to and from Weft's "host:port". An empty text gives 0.0.0.0. The result is in `cache`. */
const char *location_format(struct location_cache *cache, const struct location *location);
const struct location *location_parse(struct location_cache *cache, const char *text);

#endif
