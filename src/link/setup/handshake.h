/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Setting up links and their connections. This header has the handshake, which leads from a TCP
 * connection to a ready link, on the best pipe that works for both sides.
 *
 * Files, in order. Each calls only those listed before it.
 *   race.c       the dialler's TCP connection
 *   handshake.c  agreeing on a wire version and a pipe
 *   dial.c       the dialling side
 *   accept.c     the listening side
 *   transport.c  the link transport's table
 */
#pragma once

#include "base/clock.h"
#include "link/link.h"

#define HANDSHAKE_TIMEOUT (10 * SECOND)
#define UNEXPECTED_CONTROL "a control frame is unknown or out of place"

/* Starts the listener's handshake on an accepted socket. Owns `fd`, even on failure. */
int handshake_answer(struct link *link, int fd);

/* The service of a link that is not ready. Can free the link. */
bool handshake_serve(struct link *link);

/* Frees the link's handshake, if it has one. */
void handshake_end(struct link *link);

/* The TCP connections, one for each address, that race to be the link's. */
struct race {
    struct link *link;
    struct endpoints endpoints;
    struct pipe *pipes[MAX_ENDPOINTS]; /* for each endpoint; null unless it is connecting */
    size_t first, started;
    struct timer delay; /* until the next address is dialled */
    int status;         /* the most informative failure so far */
    char failure[WEFT_TEXT_SIZE];
};

struct handshake {
    enum { STEP_CONNECT, STEP_HELLO, STEP_TALK, STEP_OFFER, STEP_JOIN } step;
    struct race race;
    struct timer overdue;            /* dialler: until a spare link is dialled */
    size_t spares;                   /* links dialled because this one took too long */
    const struct pipe_kind *wrapper; /* the tls pipe, if there is a key */

    size_t choices_tried;         /* dialler: pipes tried; listener: TRY frames answered */
    const struct pipe_kind *kind; /* the kind of pipe being tried */
    struct pipe *candidate;       /* the pipe being set up; null for tcp */
    struct pipe_blob question;    /* what the dialler sent with its TRY */
    bool was_offered;             /* the listener's latest answer was an offer */
    char passed_over[WEFT_TEXT_SIZE], others_failed[WEFT_TEXT_SIZE];
    char shortage[WEFT_TEXT_SIZE]; /* the listener's error, if it lacked descriptors or memory */
};

/* Dials the next address that can be dialled. Fails if none is left, and none is connecting. */
int race_start_next(struct race *race);

/* Sets `link->pipe` if a connection has won the race. Fails once every address has failed. */
int race_serve(struct link *link);

/* Closes the connections that are still in the race. */
void race_end(struct race *race);
