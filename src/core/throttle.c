/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * At the byte limit, the connection's `depth` is set to 0. Posts are then refused as by a full send
 * queue, and the transport asks for an acknowledgement of each operation, silent ones too.
 */
#include "core/throttle.h"

#include "base/error.h"
#include "core/conn.h"

int throttle_open(struct conn *conn, uint64_t limit)
{
    conn->throttle = malloc(sizeof *conn->throttle);
    if (!conn->throttle)
        return fail_with(WEFT_E_NO_MEMORY);
    *conn->throttle = (struct throttle){ .limit = limit, .depth = conn->depth };
    return 0;
}

void throttle_close(struct conn *conn)
{
    if (conn->throttle)
        free(conn->throttle->room);
    free(conn->throttle);
}

void throttle_check(struct conn *conn)
{
    if (conn->throttle->bytes >= conn->throttle->limit)
        conn->depth = 0;
}

int throttle_refuse(struct conn *conn)
{
    struct throttle *throttle = conn->throttle;
    if (!throttle->room)
        throttle->room = malloc(sizeof *throttle->room);
    return fail_with(throttle->room ? WEFT_E_AGAIN : WEFT_E_NO_MEMORY);
}

NOINLINE void throttle_release(struct conn *conn, size_t length)
{
    struct throttle *throttle = conn->throttle;
    throttle->bytes -= length;
    if (!conn->depth && throttle->bytes > throttle->limit / 2)
        return;
    conn->depth = throttle->depth;
    if (!throttle->room || conn->posted > conn->depth / 2)
        return;
    throttle->room->event = (weft_event){ .type = WEFT_ROOM };
    conn_push_event(conn, conn->send_queue, throttle->room);
    queue_require_checks(conn->send_queue);
    throttle->room = NULL;
}
