/* SPDX-License-Identifier: BSD-3-Clause */
/* Opening connections, on the side that dials. */
#pragma once

#include "link/channel.h"

int dial_connect(struct transport *transport, struct conn *conn);

/* The link has begun to connect. If its handshake takes too long, a spare link is dialled. */
void dial_watch_handshake(struct link *link);

/* The handshake is over. Sends the link's connects, and takes over those of slower links. */
void dial_on_ready(struct link *link);

/* A lookup of the link's host name has ended. */
void dial_note_lookup(struct link *link);

/* Gives up a lookup, if there is one. */
void dial_end_lookup(struct link *link);

/* `channel` is null if this side has given up. */
int dial_on_answer(struct link *link, struct channel *channel, const struct control_frame *answer);

/* The link's listener is gone, so new connects need a new link. */
void dial_retire(struct link *link);

/* The channel has left its link. Frees it. */
void dial_link_failed(struct channel *channel, int status);

/* Tells the peer that a connect is off. */
void dial_abandon(struct channel *channel);
