/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Handles invalid requests. The original pscom mostly asserts, so programs do not check for these
 * errors, and their peers would wait for ever for the missing message.
 *
 * A program that has set con_error is trusted to handle failures. Any other program is aborted
 * where it might miss the error, as the original would do. Ending its connections is not enough:
 * MPI ignores those errors in MPI_Win_unlock() and MPI_Win_free(), and then hangs, or exits with 0
 * after losing data.
 */
#include <stdlib.h>

#include "background.h"
#include "connection.h"
#include "log.h"

/* How long a program has to free or repost a put or get that was refused silently. */
enum { ACKNOWLEDGE_TIME = 2 * SECOND };

static bool program_handles_errors(void)
{
    struct sock *sock = TAILQ_FIRST(&library.sockets);
    while (sock && !sock->public.ops.con_error)
        sock = TAILQ_NEXT(sock, link);
    return sock != NULL;
}

void refusal_escalate(void)
{
    /* With the last socket closing or closed, no peer is left to wait. */
    if (TAILQ_EMPTY(&library.sockets) || program_handles_errors())
        return;
    log_line(LOG_ALWAYS, "aborting: a request was refused, and the program would not notice; "
                         "correct the request, or set con_error and check every request's state");
    abort();
}

bool request_may_post(pscom_request_t *request, const char *call)
{
    if (request_is_idle(request, call))
        return true;
    library_lock();
    refusal_escalate();
    library_unlock();
    return false;
}

/* Whether the request has no callback, so that the program must read its state and sees ERROR. */
static bool is_polled(const struct request *request)
{
    if (request->requester)
        request = request->requester;
    return !request->finish && !request->public.ops.io_done;
}

void refuse_request(struct request *request)
{
    struct connection *con = connection_of(request->public.connection);
    bool has_no_owner = request->finish && !request->requester; /* internal, as in pscom_send() */

    if (!is_polled(request))
        refusal_escalate();
    if (con && (has_no_owner || !program_handles_errors()))
        connection_break(con, "a request was refused, so the peer would miss a message");
    request_fail(request);
}

/* ---- Refusals that run no callback ---- */

void refuse_silently(struct request *request)
{
    request_mark(request, PSCOM_REQ_STATE_ERROR);
    if (!request->public.ops.io_done || program_handles_errors())
        return;
    request->unacknowledged = true;
    __atomic_add_fetch(&library.unacknowledged, 1, __ATOMIC_RELAXED);
    library.acknowledge_by = monotonic_us() + ACKNOWLEDGE_TIME;
}

void refusal_check_deadline(void)
{
    bool unacknowledged = __atomic_load_n(&library.unacknowledged, __ATOMIC_RELAXED);

    if (unacknowledged && monotonic_us() < library.acknowledge_by)
        return;
    library.acknowledge_by = 0;
    if (unacknowledged)
        refusal_escalate();
}
