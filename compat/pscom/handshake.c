/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Connecting: directly, on demand, or to oneself.
 *
 * When both ends of an on-demand connection dial at once, the call of the one that sorts first
 * prevails. That side leaves the other's request unanswered; the other gives up its own call and
 * accepts. No send starts before this is settled.
 */
#include <errno.h>
#include <netinet/in.h>
#include <stdlib.h>

#include "background.h"
#include "connection.h"
#include "endpoint.h"
#include "log.h"
#include "settings.h"
#include "transport.h"

enum {
    HELLO_MAGIC = 0x31435350, /* "PSC1" */
    HELLO_ON_DEMAND = 1 << 0,
    HELLO_RAW_RMA = 1 << 1,
    /* A peer had its port before it was dialled on demand, so a refusal means that it has gone. */
    ON_DEMAND_REDIAL_TIME = 2 * SECOND,
};

/* The private data of a request, of its acceptance, and of a rejection because of its type. */
struct hello {
    uint32_t magic;
    uint32_t flags;
    uint64_t types; /* that the sender allows */
    struct identity {
        char name[8];
        int32_t node, port;
    } identity;
    int32_t rank;
    uint32_t id;
};

struct caller {
    TAILQ_ENTRY(caller) link;
    struct sock *sock;
    weft_request *request;
    struct hello hello;
    pscom_con_type_t type;
    int64_t deadline;
};

static struct identity identity_of(const pscom_con_info_t *info)
{
    struct identity identity = { .node = info->node_id, .port = info->tcp.portno };
    memcpy(identity.name, info->name, sizeof identity.name);
    return identity;
}

static struct hello hello_of(const struct connection *con)
{
    const pscom_con_info_t *own = &con->public.socket->local_con_info;
    return (struct hello){
        .magic = HELLO_MAGIC,
        .flags = (con->on_demand ? HELLO_ON_DEMAND : 0U) | (settings.raw_rma ? HELLO_RAW_RMA : 0U),
        .types = con->types,
        .identity = identity_of(own),
        .rank = own->rank,
        .id = con->id,
    };
}

static bool read_hello(const weft_event *event, struct hello *hello)
{
    if (event->length < sizeof *hello) /* an adapter pads it */
        return false;
    memcpy(hello, event->data, sizeof *hello);
    return hello->magic == HELLO_MAGIC;
}

static void learn_peer(struct connection *con, const struct hello *hello)
{
    pscom_con_info_t *peer = &con->public.remote_con_info;

    memcpy(peer->name, hello->identity.name, sizeof peer->name);
    peer->node_id = hello->identity.node;
    peer->tcp.portno = hello->identity.port;
    peer->id = (void *)(uintptr_t)hello->id;
    if (hello->rank != PSCOM_RANK_UNDEFINED)
        peer->rank = hello->rank;
    con->peer_allows_raw = hello->flags & HELLO_RAW_RMA;
}

/* ---- Dialling ---- */

/* A direct connection becomes new again, for pscom_connect() to tell why. */
static void fail_dial(struct connection *con, int status, const char *reason)
{
    char address[WEFT_ADDRESS_SIZE];
    int number = socket_errno(status);
    pscom_err_t error = number == ECONNREFUSED ? PSCOM_ERR_CONNECTION_REFUSED : PSCOM_ERR_STDERROR;

    log_line(LOG_ERROR, "cannot connect to %s: %s",
             endpoint_address(&con->public.remote_con_info, address), reason);
    con->error_number = number;
    if (con->on_demand) {
        connection_end(con, PSCOM_OP_CONNECT, error);
        return;
    }
    connection_detach(con);
    request_fail_all(&con->backlog);
    request_fail_all(&con->audience.receives);
    con->error = error;
    con->phase = PHASE_NEW;
    con->public.state = PSCOM_CON_STATE_CLOSED;
    if (con->released)
        connection_end(con, PSCOM_OP_CONNECT, error);
    library_announce();
}

static void dial(struct connection *con)
{
    char address[WEFT_ADDRESS_SIZE], list[TRANSPORT_LIST_SIZE];
    struct hello hello = hello_of(con);
    weft_connect_options options = {
        .size = sizeof options,
        .data = &hello,
        .length = sizeof hello,
        .timeout_us = WEFT_FOREVER, /* the peer answers only when it makes progress */
        .retry_us = con->on_demand ? pscom_min(settings.redial_time, ON_DEMAND_REDIAL_TIME)
                                   : settings.redial_time,
        .transports = transport_masked(con->types, list),
    };

    con->phase = PHASE_DIALLING;
    if (options.transports && !*options.transports) {
        fail_dial(con, WEFT_E_NO_TRANSPORT, "the sockets' type masks leave no transport");
        return;
    }
    bool same_node = con->public.remote_con_info.node_id == pscom_get_nodeid();
    int status = connection_attach(con, transport_may_be_adapter(con->types, same_node));
    if (status == 0)
        status = weft_connect(con->conn, endpoint_address(&con->public.remote_con_info, address),
                              &options);
    if (status < 0)
        fail_dial(con, status, weft_last_error());
    else
        input_listen(con);
}

void handshake_dial(struct connection *con)
{
    con->public.state =
        con->on_demand ? PSCOM_CON_STATE_CONNECTING_ONDEMAND : PSCOM_CON_STATE_CONNECTING;
    dial(con);
}

void handshake_on_connected(struct connection *con, const weft_event *event)
{
    weft_conn_info info = { .size = sizeof info };
    struct hello hello;

    if (con->phase != PHASE_DIALLING)
        return; /* this side accepted, and has been open since */
    if (!read_hello(event, &hello)) {
        fail_dial(con, WEFT_E_PROTOCOL, "what listens there is not Weft's libpscom");
        return;
    }
    weft_conn_query(con->conn, &info);
    learn_peer(con, &hello);
    connection_establish(con, transport_type(info.transport),
                         con->on_demand ? "CONNECT ONDEMAND" : "CONNECT");
}

void handshake_on_failure(struct connection *con, const weft_event *event)
{
    weft_conn_info info = { .size = sizeof info };
    struct hello hello;

    if (event->status != WEFT_E_REJECTED) {
        weft_conn_query(con->conn, &info);
        fail_dial(con, event->status, info.reason);
    } else if (read_hello(event, &hello) && con->types & ~hello.types) {
        con->types &= hello.types;
        dial(con);
    } else {
        fail_dial(con, event->status,
                  con->on_demand ? "the peer has closed its socket, or has no on-demand connection "
                                   "to this socket's name"
                                 : "the peer has closed its socket, or has stopped listening");
    }
}

/* ---- Answering ---- */

static void reject(struct caller *caller)
{
    weft_reject(caller->request, NULL, 0);
}

static bool accept_onto(struct connection *con, struct caller *caller)
{
    struct hello hello = hello_of(con);

    if (connection_attach(con, caller->type == PSCOM_CON_TYPE_OPENIB) < 0 ||
        weft_accept(caller->request, con->conn, &hello, sizeof hello) < 0) {
        log_line(LOG_ERROR, "cannot accept a connection: %s", weft_last_error());
        reject(caller);
        return false;
    }
    learn_peer(con, &caller->hello);
    connection_establish(con, caller->type, con->on_demand ? "ACCEPT  ONDEMAND" : "ACCEPT ");
    return true;
}

/* Tells the caller which types to dial again with. */
static bool rejects_type(struct caller *caller, uint64_t types)
{
    struct hello hello = { .magic = HELLO_MAGIC, .types = types };

    if (types & TYPE_BIT(caller->type))
        return false;
    weft_reject(caller->request, &hello, sizeof hello);
    return true;
}

static void answer_direct(struct caller *caller)
{
    if (rejects_type(caller, caller->sock->types))
        return;
    struct connection *con = connection_create(caller->sock);
    if (!con) {
        reject(caller);
        return;
    }
    con->public.remote_con_info.rank = PSCOM_RANK_UNDEFINED;
    if (accept_onto(con, caller))
        connection_offer(con);
    else
        connection_release(con);
}

/*
 * The connection that a caller on demand is for. Names may repeat among jobs, so one that also has
 * the caller's address is preferred. An open one means that this is its peer's abandoned call.
 */
static struct connection *find_partner(const struct caller *caller)
{
    const struct identity *theirs = &caller->hello.identity;
    struct connection *partner = NULL, *con = TAILQ_FIRST(&caller->sock->connections);

    for (; con; con = TAILQ_NEXT(con, link)) {
        struct identity known = identity_of(&con->public.remote_con_info);
        if (!con->on_demand || memcmp(known.name, theirs->name, sizeof known.name) != 0)
            continue;
        bool same = memcmp(&known, theirs, sizeof known) == 0;
        if (con->phase == PHASE_IDLE || con->phase == PHASE_DIALLING)
            partner = !partner || same ? con : partner;
        else if (same && (uintptr_t)con->public.remote_con_info.id == caller->hello.id)
            return con;
    }
    return partner;
}

/* False if the caller must wait. */
static bool answer_on_demand(struct caller *caller, struct connection *con)
{
    struct identity own = identity_of(&caller->sock->public.local_con_info);

    if (con->phase == PHASE_DIALLING && memcmp(&own, &caller->hello.identity, sizeof own) < 0)
        return false;
    if (con->phase != PHASE_IDLE && con->phase != PHASE_DIALLING)
        reject(caller);
    else if (!rejects_type(caller, con->types) && !accept_onto(con, caller))
        connection_end(con, PSCOM_OP_CONNECT, PSCOM_ERR_IOERROR);
    return true;
}

/* False if the caller must wait: the program may yet listen again, or open its end. */
static bool answer(struct caller *caller)
{
    bool on_demand = caller->hello.flags & HELLO_ON_DEMAND;
    struct connection *partner = on_demand ? find_partner(caller) : NULL;

    if (partner)
        return answer_on_demand(caller, partner);
    if (!on_demand && caller->sock->accepting)
        answer_direct(caller);
    else if (monotonic_us() >= caller->deadline)
        reject(caller);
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
    struct caller *caller = malloc(sizeof *caller);
    struct sock *sock = find_socket(event->user); /* another thread may have closed it */

    if (!caller || !sock || !read_hello(event, &caller->hello)) {
        weft_reject(event->request, NULL, 0);
        free(caller);
        return;
    }
    weft_request_query(event->request, &info);
    caller->sock = sock;
    caller->request = event->request;
    caller->type = transport_type(info.transport);
    caller->deadline = monotonic_us() + settings.answer_time;
    if (answer(caller))
        free(caller);
    else
        TAILQ_INSERT_TAIL(&library.callers, caller, link);
}

/* Answers those that can be; or, given a socket, rejects all of its callers. */
static void sweep_callers(const struct sock *closing)
{
    struct caller *next = NULL;

    for (struct caller *caller = TAILQ_FIRST(&library.callers); caller; caller = next) {
        next = TAILQ_NEXT(caller, link);
        if (caller->sock == closing)
            reject(caller);
        else if (closing || !answer(caller))
            continue;
        TAILQ_REMOVE(&library.callers, caller, link);
        free(caller);
    }
}

int64_t handshake_review_callers(void)
{
    int64_t now = monotonic_us();
    struct caller *caller = NULL;

    sweep_callers(NULL);
    TAILQ_FOREACH(caller, &library.callers, link)
    if (caller->deadline > now)
        return caller->deadline - now;
    return WEFT_FOREVER;
}

void handshake_reject_callers(struct sock *sock)
{
    sweep_callers(sock);
}

/* ---- The API ---- */

static bool is_own_address(const pscom_socket_t *socket, const pscom_con_info_t *peer)
{
    return peer->tcp.portno == socket->listen_portno &&
           (peer->node_id == socket->local_con_info.node_id || peer->node_id == INADDR_LOOPBACK);
}

static pscom_err_t connect_loop(struct connection *con)
{
    con->public.remote_con_info = connection_local_info(con);
    con->peer_allows_raw = settings.raw_rma;
    connection_establish(con, PSCOM_CON_TYPE_LOOP, "CONNECT");
    connection_offer(con);
    return PSCOM_SUCCESS;
}

static pscom_err_t connect_on_demand(struct connection *con)
{
    if (con->public.socket->listen_portno < 0) {
        log_line(LOG_ALWAYS, "cannot connect on demand before pscom_listen()");
        return PSCOM_ERR_INVALID;
    }
    con->on_demand = true;
    con->phase = PHASE_IDLE;
    con->public.type = PSCOM_CON_TYPE_ONDEMAND;
    con->public.state = PSCOM_CON_STATE_RW;
    library_announce();
    return PSCOM_SUCCESS;
}

static pscom_err_t connect_directly(struct connection *con, int *error_number)
{
    con->holds++;
    handshake_dial(con);
    while (con->phase == PHASE_DIALLING)
        progress(WEFT_FOREVER);
    pscom_err_t result = con->public.type == PSCOM_CON_TYPE_NONE ? con->error : PSCOM_SUCCESS;
    *error_number = con->error_number;
    connection_drop(con);
    return result;
}

/* A null `peer` is the socket itself. */
static pscom_err_t connect_to(struct connection *con, const pscom_con_info_t *peer, uint64_t flags,
                              int *error_number)
{
    bool direct = flags & PSCOM_CON_FLAG_DIRECT, on_demand = flags & PSCOM_CON_FLAG_ONDEMAND;

    if (!con->public.socket || con->phase != PHASE_NEW) {
        log_line(LOG_ERROR, "pscom_connect() takes a new connection of an open socket");
        return con->public.socket ? PSCOM_ERR_ALREADY : PSCOM_ERR_INVALID;
    }
    if (!peer || is_own_address(con->public.socket, peer))
        return connect_loop(con);
    if (direct == on_demand) {
        log_line(LOG_ERROR, "pscom_connect() takes either PSCOM_CON_FLAG_DIRECT or _ONDEMAND");
        return PSCOM_ERR_INVALID;
    }
    con->public.remote_con_info = *peer;
    con->types = sock_of(con->public.socket)->types;
    return direct ? connect_directly(con, error_number) : connect_on_demand(con);
}

pscom_err_t pscom_connect(pscom_connection_t *connection, const char *ep_str, int dest_rank,
                          uint64_t connection_flags)
{
    pscom_con_info_t peer = { .rank = dest_rank };
    int error_number = 0;

    if (!connection)
        return PSCOM_ERR_INVALID;
    if (ep_str && !endpoint_parse(ep_str, &peer)) {
        log_line(LOG_ERROR,
                 "cannot connect to '%s': write host:port[@name], with a host that has "
                 "an IPv4 address",
                 ep_str);
        errno = EINVAL;
        return PSCOM_ERR_STDERROR;
    }
    library_lock();
    pscom_err_t result = connect_to(connection_of(connection), ep_str ? &peer : NULL,
                                    connection_flags, &error_number);
    library_leave();
    if (result != PSCOM_SUCCESS && error_number)
        errno = error_number;
    return result;
}
