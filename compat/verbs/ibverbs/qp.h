/* SPDX-License-Identifier: BSD-3-Clause */
/* Queue pairs, their work queues, and the paths that carry their traffic. */
#ifndef IBVERBS_QP_H
#define IBVERBS_QP_H

#include "adapter.h"

/* A send queue entry. */
struct send_wqe {
    uint64_t wr_id;
    uint64_t remote_address; /* this and `rkey` are for the log */
    uint32_t rkey, length;
    uint32_t lkey; /* of its first buffer, to tell whose MR was deregistered under it */
    struct deferred_op *deferred; /* the operation, while its RC path is being dialled */
    uint8_t opcode;               /* enum ibv_wr_opcode */
    uint8_t status;               /* enum ibv_wc_status; known once `is_done` */
    bool is_signalled, is_done;
};

/* An operation with its own copy of what the program may reuse: the list, and inline data. */
struct deferred_op {
    weft_op op;
    weft_buffer buffers[MAX_SGE];
    unsigned char inline_data[];
};

/*
 * A ring, indexed by three running counts: freed <= completed <= posted. As on an adapter, a slot
 * is freed only when the program polls its completion or a later one.
 */
struct send_queue {
    struct send_wqe *wqes;
    uint32_t mask, posted, completed, freed;
    bool is_halted; /* an entry has failed locally, so later ones wait to be flushed */
};

struct receive_wqe {
    STAILQ_ENTRY(receive_wqe) next;
    uint64_t wr_id;
    uint32_t count;
    enum ibv_wc_status status;
    struct ibv_sge sges[];
};

STAILQ_HEAD(receive_list, receive_wqe);

/*
 * The receives of a queue pair or an SRQ. They are not posted to Weft. A pool that places picks one
 * as each message arrives, so they outlive any connection, and a message can be dropped or refused.
 */
struct receive_queue {
    struct pd *pd;
    weft_pool *pool;
    struct receive_list posted, spare;
    unsigned char *slab; /* of `max_wr` entries, of which `slab_used` have been handed out */
    uint32_t max_wr, max_sge, slab_used, posted_count;
    bool has_waiting_messages;
    struct timer timer; /* offers the waiting messages again */
    struct srq *srq;    /* null for a queue pair's own */
};

struct srq {
    struct ibv_srq ibv;
    struct receive_queue queue;
    uint32_t limit, async_events_taken;
    unsigned users;
};

/* The private data of a path's connect. Integers are little-endian, as on Weft's wire. */
struct hello {
    uint32_t magic;
    uint16_t qp_type;
    uint16_t rnr_retry; /* of the dialler; the accept's one byte of private data has the other's */
    struct hello_end {
        union ibv_gid gid;
        uint32_t qpn, qkey; /* the Q_Key is only in `to`, and only for UD */
    } from, to;
};

enum { HELLO_MAGIC = 0x31505157 /* "WQP1" */, RNR_RETRY_FOR_EVER = 7 };

/*
 * A Weft connection of a queue pair. An adapter keeps no connection of its own, so a path has no
 * bearing on its queue pair's state: the first send dials it, and if it ends while idle, the next
 * send dials again. RC has one path for both directions, so that an acknowledgement can ride on the
 * reply. UC and UD have one for each direction and peer.
 */
struct path {
    struct qp *qp;
    weft_conn *conn;
    struct hello hello;
    bool is_inbound; /* it only receives */
    bool is_dialling;
    bool has_warned; /* of a message that an adapter might have refused */
    uint8_t peer_rnr_retry;
    struct receive_list claimed; /* receives that messages are filling, oldest first */
    int64_t starved_since;       /* when a message first found no receive; 0 after one found one */
    LIST_ENTRY(path) member;
};

struct qp {
    union {
        struct ibv_qp ibv;
        struct ibv_qp_ex ex;
    };
    struct adapter *adapter;
    struct send_queue sends;
    struct receive_queue *receives; /* `own_receives`, or an SRQ's */
    struct path *path;              /* the one that sent last; null if there is none */
    struct ibv_qp_attr attr;        /* all but the state, which is in `ibv` */
    bool signals_all;

    struct hello hello; /* names both ends; for UD, those of the latest send */
    LIST_HEAD(, path) paths;
    void *outbound_paths; /* a tsearch() tree */
    /* An RC peer's request, until this side reaches RTR, or its own path has connected or ended. */
    weft_request *held_request;
    struct hello held_hello;

    struct timer retries; /* set while the oldest send is bound to fail; see path_lose() */

    struct receive_queue own_receives;
    struct qpn_block *block;
    struct batch *batch; /* null unless the queue pair is an extended one */
    uint32_t async_events_taken;
};

static inline struct qp *qp_of(struct ibv_qp *qp)
{
    return (struct qp *)qp;
}

static inline bool qp_is_reliable(const struct qp *qp)
{
    return qp->ibv.qp_type == IBV_QPT_RC;
}

static inline struct send_wqe *send_wqe_at(const struct qp *qp, uint32_t index)
{
    return &qp->sends.wqes[index & qp->sends.mask];
}

static inline void qp_raise(struct qp *qp, enum ibv_event_type type)
{
    async_raise(qp->ibv.context, (struct ibv_async_event){ { .qp = &qp->ibv }, type },
                &qp->async_events_taken);
}

/* ---- names.c ---- */

const char *qp_state_name(enum ibv_qp_state state);

/* ---- work_queue.c ---- */

/* Ends a send queue entry, and completes those that are next in order. An error fails the QP. */
void send_finish(struct qp *qp, uint32_t index, enum ibv_wc_status status);

/* Completes a receive that is in no list, as an empty success. The caller fills in the rest. */
struct ibv_wc *receive_finish(struct qp *qp, struct receive_wqe *wqe, bool is_solicited);

/* These have Weft offer again the messages that wait for a receive: now, or within a few ms. */
void receive_queue_resume(struct receive_queue *queue);
bool receive_queue_resume_soon(struct receive_queue *queue);

/* Closes and frees a path. The receives that it has claimed return to their queue. */
void path_close(struct path *path);

/* The order of `outbound_paths`. */
int path_compare(const void *a, const void *b);

/* Rejects a request. The dialler logs `reason`. */
void request_refuse(weft_request *request, const char *reason);
void qp_refuse_held_request(struct qp *qp, const char *reason);

/* Enters the error state, if need be, and flushes all work. */
void qp_fail(struct qp *qp);

/* Enters the reset state, and drops all work and completions. */
void qp_reset(struct qp *qp);

/* ---- receive.c ---- */

int receive_queue_init(struct receive_queue *queue, struct pd *pd, uint32_t max_wr,
                       uint32_t max_sge);
void receive_queue_destroy(struct receive_queue *queue);

int receive_queue_post(struct receive_queue *queue, struct ibv_recv_wr *wr,
                       struct ibv_recv_wr **bad_wr);
int receive_post(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr);
void receive_on_event(struct path *path, const weft_event *event);

/*
 * The statuses with which the place function ends a connection, as the sender's operation gets
 * them. An established connection never has either for another reason.
 */
enum { STATUS_NO_RECEIVE = WEFT_E_TIMEOUT, STATUS_BAD_RECEIVE = WEFT_E_INVALID };

/* ---- srq.c ---- */

int srq_post(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr);

/* ---- path.c ---- */

/* Finds or dials the path to `hello->to`. Null if it cannot be made. */
struct path *path_to(struct qp *qp, const struct hello *hello);

/* Posts the operation of the send queue entry `op->id`, or keeps it until the path is connected. */
void path_post(struct path *path, const weft_op *op);

void path_on_request(struct qp *qp, weft_request *request, const struct hello *hello);
void path_on_connected(struct path *path, const weft_event *event);

/* Closes an RC path that has unfinished sends, and fails them once the retries would be over. */
void path_lose(struct path *path);

/* Accepts or rejects the held request, if that can be decided now. */
void path_settle(struct qp *qp);

/* Call it without the lock, before work is flushed: briefly lets sends in flight complete. */
void path_await_sends(struct qp *qp);

/* Closing a path queues its last acknowledgement, which must leave before rdma_cm disconnects. */
static inline void path_send_closes(const struct qp *qp)
{
    weft_poll(qp->adapter->engine.queue, NULL, 0);
}

/* ---- send.c ---- */

int send_post(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr);

/* Posts all of a list, or nothing. */
int send_post_whole(struct qp *qp, struct ibv_send_wr *list);

/* ---- batch.c ---- */

/* Makes the queue pair an extended one, with the operations in `send_ops`. */
int batch_create(struct qp *qp, uint64_t send_ops);
void batch_destroy(struct batch *batch);

/* ---- qpn.c ---- */

/* A number is its listener's TCP port, followed by this many bits of index. */
enum { QPN_INDEX_BITS = 8, QPN_LIMIT = 1 << 24 };

int qpn_assign(struct qp *qp);
void qpn_release(struct qp *qp);

/* Null if the listener of `block` has no such queue pair. */
struct qp *qpn_find(const struct qpn_block *block, uint32_t qpn);

/* The signalled UC and UD sends in flight whose completions go to `cq`. */
size_t qpn_count_unreliable_sends(const struct cq *cq);

/* Resets every queue pair of the context. */
void qpn_reset_all(struct adapter *adapter, const struct ibv_context *context);

/* ---- qp.c ---- */

struct ibv_qp *qp_create_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr);

#endif
