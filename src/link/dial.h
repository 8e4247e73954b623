/* SPDX-License-Identifier: BSD-3-Clause */
/* Opening connections, on the side that dials. */
#pragma once

#include "link/channel.h"

int dial_connect(struct transport *transport, struct conn *conn, const struct address *address,
                 const weft_connect_options *options);

/* Queues the connects that a ready link has room for. */
void dial_send_connects(struct link *link);

/* `channel` is null if this side has given up. */
int dial_on_answer(struct link *link, struct channel *channel, const struct control_frame *answer);
int dial_on_retire(struct link *link);

/* The channel has left its link, which had got through its handshake or not. Can free it. */
void dial_link_failed(struct channel *channel, int status, bool was_ready);

/* Tells the peer that a connect is off, and frees `channel->dial`. */
void dial_abandon(struct channel *channel);
