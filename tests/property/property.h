/* SPDX-License-Identifier: BSD-3-Clause */
/* What the property test records of a connection, for the model to judge when it is over. */
#pragma once

#include "fixture.h"

#define REGION_SIZE (300 * KIB) /* more than a window */

enum { MAX_OPERATIONS = 48 }; /* of one end */

struct operation {
    weft_op op;
    size_t offset, length;
    uint8_t *bytes; /* its payload, or what it fetched */
    bool too_late;  /* the region was closed when it was posted */
};

enum ending { ENDS_BY_DISCONNECT, ENDS_BY_CLOSE, ENDS_WITH_PEER };

/* One end of a connection. */
struct end {
    struct end *peer;
    weft_conn *conn;
    struct area area; /* for the peer */

    /* Its script. */
    struct operation operations[MAX_OPERATIONS];
    size_t planned;
    size_t deregisters_at; /* once it has posted so many, if ever */
    bool deregisters_amid_write;
    enum ending ending;

    /* What it did. */
    size_t posted, messages, receives;
    uint8_t *inbox[MAX_OPERATIONS];
    bool deregistered, disconnected, closed;
    size_t receives_at_disconnect;
    uint8_t *last_contents; /* of the region */

    /* What it was told. */
    size_t ended, succeeded, receives_ended, received;
    bool has_status;
    int status;
};

/* ---- model.c ---- */

/* Null if the end has no such message in its script. */
const struct operation *nth_message(const struct end *end, size_t number);

void model_check_event(struct end *end, const weft_event *event);

/* When both ends are over. */
void model_check_outcome(const struct end *end, bool link_was_cut);
