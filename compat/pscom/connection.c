/* SPDX-License-Identifier: BSD-3-Clause */
/* The life of a connection, from opening to freeing. handshake.c does the connecting. */
#include "connection.h"

#include <errno.h>
#include <stdlib.h>

#include "log.h"
#include "settings.h"

struct connection *connection_create(struct sock *sock)
{
    static uint32_t last_id;
    size_t user_size = sock->public.connection_userdata_size;
    struct connection *con = user_size < SIZE_MAX / 2 ? calloc(1, sizeof *con + user_size) : NULL;

    if (!con)
        return NULL;
    con->id = ++last_id;
    con->holds = 1;
    con->public.socket = &sock->public;
    con->public.state = PSCOM_CON_STATE_CLOSED;
    con->public.userdata_size = user_size;
    TAILQ_INIT(&con->backlog);
    TAILQ_INIT(&con->sending);
    TAILQ_INIT(&con->asking);
    TAILQ_INIT(&con->audience.receives);
    TAILQ_INIT(&con->unexpected);
    TAILQ_INIT(&con->input.matched);
    STAILQ_INIT(&con->input.arriving);
    TAILQ_INIT(&con->input.parked);
    TAILQ_INSERT_TAIL(&sock->connections, con, link);
    return con;
}

pscom_connection_t *pscom_open_connection(pscom_socket_t *socket)
{
    if (!socket) {
        errno = EINVAL;
        return NULL;
    }
    library_lock();
    struct connection *con = connection_create(sock_of(socket));
    library_leave();
    return con ? &con->public : NULL;
}

pscom_con_info_t connection_local_info(const struct connection *con)
{
    pscom_con_info_t info = { 0 };

    if (con->public.socket)
        info = con->public.socket->local_con_info;
    info.id = (void *)(uintptr_t)con->id;
    return info;
}

/* Closing waits until the peer has read everything; pscom_close_socket() sets the limit. */
int connection_attach(struct connection *con, bool may_use_adapter)
{
    weft_conn_options options = { .size = sizeof options,
                                  .user = con,
                                  .close_timeout_us = WEFT_FOREVER };

    connection_detach(con);
    int status = may_use_adapter ? inbox_start(con) : arrival_open_pool();
    if (status < 0)
        return status;
    options.pool = may_use_adapter ? NULL : library.pool;
    return weft_conn_open(library.queue, &options, &con->conn);
}

void connection_detach(struct connection *con)
{
    if (con->conn)
        weft_conn_close(con->conn);
    con->conn = NULL;
    input_stop(con);
}

void connection_establish(struct connection *con, pscom_con_type_t type, const char *how)
{
    con->phase = PHASE_OPEN;
    con->public.type = type;
    con->public.state = con->released ? PSCOM_CON_STATE_CLOSING : PSCOM_CON_STATE_RW;
    log_line(settings.log_connections ? LOG_ALWAYS : LOG_INFO, "%s %s via %s", how,
             pscom_con_str(&con->public), pscom_con_type_str(type));
    library_announce();
    input_listen(con);
    send_backlog(con);
}

/* ---- Callbacks ---- */

static void report_accept(struct task *task)
{
    struct connection *con = OWNER_OF(task, struct connection, accept_task);
    pscom_socket_t *socket = con->released ? NULL : con->public.socket;
    void (*con_accept)(pscom_connection_t *) = socket ? socket->ops.con_accept : NULL;

    if (con_accept) {
        library_unlock();
        con_accept(&con->public);
        library_lock();
    }
}

void connection_offer(struct connection *con)
{
    library_defer(&con->accept_task, report_accept);
}

static void report_error(struct task *task)
{
    struct connection *con = OWNER_OF(task, struct connection, error_task);
    pscom_socket_t *socket = con->released ? NULL : con->public.socket;

    if (socket && socket->ops.con_error) {
        struct PSCOM_socket_ops ops = socket->ops;
        library_unlock();
        errno = con->error_number;
        ops.con_error(&con->public, con->failed_operation, con->error);
        library_lock();
    }
}

/* ---- Ending ---- */

static void leave_list(struct connection *con)
{
    struct sock *sock = sock_of(con->public.socket);
    struct connections *list = sock ? &sock->connections : &library.orphans;
    TAILQ_REMOVE(list, con, link);
}

void connection_drop(struct connection *con)
{
    if (--con->holds == 0)
        free(con);
}

static void drop_programs_hold(struct task *task)
{
    if (library.polling)
        STAILQ_INSERT_TAIL(&library.after_poll, task, link);
    else
        connection_drop(OWNER_OF(task, struct connection, release_task));
}

/* As a task, so that the callbacks of its last requests still find it. */
static void retire(struct connection *con)
{
    leave_list(con);
    library_defer(&con->release_task, drop_programs_hold);
}

static void stop_sending(struct connection *con)
{
    connection_detach(con);
    request_fail_all(&con->sending);
    request_fail_all(&con->backlog);
}

void connection_end(struct connection *con, pscom_op_t operation, pscom_err_t error)
{
    if (con->phase == PHASE_ENDED)
        return;
    con->phase = PHASE_ENDED;
    con->public.state = PSCOM_CON_STATE_CLOSED;
    con->failed_operation = operation;
    con->error = error;
    stop_sending(con);
    input_drop_parked(con);
    request_fail_all(&con->audience.receives);
    request_fail_all(&con->asking);
    if (con->released)
        retire(con);
    else
        library_defer(&con->error_task, report_error);
}

static void log_failure(struct connection *con, enum log_level level, const char *why)
{
    log_line(level, "the connection to %s via %s failed: %s",
             pscom_con_info_str(&con->public.remote_con_info), pscom_con_type_str(con->public.type),
             why);
}

void connection_break(struct connection *con, const char *why)
{
    log_failure(con, LOG_ERROR, why);
    connection_end(con, PSCOM_OP_RW, PSCOM_ERR_IOERROR);
}

void connection_on_closed(struct connection *con, int status)
{
    /* An abort is a close that left messages unread, which is in order here. */
    bool orderly = status == WEFT_OK || status == WEFT_E_ABORTED;
    weft_conn_info info = { .size = sizeof info };

    if (!orderly && weft_conn_query(con->conn, &info) == 0)
        log_failure(con, con->released ? LOG_INFO : LOG_ERROR, info.reason);
    con->phase = PHASE_LOST;
    con->error = orderly ? PSCOM_ERR_EOF : PSCOM_ERR_IOERROR;
    stop_sending(con);
    input_unpark(con);
}

void connection_release(struct connection *con)
{
    if (con->released)
        return;
    con->released = true;
    input_drop_parked(con);
    input_drop_unexpected(con);
    request_fail_all(&con->audience.receives);
    library_announce();

    bool has_work = con->conn && (con->phase == PHASE_OPEN || !TAILQ_EMPTY(&con->backlog));
    if (con->phase == PHASE_ENDED) {
        retire(con);
    } else if (!has_work) {
        connection_end(con, PSCOM_OP_READ, PSCOM_ERR_EOF);
    } else {
        con->public.state = PSCOM_CON_STATE_CLOSING;
        input_listen(con);
        send_backlog(con);
    }
}

void connection_orphan(struct connection *con)
{
    input_drop_unexpected(con);
    request_fail_all(&con->audience.receives);
    leave_list(con);
    con->public.socket = NULL;
    TAILQ_INSERT_TAIL(&library.orphans, con, link);
}

void pscom_close_connection(pscom_connection_t *connection)
{
    if (!connection)
        return;
    library_lock();
    connection_release(connection_of(connection));
    library_leave();
}

pscom_connection_t *pscom_get_next_connection(pscom_socket_t *socket, pscom_connection_t *con)
{
    if (!socket)
        return NULL;
    library_lock();
    struct connection *next =
        con ? TAILQ_NEXT(connection_of(con), link) : TAILQ_FIRST(&sock_of(socket)->connections);
    while (next && !connection_can_receive(next))
        next = TAILQ_NEXT(next, link);
    library_unlock();
    return next ? &next->public : NULL;
}
