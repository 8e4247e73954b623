/* SPDX-License-Identifier: BSD-3-Clause */
/* Connections, and the calls with which a transport reports on them. */
#pragma once

#include "base/clock.h"
#include "core/queue.h"
#include "core/route.h"
#include "core/throttle.h"

#define DEFAULT_CONNECT_TIMEOUT (10 * SECOND)
#define DEFAULT_CLOSE_TIMEOUT SECOND

enum { DEFAULT_DEPTH = 1024 };

/* closing.c has the allowed transitions. */
enum phase {
    PHASE_NEW,
    PHASE_CONNECTING,
    PHASE_OPEN,
    PHASE_DRAINING,  /* either side has disconnected; this side is sending what was posted */
    PHASE_FINISHING, /* all is sent; waiting for the peer's answers and last operations */
    PHASE_FAILING,   /* an operation has failed; only replies to earlier ones still go out */
    PHASE_ORPHANED,  /* the peer is gone, but its messages still wait for receives */
    PHASE_CLOSED,
};

/* The close timeout's record of one connection. */
struct stall_check {
    struct list node; /* in the context's list, while the connection is watched */
    int64_t due;
    uint32_t served, taken, empty_polls; /* the receiving program's counters at the last check */
    uint8_t stalls;                      /* checks in a row that found no progress */
};

/*
 * A connection. weft_conn_open() creates it, and weft_conn_close() frees it, in any phase. A
 * transport is attached from the connect or accept until conn_end(), which queues the final event.
 * The record then stays, for queries.
 *
 * The context's lock guards it. A transport may read the fields, but changes them only through the
 * functions below. With its transport's state, an idle connection must stay under 1 KiB.
 */
struct conn {
    struct context *context;
    const struct transport_ops *transport; /* null before connect or accept, and after the end */
    void *channel;                         /* the transport's state for this connection */
    weft_conn *handle;
    void *user;

    /*
     * The send queue: unfinished operations other than receives, in posting order. `posted` counts
     * them.
     */
    struct fifo sends;
    uint32_t posted, depth;
    struct queue *send_queue;
    struct throttle *throttle; /* null without `depth_bytes` */

    struct fifo receives;
    uint64_t receives_posted; /* the total so far, less cancelled ones */
    struct op *filling;       /* the receive of a message that is arriving in pieces */
    struct pool *pool;
    struct queue *recv_queue;
    /* Posting a receive takes the slow path while any of the next three fields is set. */
    uint32_t waiting;        /* the peer's operations that wait for a receive */
    uint16_t takes_receives; /* the transport passes each receive to an adapter */
    /* The connection has a pool or is closed, so a receive may be refused. */
    uint16_t checks_receives;
    bool starts_in_post; /* the connection is open, and its transport has a `start` slot */
    bool has_fast_path;  /* link_start_fast() may be called in place of that slot */
    uint8_t withheld_rights;
    uint32_t domain;

    uint8_t phase;      /* enum phase */
    bool disconnected;  /* the program has called weft_disconnect() */
    bool failed;        /* an operation has failed, on either side */
    int status;         /* of the final event; known from PHASE_FAILING on */
    const char *reason; /* static, or the route's failure */

    struct counters counters;
    uint64_t direct;

    struct queue *queue;
    struct completion *connected, *closed; /* allocated in advance; null once queued */
    struct attempt *attempt;               /* null unless a connect is in progress */
    void *private_data;
    struct route *route;
    int64_t close_timeout;
    struct stall_check stall;
    struct list member;
    union {                        /* the pool's state for this connection */
        struct list pool_waiter;   /* in the pool's `waiters` */
        struct borrower *borrower; /* for POOL_FITTING; null until the first message */
    };
};

/* A message that needs a receive, as a transport first sees it. */
struct arrival {
    uint64_t length;
    uint32_t flags; /* as in its event */
    uint32_t immediate;
    const uint8_t *head; /* its first bytes; they may be in memory that the peer can change */
    size_t head_length;
};

/* The work of weft_disconnect(). Can end the connection. */
void conn_disconnect(struct conn *conn);
void conn_disconnect_all(struct context *context);

/* Ends a connection whose close timeout has passed. */
void conn_abort_stalled(struct conn *conn);

/* Frees `conn->attempt`, if there is one. */
void conn_free_attempt(struct conn *conn);

/* Fails unless the connection can connect or be accepted. */
int conn_check_new(const struct conn *conn);

/* The one place where `phase` changes. */
void conn_enter(struct conn *conn, enum phase phase);

/* Detaches the transport, which reports `status` to the peer. */
void conn_drop_transport(struct conn *conn, int status);

/* Detaches the transport, frees the attempt, leaves the pool, and enters PHASE_CLOSED. No event. */
void conn_detach(struct conn *conn, int status);

/* Starts the orderly close of an established connection. Can end the connection. */
void conn_close_in_order(struct conn *conn);

/* ---- For transports ---- */

static inline void conn_set_route(struct conn *conn, struct route *route)
{
    struct route *old = conn->route;
    conn->route = route_hold(route);
    route_release(old);
}

/*
 * Queues WEFT_CONNECTED with the peer's private data, and starts what was posted. Can end the
 * connection.
 */
void conn_establish(struct conn *conn, const void *data, size_t length);

/* Ends a connect that the peer has rejected, with its status and private data. */
void conn_refuse(struct conn *conn, int status, const void *data, size_t length);

/* Refuses further posts, and starts the close timeout. */
void conn_begin_closing(struct conn *conn);

/* An operation has failed, on either side. */
static inline void conn_note_failure(struct conn *conn)
{
    conn->failed = true;
}

/* Sets the status with which the unfinished `op` will complete at conn_end(). Null is harmless. */
static inline void conn_set_op_error(struct conn *conn, struct op *op, int status)
{
    if (!op)
        return;
    op->completion.event.status = status;
    conn_note_failure(conn);
}

/*
 * Enters PHASE_FAILING: the connection will end with `status`. `op` is the failed operation, or
 * null.
 */
void conn_begin_failing(struct conn *conn, struct op *op, int status);

/*
 * Detaches the transport, completes the send queue, and queues the final event. Receives are
 * completed too if an operation failed, or the program has disconnected. `reason` is static, the
 * route's failure, or null for the text of `status`.
 */
void conn_end(struct conn *conn, int status, const char *reason);

/*
 * The peer is gone, but some of its messages still wait for receives. Completes all other
 * operations now, and stores `status` and `reason`. The transport passes those to conn_end() once
 * the messages are taken. The close timeout does so if the program will not take them.
 */
void conn_orphan(struct conn *conn, int status, const char *reason);

/* Whether the program has made progress towards the waiting messages since the last call. */
bool conn_receiver_is_busy(struct conn *conn);

int conn_claim_from_pool(struct conn *conn, const struct arrival *arrival, struct op **receive);
void conn_push_receive_slow(struct conn *conn, struct op *receive);

static inline void conn_set_channel(struct conn *conn, void *channel)
{
    conn->channel = channel;
}

/* If `takes` is set, the `receive_ready` slot is called for every receive that is posted. */
static inline void conn_set_takes_receives(struct conn *conn, bool takes)
{
    conn->takes_receives = takes;
}

/* Removes the oldest receive, for an adapter. Unused ones are returned newest first. */
static inline void conn_lend_receive(struct conn *conn)
{
    fifo_pop(&conn->receives);
}

static inline void conn_return_receive(struct conn *conn, struct op *receive)
{
    fifo_push_front(&conn->receives, &receive->completion.node);
}

static inline void conn_count_waiting(struct conn *conn, int change)
{
    conn->waiting += (uint32_t)change;
}

static inline void conn_count_direct(struct conn *conn)
{
    conn->direct++;
}

static inline bool conn_is_live(const struct conn *conn)
{
    return conn->phase != PHASE_NEW && conn->phase != PHASE_CLOSED;
}

static inline bool conn_closes_in_order(const struct conn *conn)
{
    return conn->phase == PHASE_DRAINING || conn->phase == PHASE_FINISHING;
}

static inline struct op *conn_oldest(const struct conn *conn)
{
    return op_of(conn->sends.head);
}

static ALWAYS_INLINE void conn_push_event(const struct conn *conn, struct queue *queue,
                                          struct completion *completion)
{
    completion->event.conn = conn->handle;
    completion->event.user = conn->user;
    queue_push(queue, completion);
}

static ALWAYS_INLINE void conn_push_completion(const struct conn *conn, struct queue *queue,
                                               struct op *op)
{
    conn_push_event(conn, queue, &op->completion);
    if (UNLIKELY(op->spilled))
        queue_require_checks(queue);
}

static ALWAYS_INLINE void conn_count_success(struct conn *conn, size_t length)
{
    conn->counters.operations++;
    conn->counters.bytes += length;
}

static ALWAYS_INLINE void conn_count_received(struct conn *conn, size_t length)
{
    conn->counters.received++;
    conn->counters.received_bytes += length;
}

/* Completes the oldest operation. An error in `status` does not end the connection. */
static ALWAYS_INLINE void conn_end_oldest(struct conn *conn, int status)
{
    struct op *op = conn_oldest(conn);
    weft_event *event = &op->completion.event;
    size_t length = event->length;
    conn->sends.head = op->completion.node.next;
    conn->posted--;
    if (status == WEFT_OK) {
        conn_count_success(conn, length);
    } else {
        event->status = status;
        event->length = 0;
    }
    if (event->flags & WEFT_SILENT && status == WEFT_OK)
        op_free(&conn->context->ops, op);
    else
        conn_push_completion(conn, conn->send_queue, op);
    if (UNLIKELY(conn->throttle))
        throttle_release(conn, length);
}

static ALWAYS_INLINE void conn_finish_oldest(struct conn *conn)
{
    conn_end_oldest(conn, WEFT_OK);
}

/*
 * Takes the receive for a message. WEFT_E_AGAIN means that there is none yet, and the
 * `receive_ready` slot will be called. After any other error, the transport must fail the
 * connection. WEFT_CONSUMED means that a place function has taken the whole message.
 */
static ALWAYS_INLINE int conn_claim_receive(struct conn *conn, const struct arrival *arrival,
                                            struct op **receive)
{
    struct op *claimed = op_of(fifo_pop(&conn->receives));
    if (UNLIKELY(!claimed)) {
        struct op *pooled = NULL;
        /* A copy, so that the original can stay in registers. */
        struct arrival copy = { arrival->length, arrival->flags, arrival->immediate, arrival->head,
                                arrival->head_length };
        int status = conn->pool ? conn_claim_from_pool(conn, &copy, &pooled) : WEFT_E_AGAIN;
        if (status != 0)
            return status;
        claimed = pooled;
    }
    if (arrival->flags)
        op_set_immediate(claimed, arrival->flags, arrival->immediate);
    *receive = claimed;
    return 0;
}

/* Completes a claimed receive. Its event must have its flags and immediate already. */
static ALWAYS_INLINE void conn_finish_receive(struct conn *conn, struct op *receive, int status,
                                              size_t length)
{
    receive->completion.event.length = length;
    if (LIKELY(status == WEFT_OK))
        conn_count_received(conn, length);
    else
        receive->completion.event.status = status;
    if (UNLIKELY(receive->spilled || receive->from_pool))
        conn_push_receive_slow(conn, receive);
    else
        conn_push_event(conn, conn->recv_queue, &receive->completion);
}

/* conn_end_oldest() and conn_finish_receive() as calls, for modules. */
void conn_complete_send(struct conn *conn, int status);
void conn_complete_receive(struct conn *conn, struct op *receive, int status, size_t length);

/*
 * Parks a claimed receive whose message is still arriving. It fails if the connection ends first.
 */
static inline void conn_begin_filling(struct conn *conn, struct op *receive)
{
    conn->filling = receive;
}

static inline void conn_finish_filling(struct conn *conn, int status, size_t length)
{
    struct op *receive = conn->filling;
    conn->filling = NULL;
    conn_finish_receive(conn, receive, status, length);
}
