/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The state of a ucx pipe. The files of this folder:
 *
 *   start_up.c   keeps UCX from installing signal handlers and memory hooks as it loads
 *   worker.c     creates and destroys the UCP context and worker
 *   ucx.c        the slots, progress and failure
 *   bootstrap.c  exchanges worker addresses and hellos
 */
#pragma once

#include "pipe/ucx/worker.h"

enum {
    UCX_MESSAGE_SIZE = 60 * KIB, /* with its headers, fits one segment of UCX's TCP transport */
    UCX_MESSAGES = 8,            /* the most messages in flight */
    UCX_IN_SIZE = 4 * MIB,       /* far more than one ucp_worker_progress() delivers */
};

/* Active message ids. */
enum { UCX_HELLO, UCX_DATA };

/* The header of every active message. Anyone can send to a worker; only the peer has the token. */
struct ucx_header {
    uint64_t token;
    uint64_t position; /* the stream offset of the message's first byte */
};

struct ucx_message {
    struct ucx_header header;
    size_t length;
    ucs_status_ptr_t request; /* null once UCX has finished with it */
    uint8_t bytes[UCX_MESSAGE_SIZE];
};

/*
 * A ucx pipe, with a UCP worker and endpoint of its own. offer() or join() creates it, and a job
 * opens the worker. The pipe opens when the peer's hello arrives, and is `in_use` once the link has
 * moved to it. An error after that sets `pending_error`, which stops output. The pipe fails only
 * after a grace period without input, since the peer's last messages may still be on their way.
 *
 * The context's lock guards this struct. After the close() slot, a job destroys the worker and then
 * frees the struct; until then UCX may still write `endpoint_status` from that job's thread.
 */
struct ucx {
    struct pipe pipe;
    struct worker *worker;
    bool started; /* the worker is open */
    ucp_ep_h endpoint;
    uint64_t token;

    struct watch events;   /* the worker's event fd */
    bool polled;           /* `events` is out of the epoll set, and every poll calls UCX */
    unsigned arm_failures; /* consecutive failures of ucp_worker_arm() without progress */
    struct timer retry;    /* schedules a service where UCX would give no event */

    /* Output. Messages `oldest` to `newest` - 1 are in flight, and `newest` is being filled. */
    uint64_t oldest, newest;
    size_t filling;         /* bytes in `newest` */
    ucs_status_ptr_t flush; /* completes when the peer has the stream up to `flushed_to` */
    uint64_t flushed_to;

    /* Input. */
    uint64_t received;
    bool corrupt; /* a message was out of order, or overflowed `in` */

    /* Failure. */
    bool in_use;           /* the link has moved to this pipe */
    struct pipe *lifeline; /* the link's initial pipe, kept to detect the peer's death */
    ucs_status_t endpoint_status;
    int pending_error;
    bool grace_over;       /* the grace period has passed with no input */
    bool input_ended;      /* no more input will come, so fill() fails the pipe */
    struct timer deadline; /* the bootstrap's timeout, and later the grace period */
    char pending_text[WEFT_TEXT_SIZE];

    /* Bootstrap. */
    bool dialler;
    size_t peer_address_length; /* 0 until the address is known */
    bool has_hello;             /* the peer's hello has arrived */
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

/* Returns a pipe that has no worker yet, or null if memory is short. */
struct ucx *ucx_create(const struct pipe_host *host, uint64_t token);

/* Starts receiving on the worker, which must be open. */
int ucx_start(struct ucx *ucx);

/* Creates the endpoint to `peer_address`. */
int ucx_connect(struct ucx *ucx);

/* Registers `handler` for the active message id `kind`. The handler's argument is `ucx`. */
int ucx_set_handler(struct ucx *ucx, unsigned kind, ucp_am_recv_callback_t handler);

/* For a handler: copies out `*header`, and returns true if the message is eager and the peer's. */
bool ucx_accepts_message(const struct ucx *ucx, const void *bytes, size_t length,
                         const ucp_am_recv_param_t *param, struct ucx_header *header);

/*
 * Sends an active message. Returns UCX's request, or null if the send has already completed or
 * failed. A failure starts to fail the pipe.
 */
ucs_status_ptr_t ucx_send(struct ucx *ucx, unsigned kind, const struct ucx_header *header,
                          const void *bytes, size_t length);

/* ---- bootstrap.c ---- */

/* Called after UCX's progress until the pipe is open. Opens it if the peer's hello has arrived. */
void ucx_advance_bootstrap(struct ucx *ucx);
