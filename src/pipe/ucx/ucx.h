/* SPDX-License-Identifier: BSD-3-Clause */
/* The ucx pipe's state, shared by its data path (ucx.c) and its set-up (meet.c). */
#pragma once

#include "pipe/ucx/worker.h"

enum {
    UCX_MESSAGE_SIZE = 60 * KIB, /* with its headers, one segment of UCX's TCP */
    UCX_MESSAGES = 8,            /* that can be under way */
    UCX_IN_SIZE = 4 * MIB,       /* far more than one call of UCX's progress delivers */
};

/* The kinds of active message. */
enum { UCX_HELLO, UCX_DATA };

/* On every message. Others than the peer can reach a worker, and they lack the token. */
struct ucx_header {
    uint64_t token;
    uint64_t position; /* in the stream, of the first byte */
};

struct ucx_message {
    struct ucx_header header;
    size_t length;
    ucs_status_ptr_t request; /* null once UCX has finished with it */
    uint8_t bytes[UCX_MESSAGE_SIZE];
};

struct ucx {
    struct pipe pipe;
    struct worker *worker;
    bool started; /* the worker is open */
    ucp_ep_h endpoint;
    uint64_t token;

    struct watch events; /* the worker's descriptor */
    bool polled;         /* instead of watched */
    unsigned refusals;   /* to be armed, since UCX last had work */
    struct timer retry;

    /* Output. Messages from `oldest` are under way, and `newest` is being filled. */
    uint64_t oldest, newest;
    size_t filling;         /* bytes in `newest` */
    ucs_status_ptr_t flush; /* ends when the peer has the stream up to `flushed_to` */
    uint64_t flushed_to;

    uint64_t received;
    bool garbled; /* a message did not continue the stream */

    /* The end. `cause` stops output at once, and fails the pipe when no more input can come. */
    bool in_use;           /* the link has moved here */
    struct pipe *lifeline; /* from then until it ends */
    ucs_status_t endpoint_status;
    int cause;
    bool quiet;            /* nothing has arrived for a while since */
    bool exhausted;        /* and UCX has nothing more */
    struct timer deadline; /* for the meeting, then for that while */
    char cause_text[WEFT_TEXT_SIZE];

    /* The meeting. */
    bool dialler;
    size_t peer_address_length; /* 0 until it is known */
    bool greeted;
    struct ucx_header hello;
    uint8_t peer_address[WORKER_MAX_ADDRESS];

    struct ucx_message out[UCX_MESSAGES];
    uint8_t in[UCX_IN_SIZE];
};

static inline struct ucx *ucx_of(struct pipe *pipe)
{
    return CONTAINER_OF(pipe, struct ucx, pipe);
}

/* ---- ucx.c ---- */

/* A pipe with no worker yet, or null. */
struct ucx *ucx_create(const struct pipe_host *host, uint64_t token);

/* Begins to use the worker, now that it is open. */
int ucx_start(struct ucx *ucx);

/* Makes the endpoint, to `peer_address`. */
int ucx_connect(struct ucx *ucx);

/* Has `handler` called, with the pipe, for each message of that kind. */
int ucx_handle(struct ucx *ucx, unsigned kind, ucp_am_recv_callback_t handler);

/* For a handler: whether the message is the peer's, and all there. If so, `*header` is filled. */
bool ucx_admits(const struct ucx *ucx, const void *bytes, size_t length,
                const ucp_am_recv_param_t *param, struct ucx_header *header);

/* The request, or null if UCX has finished with the message. A failure ends the pipe. */
ucs_status_ptr_t ucx_send(struct ucx *ucx, unsigned kind, const struct ucx_header *header,
                          const void *bytes, size_t length);

/* ---- meet.c ---- */

/* Takes the meeting as far as it can go. */
void ucx_meet(struct ucx *ucx);
