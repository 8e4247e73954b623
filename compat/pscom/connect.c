/* SPDX-License-Identifier: BSD-3-Clause */
/* pscom_connect(): makes a loopback, on-demand or DIRECT connection. */
#include <errno.h>
#include <netinet/in.h>

#include "connection.h"
#include "endpoint.h"
#include "log.h"
#include "settings.h"

static bool is_own_address(const pscom_socket_t *socket, const pscom_con_info_t *peer)
{
    return peer->tcp.portno == socket->listen_portno &&
           (peer->node_id == socket->local_con_info.node_id || peer->node_id == INADDR_LOOPBACK);
}

static pscom_err_t connect_loopback(struct connection *con)
{
    con->public.remote_con_info = connection_local_info(con);
    con->peer_allows_raw = settings.raw_rma;
    handshake_establish(con, PSCOM_CON_TYPE_LOOP, "CONNECT");
    connection_report_accept(con);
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
    library_notify();
    return PSCOM_SUCCESS;
}

static pscom_err_t connect_and_wait(struct connection *con, int *error_number)
{
    con->refs++;
    dial_start(con);
    while (con->phase == PHASE_DIALLING)
        progress(WEFT_FOREVER);
    pscom_err_t result = con->public.type == PSCOM_CON_TYPE_NONE ? con->error : PSCOM_SUCCESS;
    *error_number = con->error_number;
    connection_unref(con);
    return result;
}

/* A null `peer` means a loopback connection. */
static pscom_err_t connect_to(struct connection *con, const pscom_con_info_t *peer, uint64_t flags,
                              int *error_number)
{
    bool direct = flags & PSCOM_CON_FLAG_DIRECT, on_demand = flags & PSCOM_CON_FLAG_ONDEMAND;

    if (!con->public.socket || con->phase != PHASE_NEW) {
        log_line(LOG_ERROR, "pscom_connect() takes a new connection of an open socket");
        return con->public.socket ? PSCOM_ERR_ALREADY : PSCOM_ERR_INVALID;
    }
    if (!peer || is_own_address(con->public.socket, peer))
        return connect_loopback(con);
    if (direct == on_demand) {
        log_line(LOG_ERROR, "pscom_connect() takes either PSCOM_CON_FLAG_DIRECT or _ONDEMAND");
        return PSCOM_ERR_INVALID;
    }
    con->public.remote_con_info = *peer;
    con->types = sock_of(con->public.socket)->types;
    return direct ? connect_and_wait(con, error_number) : connect_on_demand(con);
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
