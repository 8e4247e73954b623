/* SPDX-License-Identifier: BSD-3-Clause */
/* Choosing the transport for a connect, falling back to the next, and dialling again. */
#include "core/attempt.h"

#include <string.h>

#include "base/copy.h"
#include "base/error.h"
#include "base/text.h"
#include "core/pool.h"

enum {
    MAX_REDIALS = 3,
    FIRST_PAUSE_US = 1000,
    LAST_PAUSE_US = 50000,
};

/* ---- The plan ---- */

static void add_step(struct attempt *attempt, const char *name)
{
    struct transport *transport = context_transport(attempt->conn->context, name);
    for (size_t i = 0; i < attempt->steps; i++)
        if (attempt->plan[i] == transport)
            return;
    if (transport)
        attempt->plan[attempt->steps++] = transport;
}

/*
 * Orders the transports by the network ones alone. Whether shm works is known only once a link is
 * up, and that link would then settle for tcp even if verbs is preferred. So verbs may go ahead of
 * shm, and `shm_preferred` makes it yield if the peer is on this host.
 */
static void make_plan(struct attempt *attempt)
{
    const struct transport_list *allowed = &attempt->allowed;
    attempt->steps = attempt->next_step = 0;
    attempt->status = WEFT_E_NO_TRANSPORT;
    attempt->shm_preferred = transport_is_local(allowed->names[0]);
    for (size_t i = 0; i < allowed->count; i++)
        if (!transport_is_local(allowed->names[i]))
            add_step(attempt, allowed->names[i]);
    for (size_t i = 0; i < allowed->count; i++)
        add_step(attempt, allowed->names[i]);
}

/* Whether another transport could succeed after this error. */
static bool is_transports_fault(int status)
{
    return status != WEFT_E_RESOLVE && status != WEFT_E_PEER_DIED && status != WEFT_E_TIMEOUT;
}

static void note_transport_failure(struct attempt *attempt, int status, const char *reason)
{
    if (status == WEFT_E_AGAIN) {
        attempt->plan[attempt->steps++] = attempt->plan[attempt->next_step - 1];
        attempt->shm_preferred = false;
    } else if (attempt->status != WEFT_E_REFUSED && status != WEFT_E_NO_TRANSPORT) {
        attempt->status = status;
    }
    char text[WEFT_TEXT_SIZE] = "";
    if (attempt->passed_over)
        text_format(text, sizeof text, "%s; ", attempt->passed_over);
    text_append(text, sizeof text, "%s", reason ? reason : weft_strerror(status));
    free(attempt->passed_over);
    attempt->passed_over = strdup(text);
}

/* The link transport is the first of a context's transports, if it is allowed at all. */
static bool links_come_next(const struct attempt *attempt)
{
    return attempt->next_step < attempt->steps &&
           attempt->plan[attempt->next_step] == attempt->conn->context->transports[0];
}

/* ---- Steps ---- */

/* Starts the connect on the next transport of the plan that accepts it. False if none is left. */
static bool try_next_transport(struct attempt *attempt)
{
    while (attempt->next_step < attempt->steps) {
        struct transport *transport = attempt->plan[attempt->next_step++];
        int status = conn_check_transport(attempt->conn, transport->ops);
        if (status == 0)
            status = attempt->connect_adapter && links_come_next(attempt)
                         ? attempt->connect_adapter(attempt, transport)
                         : transport->ops->connect(transport, attempt->conn);
        if (status == 0) {
            attempt->conn->transport = transport->ops;
            return true;
        }
        note_transport_failure(attempt, status, weft_last_error());
    }
    return false;
}

/* ---- Failure ---- */

static void fail_attempt(struct attempt *attempt)
{
    struct conn *conn = attempt->conn;
    struct route *route = attempt->passed_over ? calloc(1, sizeof *route) : NULL;
    if (route) {
        if (conn->route)
            *route = *conn->route;
        route->references = 0;
        text_copy(route->failure, sizeof route->failure, attempt->passed_over);
        conn_set_route(conn, route);
    }
    conn_end(conn, attempt->status, route ? route->failure : NULL);
}

static void resume_attempt(struct timer *timer);

/* Continues from a timer, since transports report failures from the middle of their own work. */
static void resume_attempt_after(struct attempt *attempt, int64_t pause)
{
    loop_start_timer(&attempt->conn->context->loop, &attempt->pause, pause, resume_attempt);
}

static void restart_attempt(struct attempt *attempt, int64_t pause)
{
    free(attempt->passed_over);
    attempt->passed_over = NULL;
    make_plan(attempt);
    resume_attempt_after(attempt, pause);
}

static void retry_or_give_up(struct attempt *attempt)
{
    if (attempt->status != WEFT_E_REFUSED || !attempt->retry_until ||
        clock_now() >= attempt->retry_until) {
        fail_attempt(attempt);
        return;
    }
    restart_attempt(attempt, attempt->next_pause);
    attempt->next_pause = (int64_t)min_size(2 * (size_t)attempt->next_pause, LAST_PAUSE_US);
}

static void resume_attempt(struct timer *timer)
{
    struct attempt *attempt = CONTAINER_OF(timer, struct attempt, pause);
    if (!try_next_transport(attempt))
        retry_or_give_up(attempt);
}

void attempt_failed(struct conn *conn, int status, const char *reason)
{
    struct attempt *attempt = conn->attempt;
    timer_stop(&attempt->silence);
    if (!is_transports_fault(status)) {
        conn_end(conn, status, reason);
        return;
    }
    note_transport_failure(attempt, status, reason);
    conn_drop_transport(conn, status);
    if (attempt->next_step < attempt->steps)
        resume_attempt_after(attempt, 0);
    else
        retry_or_give_up(attempt);
}

void attempt_redial(struct conn *conn, int status, const char *reason)
{
    struct attempt *attempt = conn->attempt;
    if (attempt->redials++ >= MAX_REDIALS) {
        attempt->redials = 0;
        attempt_failed(conn, status, reason);
        return;
    }
    conn_drop_transport(conn, status);
    restart_attempt(attempt, 0);
}

void attempt_repeat(struct conn *conn)
{
    conn_drop_transport(conn, WEFT_E_AGAIN);
    conn->attempt->next_step--;
    resume_attempt_after(conn->attempt, 0);
}

/* ---- Life cycle ---- */

static int create_attempt(struct conn *conn, const struct address *address,
                          const weft_connect_options *options)
{
    struct transport_list allowed = conn->context->settings.transports;
    int status = options->transports ? transport_list_narrow(&allowed, options->transports,
                                                             &conn->context->settings)
                                     : 0;
    if (status < 0)
        return status;
    size_t host_size = strlen(address->host) + 1;
    struct attempt *attempt = malloc(sizeof *attempt + options->length + host_size);
    if (!attempt)
        return fail_with(WEFT_E_NO_MEMORY);
    *attempt =
        (struct attempt){ .conn = conn,
                          .allowed = allowed,
                          .probe = options->probe != 0,
                          .retry_until = options->retry_us ? clock_after(options->retry_us) : 0,
                          .next_pause = FIRST_PAUSE_US,
                          .port = address->port,
                          .length = (uint16_t)options->length };
    copy_bytes(attempt->bytes, options->data, options->length);
    memcpy(attempt->bytes + options->length, address->host, host_size);
    make_plan(attempt);
    conn->attempt = attempt;
    return 0;
}

static void on_connect_timeout(struct timer *timer)
{
    struct conn *conn = CONTAINER_OF(timer, struct attempt, timeout)->conn;
    const char *stalled = conn->route ? conn->route->stalled : NULL;
    conn_end(conn, WEFT_E_TIMEOUT,
             stalled ? stalled
                     : "no answer came within the connect timeout; check the address, the "
                       "firewall, and that "
                       "the listener answers its requests");
}

/*
 * A lack of local resources fails the call. Any other failure becomes an event, even if known now.
 */
static int try_first_transport(struct attempt *attempt)
{
    if (try_next_transport(attempt))
        return 0;
    if (attempt->status == WEFT_E_NO_MEMORY || attempt->status == WEFT_E_NO_FILES)
        return attempt->status;
    if (!attempt->steps)
        note_transport_failure(attempt, WEFT_E_NO_TRANSPORT, attempt->conn->context->left_out);
    resume_attempt_after(attempt, 0);
    return 0;
}

int attempt_start(struct conn *conn, const struct address *address,
                  const weft_connect_options *options, adapter_connect *connect_adapter)
{
    int status = conn_check_new(conn);
    if (status == 0)
        status = create_attempt(conn, address, options);
    if (status != 0)
        return status;
    conn->attempt->connect_adapter = connect_adapter;
    status = try_first_transport(conn->attempt);
    if (status < 0) {
        conn_free_attempt(conn);
        return status;
    }
    conn_enter(conn, PHASE_CONNECTING);
    loop_start_timer(&conn->context->loop, &conn->attempt->timeout,
                     options->timeout_us ? options->timeout_us : DEFAULT_CONNECT_TIMEOUT,
                     on_connect_timeout);
    return 0;
}
