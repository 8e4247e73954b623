/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Creates, ends and frees connections. Any layer above may end a connection, so ending only fails
 * requests and frees buffers; it starts no I/O.
 */
#include "connection.h"

#include <errno.h>
#include <stdlib.h>

#include "log.h"

struct connection *connection_create(struct sock *sock)
{
    static uint32_t last_id;
    size_t user_size = sock->public.connection_userdata_size;
    struct connection *con = user_size < SIZE_MAX / 2 ? calloc(1, sizeof *con + user_size) : NULL;

    if (!con)
        return NULL;
    con->id = ++last_id;
    con->refs = 1;
    con->public.socket = &sock->public;
    con->public.state = PSCOM_CON_STATE_CLOSED;
    con->public.userdata_size = user_size;
    TAILQ_INIT(&con->backlog);
    TAILQ_INIT(&con->sending);
    TAILQ_INIT(&con->awaiting_response);
    TAILQ_INIT(&con->recv_queue.receives);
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

/* Fails the messages in flight, whose buffers Weft no longer uses. Whole parked messages stay. */
static void stop_receiving(struct connection *con)
{
    struct input *input = &con->input;
    struct message *last = TAILQ_LAST(&input->parked, messages);

    if (last && last->split) {
        parked_remove(last);
        message_destroy(last);
    }
    split_data_end(con, false);
    request_fail_all(&input->matched);
    while (!STAILQ_EMPTY(&input->arriving))
        message_end(arriving_pop(input), false);
    input->staged_bytes = 0;
    input->unplaced_length = 0;
    input->has_data_buffer = false;
    input->throttled = false;
    if (input->bounce)
        free(input->bounce->scratch);
    free(input->bounce);
    input->bounce = NULL;
    blocked_update(con);
}

void connection_detach(struct connection *con)
{
    if (con->conn)
        weft_conn_close(con->conn);
    con->conn = NULL;
    stop_receiving(con);
}

/* ---- Callbacks ---- */

static void call_con_accept(struct task *task)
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

void connection_report_accept(struct connection *con)
{
    library_defer(&con->accept_task, call_con_accept);
}

static void call_con_error(struct task *task)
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

void connection_unref(struct connection *con)
{
    if (--con->refs == 0)
        free(con);
}

/* A thread that polls without the lock may hold events that point to the connection. */
static void drop_program_reference(struct task *task)
{
    if (library.polling)
        STAILQ_INSERT_TAIL(&library.after_poll, task, link);
    else
        connection_unref(OWNER_OF(task, struct connection, release_task));
}

void connection_retire(struct connection *con)
{
    struct sock *sock = sock_of(con->public.socket);
    struct connections *list = sock ? &sock->connections : &library.orphans;

    TAILQ_REMOVE(list, con, link);
    library_defer(&con->release_task, drop_program_reference);
}

static void detach_and_fail_sends(struct connection *con)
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
    detach_and_fail_sends(con);
    parked_drop_all(con);
    request_fail_all(&con->recv_queue.receives);
    request_fail_all(&con->awaiting_response);
    if (con->released)
        connection_retire(con);
    else
        library_defer(&con->error_task, call_con_error);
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

void connection_mark_lost(struct connection *con, int status)
{
    /* WEFT_E_ABORTED means that the peer closed with messages unread, which pscom allows. */
    bool orderly = status == WEFT_OK || status == WEFT_E_ABORTED;
    weft_conn_info info = { .size = sizeof info };

    if (!orderly && weft_conn_query(con->conn, &info) == 0)
        log_failure(con, con->released ? LOG_INFO : LOG_ERROR, info.reason);
    con->phase = PHASE_LOST;
    con->error = orderly ? PSCOM_ERR_EOF : PSCOM_ERR_IOERROR;
    detach_and_fail_sends(con);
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
