/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Serving a receive pool from a shared receive queue (SRQ). A receive that is posted to the SRQ
 * cannot be taken back for a message that arrives over a link. So if links are allowed too, the SRQ
 * gets only half of the pool's receives.
 */
#include <errno.h>

#include "base/error.h"
#include "core/pool.h"
#include "verbs/qp.h"

/* For a device that never reports IBV_EVENT_QP_LAST_WQE_REACHED, such as older Soft-RoCE. */
#define LAST_RECEIVE_TIMEOUT (2 * SECOND)

struct slot {
    struct list node; /* in `posted` or `spare`; receives complete in any order */
    struct op *receive;
};

/*
 * A pool's SRQ. shared_join() creates it for the pool's first connection over verbs, and each such
 * connection counts in `users` until shared_leave(). It is destroyed when the pool closes or, if
 * links are allowed, when its last user has left. The receives that are still posted then go back
 * to the pool. The context's lock guards it.
 */
struct shared_queue {
    struct pool_srq base;
    struct adapter *adapter;
    struct pool *pool;
    struct domain *domain; /* of the first connection; receives need no remote rights */
    struct ibv_srq *srq;
    struct staging *pool_memory; /* a POOL_FIXED's buffers, if they could be registered */
    struct memory_waiter waiter;
    uint32_t id, depth, posted_count;
    size_t users;
    struct timer close_timer;
    struct list reservations;  /* struct cq_reservation */
    struct list stopped;       /* struct stopped_qp */
    struct list posted, spare; /* struct slot */
    struct slot slots[];
};

/* Entries for all of the SRQ's receives, reserved once in each CQ that its queue pairs use. */
struct cq_reservation {
    struct list member;
    struct cq *cq;
};

/*
 * A stopped queue pair that may still be filling a receive of the SRQ. Destroying it would lose
 * that receive, so destruction waits for IBV_EVENT_QP_LAST_WQE_REACHED or a timeout.
 */
struct stopped_qp {
    struct list member;
    struct shared_queue *shared;
    struct ibv_qp *qp;
    struct cq *cq;
    struct timer timer;
};

struct ibv_srq *shared_srq(const struct shared_queue *shared)
{
    return shared->srq;
}

/* ---- Receives ---- */

static int describe_srq_receive(struct shared_queue *shared, struct op *receive,
                                struct ibv_sge *sges)
{
    if (!shared->pool_memory)
        return receive_stage(shared->domain, receive, shared->posted_count ? NULL : &shared->waiter,
                             sges);
    size_t length = min_size(receive->buffers->length, shared->adapter->max_message);
    receive_set_staging(receive, NULL);
    *sges = (struct ibv_sge){ (uintptr_t)receive->buffers->data, (uint32_t)length,
                              shared->pool_memory->mr->lkey };
    return 1;
}

static int srq_post_oldest(struct shared_queue *shared)
{
    struct slot *slot = CONTAINER_OF(shared->spare.next, struct slot, node);
    struct op *receive = op_of(shared->pool->receives.head);
    struct ibv_sge sges[MAX_SGES];
    struct ibv_recv_wr *bad_wr = NULL;
    struct ibv_recv_wr wr = {
        .wr_id = work_id(shared->id, (uint32_t)(slot - shared->slots), WORK_SHARED),
        .sg_list = sges,
        .num_sge = describe_srq_receive(shared, receive, sges),
    };
    if (wr.num_sge < 0)
        return wr.num_sge;
    int error = ibv_post_srq_recv(shared->srq, &wr, &bad_wr);
    if (error) {
        stage_release(shared->adapter, receive_staging(receive));
        return device_error(error, "post a receive");
    }
    slot->receive = pool_take_oldest(shared->pool);
    list_append(&shared->posted, list_pop(&shared->spare));
    shared->posted_count++;
    return 0;
}

static int srq_fill(struct shared_queue *shared)
{
    bool shares_with_links = adapter_has_links(shared->adapter);
    int status = 0;
    while (status == 0 && shared->posted_count < shared->depth &&
           pool_count_receives(shared->pool) > (shares_with_links ? shared->posted_count : 0))
        status = srq_post_oldest(shared);
    return status == WEFT_E_AGAIN ? 0 : status;
}

static void srq_refill(struct pool_srq *base)
{
    struct shared_queue *shared = CONTAINER_OF(base, struct shared_queue, base);
    if (srq_fill(shared) == 0)
        return;
    log_line(&shared->adapter->context->settings.log, LOG_WARN,
             "the RDMA adapter did not take a receive of a pool: %s", weft_last_error());
    if (!shared->posted_count) /* no completion will come to trigger another refill */
        stage_retry_later(shared->adapter, &shared->waiter);
}

static void srq_retry(struct memory_waiter *waiter)
{
    srq_refill(&CONTAINER_OF(waiter, struct shared_queue, waiter)->base);
}

static struct op *release_srq_slot(struct shared_queue *shared, struct slot *slot)
{
    stage_release(shared->adapter, receive_staging(slot->receive));
    list_remove(&slot->node);
    list_append(&shared->spare, &slot->node);
    shared->posted_count--;
    return slot->receive;
}

void shared_complete(struct adapter *adapter, const struct ibv_wc *completion)
{
    struct shared_queue *shared =
        map_get(&adapter->shared_queues, (uint32_t)(completion->wr_id >> 32));
    struct qp *qp = map_get(&adapter->qps_by_number, completion->qp_num);
    if (!shared)
        return;
    struct slot *slot = &shared->slots[work_number(completion->wr_id)];
    if (qp && completion->status != IBV_WC_WR_FLUSH_ERR) {
        int status = receive_outcome(slot->receive, completion);
        receive_deliver(qp, release_srq_slot(shared, slot), status, completion);
    } else {
        pool_put_back(shared->pool, release_srq_slot(shared, slot));
    }
    srq_refill(&shared->base);
}

/* ---- Stopped queue pairs ---- */

static void destroy_stopped_qp(struct stopped_qp *stopped)
{
    ibv_destroy_qp(stopped->qp);
    cq_release(stopped->cq, stopped->shared->adapter->send_depth);
    timer_stop(&stopped->timer);
    list_remove(&stopped->member);
    free(stopped);
}

/* Drivers discard the completions of a destroyed queue pair, so the CQ is drained first. */
static void drain_and_destroy(struct timer *timer)
{
    struct stopped_qp *stopped = CONTAINER_OF(timer, struct stopped_qp, timer);
    cq_drain(stopped->cq);
    destroy_stopped_qp(stopped);
}

void shared_on_last_receive(struct ibv_qp *qp)
{
    struct stopped_qp *stopped = qp->qp_context;
    if (stopped)
        drain_and_destroy(&stopped->timer);
}

bool shared_destroy_later(struct qp *qp)
{
    struct stopped_qp *stopped = malloc(sizeof *stopped);
    if (!stopped)
        return false;
    *stopped = (struct stopped_qp){ .shared = qp->shared, .qp = qp->qp, .cq = qp->cq };
    qp->qp->qp_context = stopped;
    list_append(&qp->shared->stopped, &stopped->member);
    loop_start_timer(&qp->adapter->context->loop, &stopped->timer,
                     qp->last_wqe_reached ? 0 : LAST_RECEIVE_TIMEOUT, drain_and_destroy);
    return true;
}

/* ---- Life cycle ---- */

static void srq_close(struct pool_srq *base)
{
    struct shared_queue *shared = CONTAINER_OF(base, struct shared_queue, base);
    shared->pool->srq = NULL;
    timer_stop(&shared->close_timer);
    list_remove(&shared->waiter.node);
    LIST_FOR_EACH (node, &shared->stopped)
        destroy_stopped_qp(CONTAINER_OF(node, struct stopped_qp, member));
    if (shared->srq)
        ibv_destroy_srq(shared->srq);
    while (shared->posted_count) /* newest first, since each goes to the front of the pool */
        pool_put_back(shared->pool, release_srq_slot(shared, CONTAINER_OF(shared->posted.prev,
                                                                          struct slot, node)));
    LIST_FOR_EACH (node, &shared->reservations) {
        struct cq_reservation *reservation = CONTAINER_OF(node, struct cq_reservation, member);
        cq_release(reservation->cq, shared->depth);
        free(reservation);
    }
    stage_release(shared->adapter, shared->pool_memory);
    map_remove(&shared->adapter->shared_queues, shared->id);
    free(shared);
}

static void srq_close_if_unused(struct timer *timer)
{
    struct shared_queue *shared = CONTAINER_OF(timer, struct shared_queue, close_timer);
    if (!shared->users)
        srq_close(&shared->base);
}

/* Destroying the SRQ is the only way to get its receives back for use by links. */
void shared_leave(struct shared_queue *shared)
{
    if (--shared->users == 0 && adapter_has_links(shared->adapter))
        loop_start_timer(&shared->adapter->context->loop, &shared->close_timer, 0,
                         srq_close_if_unused);
}

/*
 * Registers all of the pool's buffers at once. If that fails, receives use bounce buffers, as many
 * as the budget allows.
 */
static void pin_pool_memory(struct shared_queue *shared)
{
    const struct fixed_buffers *fixed = &shared->pool->fixed;
    struct budget *budget = &shared->adapter->budgets[FOR_RECEIVES];
    size_t length = fixed->stride * fixed->count;
    struct ibv_mr *mr = budget_allows(budget, length) ? memory_pin(shared->domain, fixed->memory,
                                                                   length, IBV_ACCESS_LOCAL_WRITE)
                                                      : NULL;
    shared->pool_memory = mr ? staging_new(mr, NULL, budget) : NULL;
}

static int srq_start(struct shared_queue *shared)
{
    struct ibv_srq_init_attr init_attr = { .attr = { .max_wr = shared->depth,
                                                     .max_sge = shared->adapter->max_sges } };
    int status = map_put(&shared->adapter->shared_queues, shared->id, shared);
    if (status < 0)
        return status;
    errno = 0;
    shared->srq = ibv_create_srq(shared->domain->pd, &init_attr);
    if (!shared->srq)
        return device_error(errno, "make a shared receive queue");
    if (shared->pool->kind == POOL_FIXED)
        pin_pool_memory(shared);
    return srq_fill(shared);
}

static uint32_t choose_srq_depth(const struct adapter *adapter, const struct pool *pool)
{
    size_t posted = pool->kind == POOL_FIXED ? pool->fixed.count : pool_count_receives(pool);
    uint32_t depth = provider_receive_depth(adapter, posted, adapter->limits.max_srq_wr);
    return pool->kind == POOL_FIXED ? (uint32_t)min_size(depth, posted) : depth;
}

static int srq_create(struct adapter *adapter, struct pool *pool, struct domain *domain)
{
    if (adapter->limits.max_srq <= 0 || adapter->limits.max_srq_wr <= 0)
        return FAIL(WEFT_E_UNSUPPORTED,
                    "the RDMA device %s has no shared receive queues, which a pool needs; allow "
                    "tcp too",
                    ibv_get_device_name(adapter->device->device));
    uint32_t depth = choose_srq_depth(adapter, pool);
    struct shared_queue *shared = malloc(sizeof *shared + depth * sizeof *shared->slots);
    if (!shared)
        return fail_with(WEFT_E_NO_MEMORY);
    *shared = (struct shared_queue){ .base = { .refill = srq_refill, .close = srq_close },
                                     .adapter = adapter,
                                     .pool = pool,
                                     .domain = domain,
                                     .waiter.retry = srq_retry,
                                     .id = adapter_new_id(adapter),
                                     .depth = depth };
    list_init(&shared->waiter.node);
    list_init(&shared->reservations);
    list_init(&shared->stopped);
    list_init(&shared->posted);
    list_init(&shared->spare);
    for (uint32_t i = 0; i < depth; i++)
        list_append(&shared->spare, &shared->slots[i].node);
    pool->srq = &shared->base;
    int status = srq_start(shared);
    if (status < 0)
        srq_close(&shared->base);
    return status;
}

static int srq_reserve_cq(struct shared_queue *shared, struct cq **cq)
{
    uint32_t sends = shared->adapter->send_depth;
    LIST_FOR_EACH (node, &shared->reservations) {
        struct cq *known = CONTAINER_OF(node, struct cq_reservation, member)->cq;
        if (cq_try_reserve(known, sends)) {
            *cq = known;
            return 0;
        }
    }
    struct cq_reservation *reservation = malloc(sizeof *reservation);
    int status = reservation ? cq_reserve(shared->adapter, shared->depth + sends, cq)
                             : fail_with(WEFT_E_NO_MEMORY);
    if (!reservation || status < 0) {
        free(reservation);
        return status;
    }
    reservation->cq = *cq;
    list_append(&shared->reservations, &reservation->member);
    return 0;
}

int shared_join(struct qp *qp)
{
    struct pool *pool = qp->conn->pool;
    int status = pool->srq ? 0 : srq_create(qp->adapter, pool, qp->domain);
    if (status < 0)
        return status;
    qp->shared = CONTAINER_OF(pool->srq, struct shared_queue, base);
    qp->shared->users++;
    return srq_reserve_cq(qp->shared, &qp->cq);
}
