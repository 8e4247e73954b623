/* SPDX-License-Identifier: BSD-3-Clause */
/* The hello, in which the two ends of a connection identify themselves. */
#ifndef PSCOM_HELLO_H
#define PSCOM_HELLO_H

#include "connection.h"

enum {
    HELLO_MAGIC = 0x31435350, /* "PSC1" */
    HELLO_ON_DEMAND = 1 << 0,
    HELLO_RAW_RMA = 1 << 1,
};

/* The private data of a connection request, an accept, or a reject for the connection's type. */
struct hello {
    uint32_t magic;
    uint32_t flags;
    uint64_t types; /* the connection types that the sender allows */
    struct identity {
        char name[8];
        int32_t node, port;
    } identity;
    int32_t rank;
    uint32_t id;
};

struct identity identity_of(const pscom_con_info_t *info);

/* The hello that this end of the connection sends. */
struct hello hello_of(const struct connection *con);

/* Copies the hello from an event's private data. False if the event has no valid hello. */
bool hello_read(const weft_event *event, struct hello *hello);

/* Records the peer's identity and flags in the connection. */
void hello_apply(struct connection *con, const struct hello *hello);

#endif
