/* SPDX-License-Identifier: BSD-3-Clause */
/* Freeing operations that wait for a receive. */
#include "link/unexpected.h"

#include "link/credit.h"

void unexpected_free(struct channel *channel, struct unexpected *op)
{
    credit_discharge(channel, op->cost);
    free(op);
}

void unexpected_drop_all(struct channel *channel)
{
    while (channel->in.unexpected.head) {
        unexpected_free(channel,
                        CONTAINER_OF(fifo_pop(&channel->in.unexpected), struct unexpected, node));
        conn_count_waiting(channel->conn, -1);
    }
}

bool unexpected_has_whole_message(const struct channel *channel)
{
    const struct target *in = &channel->in;
    return in->unexpected.head && (in->unexpected.head != in->unexpected.tail || !in->left);
}
