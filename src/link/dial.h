/* SPDX-License-Identifier: BSD-3-Clause */
/* Opening connections, on the side that dials. */
#pragma once

#include "link/channel.h"

int dial_connect(struct transport *transport, struct conn *conn);

/* Queues the connects that a ready link has room for. */
void dial_send_connects(struct link *link);

/* `channel` is null if this side has given up. */
int dial_on_answer(struct link *link, struct channel *channel, const struct control_frame *answer);

/* The link's listener is gone, so new connects need a new link. */
void dial_retire(struct link *link);

/* The channel has left its link. Frees it. */
void dial_link_failed(struct channel *channel, int status);

/* Tells the peer that a connect is off. */
void dial_abandon(struct channel *channel);
