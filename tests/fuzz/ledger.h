/* SPDX-License-Identifier: BSD-3-Clause */
/* What a program has posted on a connection, and what weft.h promises of its events. */
#pragma once

#include "fuzz.h"

enum { LEDGER_SIZE = 2048 };

struct entry {
    uint32_t type, flags;
    size_t length;
    struct block memory; /* unless it lies in a region */
    enum { CANCEL_NONE, CANCEL_MADE, CANCEL_REPORTED } cancel;
};

/* Operations that end in order, unless they are cancelled. Their ids count from 0. */
struct ledger {
    uint64_t posted, ended;
    struct entry *entries;
};

struct lane {
    weft_conn *conn; /* null while the lane is free */
    weft_pool *pool; /* if it has one that lends */
    bool has_pool, has_depth_bytes;
    bool connected, failed, closed;
    size_t refusals; /* each allows one WEFT_ROOM */
    struct ledger sends, receives;
};

/* Posts the operation and enters it, or else takes back its memory. */
void lane_post(struct lane *lane, weft_op *op, struct block memory);

/* Tries to cancel a receive, which may have been taken, or never been posted. */
void lane_cancel(struct lane *lane);

/* The function of a pool that places, for connections whose `user` is their lane. */
int lane_place(weft_placement *placement, void *unused);

void lane_check_event(struct lane *lane, const weft_event *event);

/* Whether the connection and all its operations have ended. */
bool lane_is_over(const struct lane *lane);

void lane_close(struct lane *lane);

/* For WEFT_REQUEST too. */
void check_private_data_of(const weft_event *event);
