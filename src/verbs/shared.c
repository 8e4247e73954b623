/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A pool's shared receive queue. A receive that the adapter has cannot be taken back for a message
 * that comes over a link, so where links are allowed the adapter gets only every other one.
 */
#include <errno.h>

#include "base/error.h"
#include "core/pool.h"
#include "verbs/qp.h"

/* Long enough for a stopped queue pair's last completions to be polled. */
#define BURIAL_DELAY (100 * MILLISECOND)

struct grave {
    struct grave *next;
    struct ibv_qp *qp;
};

struct shared_queue {
    struct pool_tap tap;
    struct adapter *adapter;
    struct pool *pool;
    struct domain *domain; /* of the first connection; receives need no rights of a peer's */
    struct ibv_srq *srq;
    uint32_t id, depth;
    struct grave *graves;
    struct timer burial;
    uint32_t spare_count;
    uint16_t spare[MAX_SHARED_DEPTH]; /* free slots: shared receives end in any order */
    struct work slots[MAX_SHARED_DEPTH];
};

struct ibv_srq *shared_srq(const struct shared_queue *shared)
{
    return shared->srq;
}

uint32_t shared_depth(const struct shared_queue *shared)
{
    return shared->depth;
}

static bool post_oldest(struct shared_queue *shared)
{
    uint32_t slot = shared->spare[shared->spare_count - 1];
    struct work *work = &shared->slots[slot];
    struct op *receive = op_of(shared->pool->receives.head);
    struct ibv_sge sges[MAX_SGES];
    struct ibv_recv_wr *refused = NULL;
    struct ibv_recv_wr request = {
        .wr_id = work_id(shared->id, slot, WORK_SHARED),
        .sg_list = sges,
        .num_sge = stage(shared->adapter, shared->domain, receive, true, &work->staging, sges),
    };
    if (request.num_sge < 0 || ibv_post_srq_recv(shared->srq, &request, &refused)) {
        stage_release(shared->domain, &work->staging);
        log_line(&shared->adapter->context->settings, LOG_WARN,
                 "the RDMA adapter did not take a receive of a pool: %s", weft_last_error());
        return false;
    }
    work->op = pool_take_oldest(shared->pool);
    shared->spare_count--;
    return true;
}

/* Whether the pool has more receives than the adapter does. */
static bool pool_has_more(const struct shared_queue *shared)
{
    const struct fifo_node *receive = shared->pool->receives.head;
    if (shared->adapter->context->transport_count > 1)
        for (uint32_t held = shared->depth - shared->spare_count; receive && held; held--)
            receive = receive->next;
    return receive != NULL;
}

static void refill(struct pool_tap *tap)
{
    struct shared_queue *shared = CONTAINER_OF(tap, struct shared_queue, tap);
    while (shared->spare_count && pool_has_more(shared) && post_oldest(shared))
        continue;
}

static struct op *empty_slot(struct shared_queue *shared, uint32_t slot)
{
    struct work *work = &shared->slots[slot];
    struct op *receive = work->op;
    stage_release(shared->domain, &work->staging);
    work->op = NULL;
    shared->spare[shared->spare_count++] = (uint16_t)slot;
    return receive;
}

void shared_complete(struct adapter *adapter, const struct ibv_wc *completion)
{
    struct shared_queue *shared =
        map_get(&adapter->shared_queues, (uint32_t)(completion->wr_id >> 32));
    struct qp *qp = map_get(&adapter->qps_by_number, completion->qp_num);
    uint32_t slot = work_number(completion->wr_id);
    if (!shared)
        return;
    if (qp && completion->status != IBV_WC_WR_FLUSH_ERR) {
        int status = receive_outcome(&shared->slots[slot], completion);
        receive_deliver(qp, empty_slot(shared, slot), status, completion);
    } else {
        pool_put_back(shared->pool, empty_slot(shared, slot));
    }
    refill(&shared->tap);
}

/* ---- Life cycle ---- */

static void clear_graves(struct grave *grave)
{
    for (struct grave *next = NULL; grave; grave = next) {
        next = grave->next;
        ibv_destroy_qp(grave->qp);
        free(grave);
    }
}

static void poll_then_clear_graves(struct timer *timer)
{
    struct shared_queue *shared = CONTAINER_OF(timer, struct shared_queue, burial);
    struct grave *graves = shared->graves;
    shared->graves = NULL; /* polling can add fresh ones, which must wait their own time */
    LIST_FOR_EACH (node, &shared->adapter->cqs)
        cq_drain(CONTAINER_OF(node, struct cq, member));
    clear_graves(graves);
}

void shared_bury(struct shared_queue *shared, struct ibv_qp *qp)
{
    struct grave *grave = malloc(sizeof *grave);
    if (!grave) {
        ibv_destroy_qp(qp);
        return;
    }
    *grave = (struct grave){ shared->graves, qp };
    shared->graves = grave;
    if (!timer_running(&shared->burial))
        loop_start_timer(&shared->adapter->context->loop, &shared->burial, BURIAL_DELAY,
                         poll_then_clear_graves);
}

static void close_queue(struct pool_tap *tap)
{
    struct shared_queue *shared = CONTAINER_OF(tap, struct shared_queue, tap);
    timer_stop(&shared->burial);
    clear_graves(shared->graves);
    ibv_destroy_srq(shared->srq);
    for (uint32_t slot = 0; slot < shared->depth; slot++)
        if (shared->slots[slot].op)
            pool_put_back(shared->pool, empty_slot(shared, slot));
    map_remove(&shared->adapter->shared_queues, shared->id);
    free(shared);
}

static int create(struct qp *qp, struct shared_queue *shared)
{
    struct adapter *adapter = qp->adapter;
    shared->tap = (struct pool_tap){ .refill = refill, .close = close_queue };
    shared->adapter = adapter;
    shared->pool = qp->conn->pool;
    shared->domain = qp->domain;
    shared->id = adapter_new_id(adapter);
    shared->depth = (uint32_t)min_size(MAX_SHARED_DEPTH, (size_t)adapter->limits.max_srq_wr);
    for (; shared->spare_count < shared->depth; shared->spare_count++)
        shared->spare[shared->spare_count] = (uint16_t)shared->spare_count;
    struct ibv_srq_init_attr shape = { .attr = { .max_wr = shared->depth,
                                                 .max_sge = adapter->max_sges } };
    shared->srq = ibv_create_srq(qp->domain->pd, &shape);
    if (!shared->srq)
        return device_error(errno, "make a shared receive queue");
    int status = map_put(&adapter->shared_queues, shared->id, shared);
    if (status < 0)
        ibv_destroy_srq(shared->srq);
    return status;
}

int shared_get(struct qp *qp, struct shared_queue **shared)
{
    struct pool *pool = qp->conn->pool;
    if (!pool->tap) {
        struct shared_queue *made = calloc(1, sizeof *made);
        int status = made ? create(qp, made) : fail_with(WEFT_E_NO_MEMORY);
        if (!made || status < 0) {
            free(made);
            return status;
        }
        pool->tap = &made->tap;
        refill(pool->tap);
    }
    *shared = CONTAINER_OF(pool->tap, struct shared_queue, tap);
    return 0;
}
