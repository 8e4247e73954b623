/* SPDX-License-Identifier: BSD-3-Clause */
/* A connection's queue pair, and the completion queue that it shares with others. */
#pragma once

#include "base/lookup.h"
#include "core/conn.h"
#include "verbs/staging.h"

#define SILENT_REASON "the peer's adapter does not answer; check the network"

struct cq {
    struct source source;
    struct adapter *adapter;
    struct ibv_cq *cq;
    uint32_t room;     /* completions that no queue pair has a claim on: so it cannot overflow */
    uint32_t released; /* claims that have ended, but whose completions may still be queued */
    struct list member;
};

/* What a work request is for. Without an operation it is a marker: an empty, signalled write. */
struct work {
    struct op *op;
    struct staging *staging;
    weft_buffer part; /* of an operation that is split; otherwise empty */
    bool is_last;     /* of its operation's requests */
};

/* The send requests that the adapter has, numbered as they are posted. */
struct work_ring {
    struct work slots[MAX_SEND_DEPTH];
    uint32_t posted, retired;
};

enum qp_state {
    QP_RESOLVING,
    QP_CONNECTING,
    QP_READY,
    QP_FLUSHING, /* in the error state, until its last completion tells how far it got */
};

struct cm_event;

/* What the `context` of an rdma_cm_id points to. */
struct cm_owner {
    void (*on_event)(struct cm_owner *owner, const struct cm_event *event);
};

struct qp {
    struct cm_owner owner;
    struct adapter *adapter;
    struct conn *conn;
    struct rdma_cm_id *cm;
    struct ibv_qp *qp; /* null until the route is known */
    struct cq *cq;
    struct domain *domain;
    struct shared_queue *shared;
    uint32_t id, max_inline;
    enum qp_state state;

    struct op *next;      /* the first operation that is not posted */
    uint32_t unsignalled; /* the latest requests, whose slots only a later completion frees */
    uint32_t slots_taken; /* of the send queue, as hardware would count them */
    uint32_t fetches;     /* posted operations that a fence waits for */
    bool splits;          /* `next` is posted in parts */
    size_t split_at;      /* so many of its bytes have been */
    bool lacks_memory;    /* `next` waits for locked memory */
    struct work_ring sends;

    struct fifo receives; /* that the adapter has, oldest first */
    uint32_t receive_count, receive_depth;
    bool holds_no_receive; /* of its shared queue, and never will again */
    struct memory_waiter send_waiter, receive_waiter;
    struct handover *handover;

    bool closing;  /* once nothing is left to send */
    bool advanced; /* an operation has ended since the close timeout last asked */
    bool last_marker_sent;
    int status; /* of the final event; if negative, nothing more is sent */
    const char *reason;
    uint32_t retired_at_check, checks_unanswered;
    struct timer timer; /* checks that the peer lives; then bounds the flush */

    struct lookup *lookup;
    struct endpoints endpoints;
    size_t endpoints_tried;
};

/* A work request's id holds its owner's id, its number, and which queue it is on. */
enum work_kind { WORK_SEND, WORK_RECEIVE, WORK_SHARED, WORK_KINDS = 4 };

static inline uint64_t work_id(uint32_t owner, uint32_t number, enum work_kind kind)
{
    return (uint64_t)owner << 32 | (uint32_t)(number * WORK_KINDS) | kind;
}

/* Its low bits only. */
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

/* ---- cq.c ---- */

int cq_claim(struct adapter *adapter, uint32_t entries, struct cq **cq);
bool cq_try_claim(struct cq *cq, uint32_t entries);
void cq_release(struct cq *cq, uint32_t entries);

/* Takes all the completions that there are. Can end any connection. */
void cq_drain(struct cq *cq);

void cq_on_channel(struct watch *watch, uint32_t events);
void cq_destroy_all(struct adapter *adapter);

/* ---- qp.c ---- */

/* A record without a queue pair yet. It becomes the connection's channel. */
int qp_create(struct adapter *adapter, struct conn *conn, struct qp **qp);

/* Makes the queue pair once `cm` has its route, and posts the receives. */
int qp_build(struct qp *qp);

/*
 * Takes it to where it can send, with so many reads under way each way. This and qp_build() give
 * WEFT_E_ABORTED if the peer has given up.
 */
int qp_start(struct qp *qp, uint8_t reads_served, uint8_t reads_made);

/* The peer is ready too. Can end the connection. */
void qp_become_ready(struct qp *qp);

/* Takes the completions that there are. False if they ended the connection, and `qp` is gone. */
bool qp_catch_up(struct qp *qp);

/* The peer gave up before it was ready. Ends the connection, from the loop. */
void qp_abandon(struct qp *qp);

/* Stops the queue pair. The connection ends, maybe at once, when it is known what was done. */
void qp_flush(struct qp *qp, int status, const char *reason);

/* Ends the connection with the status that it has, or that its unfinished work gives it. */
void qp_finish(struct qp *qp);

/* Keeps the error just recorded as the reason for the end. */
void qp_note_failure(struct qp *qp, int status);

void qp_disconnect(struct conn *conn);
bool qp_close_advances(struct conn *conn);
void qp_detach(struct conn *conn, int status);

/* ---- send.c ---- */

unsigned send_start(struct conn *conn, const struct work_request *request, struct op *record);
void send_post(struct conn *conn, struct op *first);
void send_retry(struct memory_waiter *waiter);

/* Posts what there is room for, and goes on with a close. These two can end the connection. */
void send_advance(struct qp *qp);
void send_complete(struct qp *qp, const struct ibv_wc *completion);

/* There is always a slot for one. False if the adapter refused it. */
bool send_marker(struct qp *qp);

/* ---- receive.c ---- */

/* A receive that the adapter has keeps its staging in its `mark`. */
static inline struct staging *receive_staging(const struct op *receive)
{
    return receive->staging;
}

static inline void receive_set_staging(struct op *receive, struct staging *staging)
{
    receive->staging = staging;
}

/* stage() for a receive. */
int receive_stage(struct domain *domain, struct op *receive, struct memory_waiter *waiter,
                  struct ibv_sge *sges);

int receive_refill(struct qp *qp);

/* These can end the connection. */
void receive_ready(struct conn *conn);
void receive_retry(struct memory_waiter *waiter);
void receive_complete(struct qp *qp, const struct ibv_wc *completion);

/* Ends a receive that the adapter is through with. The connection may be ended. */
void receive_deliver(struct qp *qp, struct op *receive, int status,
                     const struct ibv_wc *completion);

/* The status of a receive that was not flushed; copies its bytes back. */
int receive_outcome(const struct op *receive, const struct ibv_wc *completion);

/* Gives the connection back the receives of a queue pair that is gone. */
void receive_return_all(struct qp *qp);

/* ---- shared.c ---- */

/*
 * Sets `shared` to the pool's shared receive queue, which is made on first use, and claims `cq`.
 * If `shared` is set, shared_leave() is due even after a failure.
 */
int shared_join(struct qp *qp);
void shared_leave(struct shared_queue *shared);

struct ibv_srq *shared_srq(const struct shared_queue *shared);
void shared_complete(struct adapter *adapter, const struct ibv_wc *completion);

/*
 * Takes over a stopped queue pair and its claim, until the pool has got back the receive that it
 * was filling. False if memory has run out.
 */
bool shared_destroy_later(struct qp *qp);

/* IBV_EVENT_QP_LAST_WQE_REACHED has come for such a queue pair. Can end any connection. */
void shared_on_last_receive(struct ibv_qp *qp);
