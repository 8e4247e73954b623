/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A UCP context and worker for one pipe. Creating them opens devices, and destroying them joins
 * UCX's thread. Both block, so they run as jobs, outside the context's lock. A job's thread also
 * blocks every signal, and UCX's thread inherits that mask.
 */
#pragma once

#include <ucp/api/ucp.h>

#include "base/job.h"
#include "pipe/pipe.h"

enum { WORKER_MAX_ADDRESS = PIPE_MAX_OFFER - sizeof(uint64_t) }; /* an offer also has a token */

/*
 * While a job runs, only the job's thread may touch this struct, except for the fields that
 * worker_close() uses. Between on_open() and worker_close(), the context's lock guards it.
 */
struct worker {
    ucp_worker_h handle;
    int event_fd;
    uint8_t address[WORKER_MAX_ADDRESS];
    size_t address_length;

    /* Private to worker.c. */
    ucp_context_h context;
    struct job job;
    struct jobs *jobs;
    void (*on_open)(void *owner, int status);
    void *owner;
    void *memory;
    bool opening;
    _Atomic bool abandoned;
    int status;
    char failure[WEFT_TEXT_SIZE];
};

/* Returns 0 if UCX can start on this host with the user's settings, or an error. Blocks. */
int worker_check(void);

/* Starts to create a worker. The loop calls `on_open` later, with 0 or a recorded error. */
int worker_open(struct jobs *jobs, void (*on_open)(void *owner, int status), void *owner,
                struct worker **worker);

/*
 * Starts to destroy the worker, even one that is still opening. Frees `memory` once the worker is
 * gone; until then UCX may use that memory, and run callbacks on it from another thread.
 */
void worker_close(struct worker *worker, void *memory);

/* Creates an endpoint to the peer's worker. `address` is untrusted input. */
int worker_connect(struct worker *worker, const void *address, size_t length,
                   ucp_err_handler_t on_error, ucp_ep_h *endpoint);
