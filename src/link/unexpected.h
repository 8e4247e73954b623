/* SPDX-License-Identifier: BSD-3-Clause */
/* The peer's operations that wait for a receive: an unexpected message, and all behind it. */
#pragma once

#include "link/channel.h"

/* An operation that waits. Only the last one can be incomplete. The window bounds their total. */
struct unexpected {
    struct fifo_node node;
    struct frame frame;
    uint32_t filled, capacity; /* bytes of `payload` */
    uint32_t cost;             /* charged to the window, with all of the frame that is arriving */
    _Alignas(uint64_t) uint8_t payload[];
};

_Static_assert(sizeof(struct unexpected) + 2 * sizeof(size_t) <= WIRE_OP_COST,
               "with malloc's share");

/* Frees an operation that is out of the channel's list, and gives its cost back to the window. */
void unexpected_free(struct channel *channel, struct unexpected *op);
void unexpected_drop_all(struct channel *channel);

/* Whether a whole message waits, which a receive could take without the peer. */
bool unexpected_has_whole_message(const struct channel *channel);
