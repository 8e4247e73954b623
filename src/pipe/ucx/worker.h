/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A UCP context and worker for one pipe. Making and destroying them opens devices and joins UCX's
 * thread, so jobs do both, away from the lock. A job's thread also blocks every signal, and UCX's
 * thread inherits that.
 */
#pragma once

#include <ucp/api/ucp.h>

#include "base/job.h"
#include "pipe/pipe.h"

enum { WORKER_MAX_ADDRESS = PIPE_MAX_OFFER - sizeof(uint64_t) }; /* an offer also has a token */

struct worker {
    ucp_worker_h handle;
    int event_fd;
    uint8_t address[WORKER_MAX_ADDRESS];
    size_t address_length;

    /* The rest is worker.c's. */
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

/* Whether UCX starts on this host, with the user's settings. Blocks. */
int worker_check(void);

/* Starts to make one. `on_open` is called from the loop, with the text of an error recorded. */
int worker_open(struct jobs *jobs, void (*on_open)(void *owner, int status), void *owner,
                struct worker **worker);

/*
 * At any time after worker_open(). UCX may use `memory`, and call back into it from another thread,
 * until the worker is gone; then it is freed.
 */
void worker_close(struct worker *worker, void *memory);

/* Makes an endpoint to the worker with that address, which came from the peer. */
int worker_connect(struct worker *worker, const void *address, size_t length,
                   ucp_err_handler_t on_error, ucp_ep_h *endpoint);
