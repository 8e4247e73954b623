/* SPDX-License-Identifier: BSD-3-Clause */
/* From a TCP connection to a ready link, on the best pipe that works for both sides. */
#pragma once

#include "base/clock.h"
#include "base/lookup.h"
#include "link/link.h"

#define HANDSHAKE_TIMEOUT (10 * SECOND)

/* Starts to resolve and dial `link->address`. The text says why a transport other than links
 * failed. */
int handshake_dial(struct link *link, const char *others_failed);

/* Takes over an accepted socket, also on failure. */
int handshake_answer(struct link *link, int fd);

/* The service of a link that is not ready. Can free it. */
bool handshake_serve(struct link *link);

/* Frees what is left of a handshake, if anything is. */
void handshake_end(struct link *link);

/* ---- Between reach.c, which makes the first connection, and handshake.c ---- */

struct handshake {
    enum { STEP_CONNECT, STEP_HELLO, STEP_TALK, STEP_OFFER, STEP_JOIN } step;
    struct lookup *lookup; /* while the host name is being resolved */
    struct endpoints endpoints;
    size_t endpoints_tried;
    const struct pipe_kind *wrapper; /* of the first connection, if there is a key */

    size_t choices_tried;         /* of those allowed; for a listener, tries answered */
    const struct pipe_kind *kind; /* being tried */
    struct pipe *candidate;       /* its pipe, unless that is the first connection */
    struct pipe_blob question;    /* the dialler's, about that kind */
    bool was_offered;             /* the listener's latest answer was an offer */
    char passed_over[WEFT_TEXT_SIZE], others_failed[WEFT_TEXT_SIZE];
};

/* After a failure with `status` to connect, tries the next address. Fails if there is none. */
int reach_next(struct link *link, int status);
