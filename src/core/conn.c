/* SPDX-License-Identifier: BSD-3-Clause */
/* Establishing a connection, and completing its operations out of line. */
#include "core/conn.h"

#include <string.h>

#include "base/error.h"

int conn_check_new(const struct conn *conn)
{
    if (context_check_running(conn->context) < 0)
        return WEFT_E_STATE;
    if (conn->phase != PHASE_NEW)
        return FAIL(WEFT_E_STATE, "the connection has been used already; open a new one");
    return 0;
}

/* Copies the peer's private data into `completion`. Without memory, ends the connection: false. */
static bool keep_private_data(struct conn *conn, struct completion *completion, const void *data,
                              size_t length)
{
    conn->private_data = length ? malloc(length) : NULL;
    if (length && !conn->private_data) {
        conn_end(conn, WEFT_E_NO_MEMORY, NULL);
        return false;
    }
    if (length)
        memcpy(conn->private_data, data, length);
    completion->event = (weft_event){ .data = conn->private_data, .length = length };
    return true;
}

void conn_establish(struct conn *conn, const void *data, size_t length)
{
    struct completion *completion = conn->connected;
    if (!keep_private_data(conn, completion, data, length))
        return;
    conn->connected = NULL;
    completion->event.type = WEFT_CONNECTED;
    conn_push_event(conn, conn->queue, completion);
    queue_require_checks(conn->queue);
    conn_enter(conn, PHASE_OPEN);
    conn_free_attempt(conn);
    if (conn->transport && conn->sends.head)
        conn->transport->doorbell(conn, conn_oldest(conn));
    if (conn->transport && conn->disconnected)
        conn_close_in_order(conn);
}

void conn_refuse(struct conn *conn, int status, const void *data, size_t length)
{
    if (keep_private_data(conn, conn->closed, data, length))
        conn_end(conn, status, status == WEFT_OK ? "a listener answered the probe" : NULL);
}

void conn_complete_send(struct conn *conn, int status)
{
    conn_end_oldest(conn, status);
}

void conn_complete_receive(struct conn *conn, struct op *receive, int status, size_t length)
{
    conn_finish_receive(conn, receive, status, length);
}
