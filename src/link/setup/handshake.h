/* SPDX-License-Identifier: BSD-3-Clause */
/* From a TCP connection to a ready link, on the best pipe that works for both sides. */
#pragma once

#include "base/clock.h"
#include "link/link.h"

#define HANDSHAKE_TIMEOUT (10 * SECOND)
#define UNEXPECTED_CONTROL "a control frame is unknown or out of place"

/* Takes over an accepted socket, also on failure. */
int handshake_answer(struct link *link, int fd);

/* The service of a link that is not ready. Can free it. */
bool handshake_serve(struct link *link);

/* Frees what is left of a handshake, if anything is. */
void handshake_end(struct link *link);

/* The TCP connections that compete to be a link's first. */
struct race {
    struct link *link;
    struct endpoints endpoints;
    struct pipe *pipes[MAX_ENDPOINTS]; /* for each endpoint; null unless it is connecting */
    size_t first, started;
    struct timer delay; /* until the next one starts */
    int status;         /* the most telling failure so far */
    char failure[WEFT_TEXT_SIZE];
};

struct handshake {
    enum { STEP_CONNECT, STEP_HELLO, STEP_TALK, STEP_OFFER, STEP_JOIN } step;
    struct race race;
    struct timer overdue;            /* dialler: until a spare link is dialled */
    size_t spares;                   /* links dialled because this one took too long */
    const struct pipe_kind *wrapper; /* of the first connection, if there is a key */

    size_t choices_tried;         /* of those allowed; for a listener, tries answered */
    const struct pipe_kind *kind; /* being tried */
    struct pipe *candidate;       /* its pipe, unless that is the first connection */
    struct pipe_blob question;    /* the dialler's, about that kind */
    bool was_offered;             /* the listener's latest answer was an offer */
    char passed_over[WEFT_TEXT_SIZE], others_failed[WEFT_TEXT_SIZE];
    char shortage[WEFT_TEXT_SIZE]; /* the listener's words, if it lacked descriptors or memory */
};

/* Dials the next address that can be dialled. Fails if none is left, and none is connecting. */
int race_start_next(struct race *race);

/* Sets `link->pipe` if a connection has won the race. Fails once every address has. */
int race_serve(struct link *link);

/* Closes the connections that are still in the race. */
void race_end(struct race *race);
