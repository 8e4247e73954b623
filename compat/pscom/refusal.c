/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What follows when the library refuses a request. The original mostly asserts, so programs do not
 * look for the error, and their peers would wait for ever for the missing message. A program that
 * has a con_error handles failures itself; any other is aborted, as by the original. Ending its
 * connections would not do: MPI ignores those errors in MPI_Win_unlock() and MPI_Win_free(), and
 * then hangs, or exits with 0 and data lost.
 */
#include <stdlib.h>

#include "background.h"
#include "connection.h"
#include "log.h"

/* How long a program has to take back a put or get that was refused without a callback. */
enum { GRACE = 2 * SECOND };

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

/* Without a callback, only the state tells the program of the end, and so of the error. */
static bool is_polled(const struct request *request)
{
    if (request->asker)
        request = request->asker;
    return !request->finish && !request->public.ops.io_done;
}

void refuse(struct request *request)
{
    struct connection *con = connection_of(request->public.connection);
    bool has_no_owner = request->finish && !request->asker; /* that of pscom_send(), for one */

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
    request->unheeded = true;
    __atomic_add_fetch(&library.unheeded, 1, __ATOMIC_RELAXED);
    library.heed_by = monotonic_us() + GRACE;
}

void refusal_heed(struct request *request)
{
    request->unheeded = false;
    __atomic_sub_fetch(&library.unheeded, 1, __ATOMIC_RELAXED);
}

void refusal_review(void)
{
    bool unheeded = __atomic_load_n(&library.unheeded, __ATOMIC_RELAXED);

    if (unheeded && monotonic_us() < library.heed_by)
        return;
    library.heed_by = 0;
    if (unheeded)
        refusal_escalate();
}
