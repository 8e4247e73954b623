/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Closes connections at the program's request. Queued sends still go out; received messages are
 * dropped.
 */
#include "connection.h"

void connection_release(struct connection *con)
{
    if (con->released)
        return;
    con->released = true;
    input_drop_parked(con);
    input_drop_unexpected(con);
    request_fail_all(&con->recv_queue.receives);
    library_notify();

    bool has_work = con->conn && (con->phase == PHASE_OPEN || !TAILQ_EMPTY(&con->backlog));
    if (con->phase == PHASE_ENDED) {
        connection_retire(con);
    } else if (!has_work) {
        connection_end(con, PSCOM_OP_READ, PSCOM_ERR_EOF);
    } else {
        con->public.state = PSCOM_CON_STATE_CLOSING;
        input_resume(con);
        send_backlog(con);
    }
}

void connection_orphan(struct connection *con)
{
    input_drop_unexpected(con);
    request_fail_all(&con->recv_queue.receives);
    TAILQ_REMOVE(&sock_of(con->public.socket)->connections, con, link);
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
