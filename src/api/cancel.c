/* SPDX-License-Identifier: BSD-3-Clause */
/* Cancelling a posted receive. */
#include <inttypes.h>

#include "api/api.h"
#include "base/error.h"
#include "core/conn.h"

/* Removes the oldest receive with that id. Null if there is none. */
static struct op *remove_receive(struct fifo *receives, uint64_t id)
{
    for (struct fifo_node *node = receives->head, *before = NULL; node; node = node->next) {
        if (op_of(node)->completion.event.id == id) {
            fifo_remove(receives, before, node);
            return op_of(node);
        }
        before = node;
    }
    return NULL;
}

static int cancel_receive(struct conn *conn, uint64_t id)
{
    if (conn->pool)
        return FAIL(WEFT_E_STATE, "the connection takes its receives from a pool, and those cannot "
                                  "be cancelled");
    struct op *receive = remove_receive(&conn->receives, id);
    if (!receive && conn->takes_receives)
        return FAIL(WEFT_E_UNSUPPORTED, "an RDMA adapter gives no receive back; disconnect, or "
                                        "take verbs out of the dialler's transports");
    if (!receive)
        return FAIL(WEFT_E_TOO_LATE,
                    "no receive with the id %" PRIu64 " waits for a message; if one was posted, "
                    "take its event",
                    id);
    conn->receives_posted--;
    conn_finish_receive(conn, receive, WEFT_E_CANCELLED, 0);
    if (conn->transport && conn->transport->receive_cancelled)
        conn->transport->receive_cancelled(conn);
    return 0;
}

int weft_cancel(weft_conn *conn, uint64_t id)
{
    struct conn *self = handle_lock(conn, HANDLE_CONN);
    if (!self)
        return handle_error(conn, HANDLE_CONN);
    return context_leave(self->context, cancel_receive(self, id));
}
