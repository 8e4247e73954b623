/* SPDX-License-Identifier: BSD-3-Clause */
/* A model of what a program has posted on a connection, to check its events against weft.h. */
#pragma once

#include "fuzz.h"

enum { LEDGER_SIZE = 2048 };

struct entry {
    uint32_t type, flags;
    size_t length;
    struct block memory; /* unused if the buffer is in a region */
    enum { CANCEL_NONE, CANCEL_MADE, CANCEL_REPORTED } cancel;
};

/* Operations that end in order, unless they are cancelled. Their ids count from 0. */
struct ledger {
    uint64_t posted, ended;
    struct entry *entries;
};

/* One connection of a program, with the model of its state. */
struct lane {
    weft_conn *conn; /* null while the lane is free */
    weft_pool *pool; /* the connection's pool, if that pool lends buffers */
    bool has_pool, has_depth_bytes;
    bool connected, failed, closed;
    size_t refusals; /* posts that gave WEFT_E_AGAIN; each allows one WEFT_ROOM */
    struct ledger sends, receives;
};

/* Posts the operation and records it in the ledger. If the post fails, takes `memory` back. */
void lane_post(struct lane *lane, weft_op *op, struct block memory);

/* Tries to cancel a receive, which may have been taken, or never been posted. */
void lane_cancel(struct lane *lane);

/* The `place` callback of a pool, for connections whose `user` is their lane. */
int lane_place(weft_placement *placement, void *unused);

void lane_check_event(struct lane *lane, const weft_event *event);

/* Whether the connection and all its operations have ended. */
bool lane_is_over(const struct lane *lane);

void lane_close(struct lane *lane);

/* Checks the private data of a connection's event, or of a WEFT_REQUEST. */
void check_private_data_of(const weft_event *event);
