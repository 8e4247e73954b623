/* SPDX-License-Identifier: BSD-3-Clause */
/* Opening connections, on the side that listens. */
#pragma once

#include "core/listener.h"
#include "link/link.h"

enum {
    MAX_HANDSHAKES = 1024,      /* under way at one listener; a further one displaces the oldest */
    MAX_ANSWERED_LINKS = 16384, /* of a context; each takes a descriptor and a mapping */
};

int answer_listen(struct transport *transport, struct listener *listener,
                  const struct endpoints *endpoints, void **opened);
void answer_unlisten(void *opened);

/* The link's handshake is over, one way or the other. */
void answer_end_handshake(struct link *link);

int answer_on_connect(struct link *link, const struct control_frame *connect);
int answer_on_cancel(struct link *link, const struct control_frame *cancel);
int answer_accept(struct request *request, struct conn *conn, const void *data, size_t length);
int answer_reject(struct request *request, int status, const void *data, size_t length);
void answer_withdraw_all(struct link *link, int status);
