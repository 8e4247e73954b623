/* SPDX-License-Identifier: BSD-3-Clause */
/* Queue pairs, their work requests, and the completion queues that they share. */
#pragma once

#include "base/lookup.h"
#include "core/conn.h"
#include "verbs/staging.h"

#define SILENT_REASON "the peer's adapter does not answer; check the network"

enum { CQ_POLL_BATCH = 32 };

/*
 * A completion queue, shared by many queue pairs. Each of them reserves an entry for every work
 * request that it can have posted, so the queue cannot overflow. It lasts as long as the adapter.
 */
struct cq {
    struct source source;
    struct adapter *adapter;
    struct ibv_cq *cq;
    uint32_t unreserved; /* entries */
    uint32_t released;   /* entries that become unreserved once a poll has emptied the queue */
    struct list member;
};

/*
 * The record of a posted send work request. If `op` is null, the work request is a marker: a
 * signalled RDMA write of 0 bytes, posted only to get a completion.
 */
struct work {
    struct op *op;
    struct staging *staging;
    weft_buffer part; /* this work request's share of a split operation; otherwise empty */
    bool is_last;     /* its completion completes `op` */
};

/* The send work requests in flight, numbered in posting order. Both counters wrap. */
struct work_ring {
    struct work slots[MAX_SEND_DEPTH];
    uint32_t posted, retired;
};

enum qp_state {
    QP_RESOLVING,
    QP_CONNECTING,
    QP_READY,
    QP_FLUSHING,
};

struct cm_event;

/* The `context` of each rdma_cm_id points to one of these, which is embedded in the id's owner. */
struct cm_owner {
    void (*on_event)(struct cm_owner *owner, const struct cm_event *event);
};

/*
 * A connection's state in the verbs transport; `conn->channel` points to it. Its life is:
 *
 *   QP_RESOLVING   qp_create() has allocated it. There is no ibv_qp until the route is known. An
 *                  accept that is handed over to a link stays in this state.
 *   QP_CONNECTING  qp_build() has created the ibv_qp and posted receives. The rdma_cm handshake is
 *                  under way, and qp_start() moves the ibv_qp to RTS.
 *   QP_READY       qp_become_ready() has started the keepalive, and operations are posted.
 *   QP_FLUSHING    qp_flush() has moved the ibv_qp to the error state, after a disconnect or a
 *                  failure. The remaining completions show which operations succeeded.
 *
 * In any state, the core calls qp_detach() when the connection ends or tries another transport,
 * and that frees the struct. So after a function that "can end the connection", the pointer may
 * dangle. The context's lock guards every field.
 */
struct qp {
    struct cm_owner owner;
    struct adapter *adapter;
    struct conn *conn;
    struct rdma_cm_id *cm;
    struct ibv_qp *qp;
    struct cq *cq;
    struct domain *domain;
    struct shared_queue *shared; /* null unless the connection has a pool */
    uint32_t id, max_inline;
    enum qp_state state;

    struct op *next;      /* the first operation in `conn->sends` that is not yet posted */
    uint32_t unsignalled; /* work requests posted since the last signalled one */
    uint32_t slots_taken; /* of the send queue; see sq.c */
    uint32_t fetches;     /* reads, atomics and flushes in flight, which a fence waits for */
    bool splitting;       /* `next` is being posted in parts */
    size_t split_offset;  /* the bytes of `next` that are already posted */
    bool lacks_memory;    /* `next` waits for locked memory */
    struct work_ring sends;

    struct fifo receives; /* posted to the ibv_qp, oldest first */
    uint32_t receive_count, receive_depth;
    bool last_wqe_reached; /* the ibv_qp holds no receive of its SRQ, and will take no more */
    struct memory_waiter send_waiter, receive_waiter;
    struct handover *handover;

    bool closing;  /* disconnect as soon as nothing is left to send */
    bool advanced; /* an operation has made progress since the last qp_close_advances() */
    bool last_marker_sent;
    int status; /* for WEFT_CLOSED; once it is negative, no more operations are posted */
    const char *reason;
    uint32_t retired_at_keepalive, keepalives_missed;
    struct timer timer; /* the keepalive in QP_READY; the flush timeout in QP_FLUSHING */

    /* The connecting side's name lookup, and the addresses that it gave. */
    struct lookup *lookup;
    struct endpoints endpoints;
    size_t endpoints_tried;
};

/* The queue that a work request was posted to. */
enum work_kind { WORK_SEND, WORK_RECEIVE, WORK_SHARED, WORK_KINDS = 4 };

/* Packs a wr_id: the id of the queue pair or shared queue, a 30-bit number, and the kind. */
static inline uint64_t work_id(uint32_t owner, uint32_t number, enum work_kind kind)
{
    return (uint64_t)owner << 32 | (uint32_t)(number * WORK_KINDS) | kind;
}

/* The low 30 bits of the `number` that work_id() was given. */
static inline uint32_t work_number(uint64_t id)
{
    return (uint32_t)id / WORK_KINDS;
}

static inline struct work *work_at(struct work_ring *ring, uint32_t number)
{
    return &ring->slots[number % MAX_SEND_DEPTH];
}

static inline uint32_t work_count(const struct work_ring *ring)
{
    return ring->posted - ring->retired;
}

/* The CQ entries that the queue pair reserves. With an SRQ, `receive_depth` is 0. */
static inline uint32_t qp_cq_entries(const struct qp *qp)
{
    return qp->adapter->send_depth + qp->receive_depth;
}

/* ---- cq.c ---- */

/* Reserves entries in any completion queue that has them, or else in a new queue. */
int cq_reserve(struct adapter *adapter, uint32_t entries, struct cq **cq);
bool cq_try_reserve(struct cq *cq, uint32_t entries);
void cq_release(struct cq *cq, uint32_t entries);

/* Polls and handles every completion that is in the queue now. Can end any connection. */
void cq_drain(struct cq *cq);

void cq_destroy_all(struct adapter *adapter);

/* ---- sq.c ---- */

/* Posts a chain of `count` work requests. Every send work request goes through here. */
int sq_post(struct qp *qp, struct ibv_send_wr *wrs, uint32_t count);

/* Returns false if another marker has taken the reserved slot, or if posting failed. */
bool sq_post_marker(struct qp *qp);

/* ---- flush.c ---- */

/* Stores `status` and the text of the last error as the outcome of the connection. */
void qp_note_failure(struct qp *qp, int status);

/* Ends the connection with `qp->status`; WEFT_OK becomes WEFT_E_ABORTED if work is unfinished. */
void qp_finish(struct qp *qp);

/* Moves the ibv_qp to the error state, and sends the peer a disconnect. */
void qp_stop(struct qp *qp);

/* Drains the queue pair's CQ. Returns false if that ended the connection and freed `qp`. */
bool qp_drain_cq(struct qp *qp);

/* The peer gave up during the accept. Ends the connection later, from a timer. */
void qp_abandon(struct qp *qp);

/* Stops the queue pair, and ends the connection once its work is flushed, which may be at once. */
void qp_flush(struct qp *qp, int status, const char *reason);

/* ---- send.c ---- */

/* The transport's `start` and `doorbell`. */
unsigned send_start(struct conn *conn, const struct work_request *wr, struct op *record);
void send_post(struct conn *conn, struct op *first);

/* The callback of `send_waiter`. */
void send_retry(struct memory_waiter *waiter);

/* Posts as many waiting operations as fit, and continues a close. Can end the connection. */
void send_advance(struct qp *qp);

/* Handles a completion of the send queue. Can end the connection. */
void send_complete(struct qp *qp, const struct ibv_wc *completion);

/* ---- receive.c ---- */

/* The staging that a receive holds while it is posted, or null. */
static inline struct staging *receive_staging(const struct op *receive)
{
    return receive->staging;
}

static inline void receive_set_staging(struct op *receive, struct staging *staging)
{
    receive->staging = staging;
}

/* Calls stage_op(), and stores the staging in the receive. */
int receive_stage(struct domain *domain, struct op *receive, struct memory_waiter *waiter,
                  struct ibv_sge *sges);

/* Posts the connection's waiting receives in order, as many as the receive queue holds. */
int receive_refill(struct qp *qp);

/* Calls receive_refill(), and ends the connection if that fails. */
void receive_ready(struct conn *conn);

/* The callback of `receive_waiter`. Can end the connection. */
void receive_retry(struct memory_waiter *waiter);

/* Handles a completion of the queue pair's own receive queue. Can end the connection. */
void receive_complete(struct qp *qp, const struct ibv_wc *completion);

/* Returns the status of a receive that was not flushed, and copies staged bytes to its buffers. */
int receive_outcome(const struct op *receive, const struct ibv_wc *completion);

/* Gives the program the receive's event. A negative `status` can end the connection. */
void receive_deliver(struct qp *qp, struct op *receive, int status,
                     const struct ibv_wc *completion);

/* Moves the receives of a destroyed ibv_qp back to the connection, in their original order. */
void receive_return_all(struct qp *qp);

/* ---- shared.c ---- */

/*
 * Sets `qp->shared` to the pool's SRQ, which is created on first use, and reserves entries in a CQ,
 * which becomes `qp->cq`. Once `qp->shared` is set, shared_leave() is needed even after a failure.
 */
int shared_join(struct qp *qp);
void shared_leave(struct shared_queue *shared);

struct ibv_srq *shared_srq(const struct shared_queue *shared);

/* Handles a completion of an SRQ. Can end the connection that received the message. */
void shared_complete(struct adapter *adapter, const struct ibv_wc *completion);

/*
 * Takes ownership of a stopped ibv_qp and its CQ entries, and destroys it once the pool has got
 * back any receive that it was filling. Returns false if out of memory.
 */
bool shared_destroy_later(struct qp *qp);

/* IBV_EVENT_QP_LAST_WQE_REACHED has come for a stopped ibv_qp. Can end any connection. */
void shared_on_last_receive(struct ibv_qp *qp);

/* ---- qp.c ---- */

/* Allocates a struct qp without an ibv_qp, and makes it the connection's channel. */
int qp_create(struct adapter *adapter, struct conn *conn, struct qp **qp);

/*
 * Creates the ibv_qp and posts the receives. `qp->cm` must have its route. Returns WEFT_E_ABORTED
 * if the peer has given up.
 */
int qp_build(struct qp *qp);

/*
 * Moves the ibv_qp to RTS, with the given limits on the peer's and this side's reads and atomics in
 * flight. Returns WEFT_E_ABORTED if the peer has given up.
 */
int qp_start(struct qp *qp, uint8_t reads_served, uint8_t reads_made);

/* The handshake is complete: starts the keepalive and the sends. Can end the connection. */
void qp_become_ready(struct qp *qp);

/* ---- close.c: the transport's `disconnect`, `close_advances` and `detach` ---- */

void qp_disconnect(struct conn *conn);
bool qp_close_advances(struct conn *conn);
void qp_detach(struct conn *conn, int status);

/* ---- completion.c ---- */

/* Polls and handles one batch of a CQ's completions. Returns true if there were any. */
bool cq_poll(struct source *source);

/* The callback of the adapter's `completion_watch`. Schedules the notified CQ for polling. */
void cq_on_channel(struct watch *watch, uint32_t events);
