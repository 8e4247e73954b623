/* SPDX-License-Identifier: BSD-3-Clause */
/* Opening connections, on the side that listens. */
#pragma once

#include "core/listener.h"
#include "link/link.h"

enum {
    MAX_HANDSHAKES = 1024,      /* in progress at one listener; one more displaces the oldest */
    MAX_ACCEPTED_LINKS = 16384, /* for a context; each takes a descriptor and a mapping */
};

/* The slots of the link transport for listeners and requests; see core/transport.h. */
int accept_listen(struct transport *transport, struct listener *listener,
                  const struct endpoints *endpoints, void **opened);
void accept_unlisten(void *opened);

int accept_request(struct request *request, struct conn *conn, const void *data, size_t length);
int reject_request(struct request *request, int status, const void *data, size_t length);
