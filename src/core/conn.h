/* SPDX-License-Identifier: BSD-3-Clause */
/* Connections: what they hold, and how a transport reports on them. */
#pragma once

#include "base/clock.h"
#include "core/queue.h"
#include "core/route.h"

#define DEFAULT_CONNECT_TIMEOUT (10 * SECOND)
#define DEFAULT_CLOSE_TIMEOUT SECOND

enum { DEFAULT_DEPTH = 1024 };

/* An idle connection must stay well under 1 KiB, with its channel. */
struct conn {
    struct context *context;
    const struct transport_ops *transport; /* null before connect or accept, and after the end */
    const struct shortcuts *shortcuts;     /* the transport's, only while it is established */
    void *channel;                         /* the transport's */
    weft_conn *handle;
    void *user;

    /* Unfinished operations in posting order. A transport finishes them from the head. */
    struct fifo sends;
    uint32_t posted, depth;
    struct queue *send_queue;

    struct fifo receives;
    struct op *filling; /* the receive that a message is arriving in */
    struct pool *pool;
    struct queue *recv_queue;
    uint32_t waiting; /* the peer's operations held up; kept by the transport */
    uint32_t domain;
    bool takes_receives; /* the transport hands them to an adapter in advance */

    uint8_t state;     /* enum weft_state */
    bool disconnected; /* by this side */
    bool failed;       /* an operation did, on either side */
    bool orphaned;     /* the peer is gone, but its messages still wait */
    uint8_t stalls;
    /* A transport counts here whatever brings this side's close nearer. */
    uint32_t activity, activity_seen;
    int status;         /* of the final event */
    const char *reason; /* static, or the route's failure */

    struct tally tally;
    uint64_t direct;

    struct queue *queue;
    struct notice *connected, *closed; /* made in advance; null once queued */
    struct attempt *attempt;           /* while it connects */
    void *private_data;
    struct route *route;
    struct dirty_spans *dirty;
    int64_t close_timeout;
    uint64_t events_before_end; /* the place in `queue` of an orphan's latest message */
    struct timer timer;
    struct list member, pool_waiter;
};

void conn_disconnect_all(struct context *context);
void conn_destroy_all(struct context *context);

/* Checks private data that a caller gives. */
int check_private_data(const void *data, size_t length);

int conn_check_new(const struct conn *conn);
void conn_set_state(struct conn *conn, enum weft_state state);

/* Lets go of the transport, which tells the peer `status`. */
void conn_drop_transport(struct conn *conn, int status);

/* The same, and of the attempt, the timer and the pool. The connection is then closed. */
void conn_detach(struct conn *conn, int status);

/* Starts the disconnect of an established connection. Can end it. */
void conn_close_in_order(struct conn *conn);

void route_describe(const struct route *route, weft_conn_info *info);

/* ---- For transports. Those that can end the connection say so. ---- */

void conn_set_route(struct conn *conn, struct route *route);

/* Copies the peer's private data and starts what was posted. Can end it. */
void conn_establish(struct conn *conn, const void *data, size_t length);

/* Ends a connect with the peer's answer and private data. */
void conn_refuse(struct conn *conn, int status, const void *data, size_t length);

/* No more can be posted; unless conn_end() comes, a stall past the close timeout aborts. */
void conn_begin_closing(struct conn *conn);

/* Makes `op`, an unfinished one, fail with `status` when the connection ends. Null is harmless. */
void conn_blame(struct conn *conn, struct op *op, int status);

/*
 * Detaches the transport, ends the operations and gives the final event. `reason` is static, the
 * route's failure, or null for the text of `status`.
 */
void conn_end(struct conn *conn, int status, const char *reason);

/*
 * The peer is gone, but messages of its own still wait for receives. Ends all other operations now,
 * and the connection when the transport calls conn_end() with the `status` and `reason` stored
 * here, or when the program stops taking the messages.
 */
void conn_orphan(struct conn *conn, int status, const char *reason);

bool conn_claim_from_pool(struct conn *conn);
void conn_note_lent(struct conn *conn, struct op *receive);

static inline bool conn_is_live(const struct conn *conn)
{
    return conn->state != WEFT_STATE_NEW && conn->state != WEFT_STATE_CLOSED;
}

static inline struct op *conn_oldest(const struct conn *conn)
{
    return op_of(conn->sends.head);
}

static ALWAYS_INLINE void conn_report(const struct conn *conn, struct queue *queue,
                                      struct notice *notice)
{
    notice->event.conn = conn->handle;
    notice->event.user = conn->user;
    queue_push(queue, notice);
}

/* The oldest operation has succeeded. */
static ALWAYS_INLINE void conn_finish_oldest(struct conn *conn)
{
    struct op *op = op_of(fifo_pop(&conn->sends));
    conn->posted--;
    conn->tally.operations++;
    conn->tally.bytes += op->notice.event.length;
    if (op->notice.event.flags & WEFT_SILENT)
        op_free(&conn->context->ops, op);
    else
        conn_report(conn, conn->send_queue, &op->notice);
}

/* Makes the next receive `filling`. If there is none, receive_ready() will tell of one. */
static ALWAYS_INLINE bool conn_claim_receive(struct conn *conn)
{
    conn->filling = op_of(fifo_pop(&conn->receives));
    return LIKELY(conn->filling) || (conn->pool && conn_claim_from_pool(conn));
}

/* Ends a receive that is in no list any more, and whose event has its flags and immediate set. */
static ALWAYS_INLINE void conn_finish_receive(struct conn *conn, struct op *receive, int status,
                                              size_t length)
{
    receive->notice.event.status = status;
    receive->notice.event.length = length;
    if (LIKELY(status == WEFT_OK)) {
        conn->tally.received++;
        conn->tally.received_bytes += length;
    }
    if (conn->pool)
        conn_note_lent(conn, receive);
    conn_report(conn, conn->recv_queue, &receive->notice);
}

static ALWAYS_INLINE void conn_finish_filling(struct conn *conn, int status, size_t length)
{
    struct op *receive = conn->filling;
    conn->filling = NULL;
    conn_finish_receive(conn, receive, status, length);
}
