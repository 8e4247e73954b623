/* SPDX-License-Identifier: BSD-3-Clause */
/* Where a service point or an endpoint is. */
#ifndef DAT_PLACE_H
#define DAT_PLACE_H

#include <dat2/udat.h>
#include <weft.h>

/* An adapter, and a qualifier or a port there. */
struct place {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } address;
    DAT_CONN_QUAL qualifier;
};

/* The port at which a qualifier listens. Several qualifiers may share one. */
uint16_t qualifier_port(DAT_CONN_QUAL qualifier);

/* Takes a program's address; fails for a family other than IPv4 and IPv6. */
DAT_RETURN place_set(struct place *place, const DAT_SOCK_ADDR *address, DAT_CONN_QUAL qualifier);

/* The latest conversion, kept because connections come in bursts to one peer. */
struct place_memo {
    struct place place;
    char text[WEFT_ADDRESS_SIZE];
};

/* To and from Weft's "host:port"; an empty text gives 0.0.0.0. The result is in `memo`. */
const char *place_format(struct place_memo *memo, const struct place *place);
const struct place *place_parse(struct place_memo *memo, const char *text);

#endif
