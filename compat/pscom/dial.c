/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Gives a connection its Weft connection, and starts outgoing connects. handshake.c handles their
 * outcome.
 */
#include <errno.h>

#include "endpoint.h"
#include "hello.h"
#include "log.h"
#include "settings.h"
#include "transport.h"

/* An on-demand peer was listening when it published its address, so a refusal means it is gone. */
enum { ON_DEMAND_REDIAL_TIME = 2 * SECOND };

/* The close has no timeout here: pscom_close_socket() applies PSP_SHUTDOWN_TIMEOUT itself. */
int connection_attach(struct connection *con, bool may_use_adapter)
{
    weft_conn_options options = { .size = sizeof options,
                                  .user = con,
                                  .close_timeout_us = WEFT_FOREVER };

    connection_detach(con);
    int status = may_use_adapter ? bounce_start(con) : placement_open_pool();
    if (status < 0)
        return status;
    options.pool = may_use_adapter ? NULL : library.pool;
    return weft_conn_open(library.queue, &options, &con->conn);
}

void dial_fail(struct connection *con, int status, const char *reason)
{
    char address[WEFT_ADDRESS_SIZE];
    int number = transport_errno(status);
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
    request_fail_all(&con->recv_queue.receives);
    con->error = error;
    con->phase = PHASE_NEW;
    con->public.state = PSCOM_CON_STATE_CLOSED;
    if (con->released)
        connection_end(con, PSCOM_OP_CONNECT, error);
    library_notify();
}

void dial_attempt(struct connection *con)
{
    char address[WEFT_ADDRESS_SIZE], list[TRANSPORT_LIST_SIZE];
    struct hello hello = hello_of(con);
    weft_connect_options options = {
        .size = sizeof options,
        .data = &hello,
        .length = sizeof hello,
        .timeout_us = WEFT_FOREVER, /* the peer accepts only inside a pscom call */
        .retry_us = con->on_demand ? pscom_min(settings.redial_time, ON_DEMAND_REDIAL_TIME)
                                   : settings.redial_time,
        .transports = transport_masked(con->types, list),
    };

    con->phase = PHASE_DIALLING;
    if (options.transports && !*options.transports) {
        dial_fail(con, WEFT_E_NO_TRANSPORT, "the sockets' type masks leave no transport");
        return;
    }
    bool same_node = con->public.remote_con_info.node_id == pscom_get_nodeid();
    int status = connection_attach(con, transport_may_be_adapter(con->types, same_node));
    if (status == 0)
        status = weft_connect(con->conn, endpoint_address(&con->public.remote_con_info, address),
                              &options);
    if (status < 0)
        dial_fail(con, status, weft_last_error());
    else
        input_resume(con);
}

void dial_start(struct connection *con)
{
    con->public.state =
        con->on_demand ? PSCOM_CON_STATE_CONNECTING_ONDEMAND : PSCOM_CON_STATE_CONNECTING;
    dial_attempt(con);
}
