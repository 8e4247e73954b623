/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Completes the handshake: handles the outcome of a dial, and accepts or rejects incoming
 * connection requests.
 *
 * Both ends of an on-demand connection may dial at once. The dial of the side whose identity sorts
 * first wins: that side leaves the incoming request pending, and the other side abandons its own
 * dial and accepts. No send starts before the connection is open.
 */
#include <stdlib.h>

#include "background.h"
#include "hello.h"
#include "log.h"
#include "settings.h"
#include "transport.h"

/* An incoming connection request. It waits in library.conn_requests if it cannot be decided yet. */
struct conn_request {
    TAILQ_ENTRY(conn_request) link;
    struct sock *sock;
    weft_request *request;
    struct hello hello;
    pscom_con_type_t type;
    int64_t deadline;
};

void handshake_establish(struct connection *con, pscom_con_type_t type, const char *how)
{
    con->phase = PHASE_OPEN;
    con->public.type = type;
    con->public.state = con->released ? PSCOM_CON_STATE_CLOSING : PSCOM_CON_STATE_RW;
    log_line(settings.log_connections ? LOG_ALWAYS : LOG_INFO, "%s %s via %s", how,
             pscom_con_str(&con->public), pscom_con_type_str(type));
    library_notify();
    input_resume(con);
    send_backlog(con);
}

/* ---- The outcome of a dial ---- */

void handshake_on_connected(struct connection *con, const weft_event *event)
{
    weft_conn_info info = { .size = sizeof info };
    struct hello hello;

    if (con->phase != PHASE_DIALLING)
        return; /* the accepting side opened the connection when it accepted */
    if (!hello_read(event, &hello)) {
        dial_fail(con, WEFT_E_PROTOCOL, "what listens there is not Weft's libpscom");
        return;
    }
    weft_conn_query(con->conn, &info);
    hello_apply(con, &hello);
    handshake_establish(con, transport_type(info.transport),
                        con->on_demand ? "CONNECT ONDEMAND" : "CONNECT");
}

void handshake_on_failure(struct connection *con, const weft_event *event)
{
    weft_conn_info info = { .size = sizeof info };
    struct hello hello;

    if (event->status != WEFT_E_REJECTED) {
        weft_conn_query(con->conn, &info);
        dial_fail(con, event->status, info.reason);
    } else if (hello_read(event, &hello) && con->types & ~hello.types) {
        con->types &= hello.types;
        dial_attempt(con);
    } else {
        dial_fail(con, event->status,
                  con->on_demand ? "the peer has closed its socket, or has no on-demand connection "
                                   "to this socket's name"
                                 : "the peer has closed its socket, or has stopped listening");
    }
}

/* ---- Incoming connection requests ---- */

static void reject_incoming(struct conn_request *incoming)
{
    weft_reject(incoming->request, NULL, 0);
}

static bool accept_onto(struct connection *con, struct conn_request *incoming)
{
    struct hello hello = hello_of(con);

    if (connection_attach(con, incoming->type == PSCOM_CON_TYPE_OPENIB) < 0 ||
        weft_accept(incoming->request, con->conn, &hello, sizeof hello) < 0) {
        log_line(LOG_ERROR, "cannot accept a connection: %s", weft_last_error());
        reject_incoming(incoming);
        return false;
    }
    hello_apply(con, &incoming->hello);
    handshake_establish(con, incoming->type, con->on_demand ? "ACCEPT  ONDEMAND" : "ACCEPT ");
    return true;
}

/* Rejects a request whose type is not in `types`, and sends `types` for the peer's next dial. */
static bool reject_if_type_masked(struct conn_request *incoming, uint64_t types)
{
    struct hello hello = { .magic = HELLO_MAGIC, .types = types };

    if (types & TYPE_BIT(incoming->type))
        return false;
    weft_reject(incoming->request, &hello, sizeof hello);
    return true;
}

static void accept_new_connection(struct conn_request *incoming)
{
    if (reject_if_type_masked(incoming, incoming->sock->types))
        return;
    struct connection *con = connection_create(incoming->sock);
    if (!con) {
        reject_incoming(incoming);
        return;
    }
    con->public.remote_con_info.rank = PSCOM_RANK_UNDEFINED;
    if (accept_onto(con, incoming))
        connection_report_accept(con);
    else
        connection_release(con);
}

/*
 * Finds the local end for an on-demand request, by the peer's socket name. Names may repeat among
 * jobs, so a connection that also has the peer's address is preferred. A result that is past
 * dialling means that the request is the losing dial of a simultaneous connect.
 */
static struct connection *find_on_demand_end(const struct conn_request *incoming)
{
    const struct identity *theirs = &incoming->hello.identity;
    struct connection *partner = NULL, *con = TAILQ_FIRST(&incoming->sock->connections);

    for (; con; con = TAILQ_NEXT(con, link)) {
        struct identity known = identity_of(&con->public.remote_con_info);
        if (!con->on_demand || memcmp(known.name, theirs->name, sizeof known.name) != 0)
            continue;
        bool same = memcmp(&known, theirs, sizeof known) == 0;
        if (con->phase == PHASE_IDLE || con->phase == PHASE_DIALLING)
            partner = !partner || same ? con : partner;
        else if (same && (uintptr_t)con->public.remote_con_info.id == incoming->hello.id)
            return con;
    }
    return partner;
}

/* False if the request must stay pending, because this side's own dial wins. */
static bool decide_on_demand(struct conn_request *incoming, struct connection *con)
{
    struct identity own = identity_of(&incoming->sock->public.local_con_info);

    if (con->phase == PHASE_DIALLING && memcmp(&own, &incoming->hello.identity, sizeof own) < 0)
        return false;
    if (con->phase != PHASE_IDLE && con->phase != PHASE_DIALLING)
        reject_incoming(incoming);
    else if (!reject_if_type_masked(incoming, con->types) && !accept_onto(con, incoming))
        connection_end(con, PSCOM_OP_CONNECT, PSCOM_ERR_IOERROR);
    return true;
}

/*
 * Accepts or rejects a request. False if it must stay pending: until its deadline, the program may
 * still resume listening, or make its end of an on-demand connection.
 */
static bool decide_incoming(struct conn_request *incoming)
{
    bool on_demand = incoming->hello.flags & HELLO_ON_DEMAND;
    struct connection *partner = on_demand ? find_on_demand_end(incoming) : NULL;

    if (partner)
        return decide_on_demand(incoming, partner);
    if (!on_demand && incoming->sock->accepting)
        accept_new_connection(incoming);
    else if (monotonic_us() >= incoming->deadline)
        reject_incoming(incoming);
    else
        return false;
    return true;
}

static struct sock *find_socket(const void *wanted)
{
    struct sock *sock = TAILQ_FIRST(&library.sockets);
    while (sock && sock != wanted)
        sock = TAILQ_NEXT(sock, link);
    return sock;
}

void handshake_on_request(const weft_event *event)
{
    weft_conn_info info = { .size = sizeof info };
    struct conn_request *incoming = malloc(sizeof *incoming);
    struct sock *sock = find_socket(event->user); /* another thread may have closed the socket */

    if (!incoming || !sock || !hello_read(event, &incoming->hello)) {
        weft_reject(event->request, NULL, 0);
        free(incoming);
        return;
    }
    weft_request_query(event->request, &info);
    incoming->sock = sock;
    incoming->request = event->request;
    incoming->type = transport_type(info.transport);
    incoming->deadline = monotonic_us() + settings.accept_timeout;
    if (decide_incoming(incoming))
        free(incoming);
    else
        TAILQ_INSERT_TAIL(&library.conn_requests, incoming, link);
}

/*
 * Decides the pending requests that can be decided; or, if `closing`, rejects all for that socket.
 */
static void sweep_pending(const struct sock *closing)
{
    struct conn_request *next = NULL;

    for (struct conn_request *incoming = TAILQ_FIRST(&library.conn_requests); incoming;
         incoming = next) {
        next = TAILQ_NEXT(incoming, link);
        if (incoming->sock == closing)
            reject_incoming(incoming);
        else if (closing || !decide_incoming(incoming))
            continue;
        TAILQ_REMOVE(&library.conn_requests, incoming, link);
        free(incoming);
    }
}

int64_t handshake_retry_pending(void)
{
    int64_t now = monotonic_us();

    sweep_pending(NULL);
    for (struct conn_request *at = TAILQ_FIRST(&library.conn_requests); at;
         at = TAILQ_NEXT(at, link))
        if (at->deadline > now)
            return at->deadline - now;
    return WEFT_FOREVER;
}

void handshake_reject_pending(struct sock *sock)
{
    sweep_pending(sock);
}
