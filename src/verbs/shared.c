/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A pool's shared receive queue. A receive that the adapter has cannot be taken back for a message
 * that comes over a link, so where links are allowed the adapter gets only every other one.
 */
#include <errno.h>

#include "base/error.h"
#include "core/pool.h"
#include "verbs/qp.h"

/* For a device that never reports IBV_EVENT_QP_LAST_WQE_REACHED, such as older Soft-RoCE. */
#define LAST_RECEIVE_TIMEOUT (2 * SECOND)

struct slot {
    struct list node; /* in `posted` or `spare`: shared receives end in any order */
    struct op *receive;
};

struct shared_queue {
    struct pool_srq base;
    struct adapter *adapter;
    struct pool *pool;
    struct domain *domain; /* of the first connection; receives need no rights of a peer's */
    struct ibv_srq *srq;
    struct staging *pool_memory; /* all buffers of a pool that lends, if they could be locked */
    struct memory_waiter waiter;
    uint32_t id, depth, held;
    size_t users;
    struct timer unused;
    struct list claims, stopped, posted, spare;
    struct slot slots[];
};

/* Each completion queue that the pool's queue pairs use has room for all its receives, once. */
struct claim {
    struct list member;
    struct cq *cq;
};

/* A queue pair that may still be filling a receive. Destroying it now would lose that receive. */
struct stopped_pair {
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

static int describe(struct shared_queue *shared, struct op *receive, struct ibv_sge *sges)
{
    if (!shared->pool_memory)
        return receive_stage(shared->domain, receive, shared->held ? NULL : &shared->waiter, sges);
    size_t length = min_size(receive->buffers->length, shared->adapter->max_message);
    receive_set_staging(receive, NULL);
    *sges = (struct ibv_sge){ (uintptr_t)receive->buffers->data, (uint32_t)length,
                              shared->pool_memory->mr->lkey };
    return 1;
}

static int post_oldest(struct shared_queue *shared)
{
    struct slot *slot = CONTAINER_OF(shared->spare.next, struct slot, node);
    struct op *receive = op_of(shared->pool->receives.head);
    struct ibv_sge sges[MAX_SGES];
    struct ibv_recv_wr *refused = NULL;
    struct ibv_recv_wr request = {
        .wr_id = work_id(shared->id, (uint32_t)(slot - shared->slots), WORK_SHARED),
        .sg_list = sges,
        .num_sge = describe(shared, receive, sges),
    };
    if (request.num_sge < 0)
        return request.num_sge;
    int error = ibv_post_srq_recv(shared->srq, &request, &refused);
    if (error) {
        stage_release(shared->adapter, receive_staging(receive));
        return device_error(error, "post a receive");
    }
    slot->receive = pool_take_oldest(shared->pool);
    list_append(&shared->posted, list_pop(&shared->spare));
    shared->held++;
    return 0;
}

static int fill(struct shared_queue *shared)
{
    bool shares_with_links = adapter_has_links(shared->adapter);
    int status = 0;
    while (status == 0 && shared->held < shared->depth &&
           pool_count_receives(shared->pool) > (shares_with_links ? shared->held : 0))
        status = post_oldest(shared);
    return status == WEFT_E_AGAIN ? 0 : status;
}

static void refill(struct pool_srq *base)
{
    struct shared_queue *shared = CONTAINER_OF(base, struct shared_queue, base);
    if (fill(shared) == 0)
        return;
    log_line(&shared->adapter->context->settings.log, LOG_WARN,
             "the RDMA adapter did not take a receive of a pool: %s", weft_last_error());
    if (!shared->held) /* no message can come to bring this about again */
        stage_retry_later(shared->adapter, &shared->waiter);
}

static void retry(struct memory_waiter *waiter)
{
    refill(&CONTAINER_OF(waiter, struct shared_queue, waiter)->base);
}

static struct op *empty_slot(struct shared_queue *shared, struct slot *slot)
{
    stage_release(shared->adapter, receive_staging(slot->receive));
    list_remove(&slot->node);
    list_append(&shared->spare, &slot->node);
    shared->held--;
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
        receive_deliver(qp, empty_slot(shared, slot), status, completion);
    } else {
        pool_put_back(shared->pool, empty_slot(shared, slot));
    }
    refill(&shared->base);
}

/* ---- Stopped queue pairs ---- */

static void destroy_stopped(struct stopped_pair *stopped)
{
    ibv_destroy_qp(stopped->qp);
    cq_release(stopped->cq, stopped->shared->adapter->send_depth);
    timer_stop(&stopped->timer);
    list_remove(&stopped->member);
    free(stopped);
}

/* Drivers drop the completions of a queue pair that is destroyed, so they are taken first. */
static void drain_and_destroy(struct timer *timer)
{
    struct stopped_pair *stopped = CONTAINER_OF(timer, struct stopped_pair, timer);
    cq_drain(stopped->cq);
    destroy_stopped(stopped);
}

void shared_on_last_receive(struct ibv_qp *qp)
{
    struct stopped_pair *stopped = qp->qp_context;
    if (stopped)
        drain_and_destroy(&stopped->timer);
}

bool shared_destroy_later(struct qp *qp)
{
    struct stopped_pair *stopped = malloc(sizeof *stopped);
    if (!stopped)
        return false;
    *stopped = (struct stopped_pair){ .shared = qp->shared, .qp = qp->qp, .cq = qp->cq };
    qp->qp->qp_context = stopped;
    list_append(&qp->shared->stopped, &stopped->member);
    loop_start_timer(&qp->adapter->context->loop, &stopped->timer,
                     qp->holds_no_receive ? 0 : LAST_RECEIVE_TIMEOUT, drain_and_destroy);
    return true;
}

/* ---- Life cycle ---- */

static void close_queue(struct pool_srq *base)
{
    struct shared_queue *shared = CONTAINER_OF(base, struct shared_queue, base);
    shared->pool->srq = NULL;
    timer_stop(&shared->unused);
    list_remove(&shared->waiter.node);
    LIST_FOR_EACH (node, &shared->stopped)
        destroy_stopped(CONTAINER_OF(node, struct stopped_pair, member));
    if (shared->srq)
        ibv_destroy_srq(shared->srq);
    while (shared->held) /* newest first, since each goes to the front */
        pool_put_back(shared->pool,
                      empty_slot(shared, CONTAINER_OF(shared->posted.prev, struct slot, node)));
    LIST_FOR_EACH (node, &shared->claims) {
        struct claim *claim = CONTAINER_OF(node, struct claim, member);
        cq_release(claim->cq, shared->depth);
        free(claim);
    }
    stage_release(shared->adapter, shared->pool_memory);
    map_remove(&shared->adapter->shared_queues, shared->id);
    free(shared);
}

static void close_if_unused(struct timer *timer)
{
    struct shared_queue *shared = CONTAINER_OF(timer, struct shared_queue, unused);
    if (!shared->users)
        close_queue(&shared->base);
}

/* Closing the queue is the only way to give the links back the receives that the adapter has. */
void shared_leave(struct shared_queue *shared)
{
    if (--shared->users == 0 && adapter_has_links(shared->adapter))
        loop_start_timer(&shared->adapter->context->loop, &shared->unused, 0, close_if_unused);
}

/* If this fails, the buffers go through bounce buffers, as many at a time as the budget allows. */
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

static int start(struct shared_queue *shared)
{
    struct ibv_srq_init_attr shape = { .attr = { .max_wr = shared->depth,
                                                 .max_sge = shared->adapter->max_sges } };
    int status = map_put(&shared->adapter->shared_queues, shared->id, shared);
    if (status < 0)
        return status;
    errno = 0;
    shared->srq = ibv_create_srq(shared->domain->pd, &shape);
    if (!shared->srq)
        return device_error(errno, "make a shared receive queue");
    if (shared->pool->kind == POOL_FIXED)
        pin_pool_memory(shared);
    return fill(shared);
}

static uint32_t choose_depth(const struct adapter *adapter, const struct pool *pool)
{
    size_t posted = pool->kind == POOL_FIXED ? pool->fixed.count : pool_count_receives(pool);
    uint32_t depth = provider_receive_depth(adapter, posted, adapter->limits.max_srq_wr);
    return pool->kind == POOL_FIXED ? (uint32_t)min_size(depth, posted) : depth;
}

static int create(struct adapter *adapter, struct pool *pool, struct domain *domain)
{
    if (adapter->limits.max_srq <= 0 || adapter->limits.max_srq_wr <= 0)
        return FAIL(WEFT_E_UNSUPPORTED,
                    "the RDMA device %s has no shared receive queues, which a pool needs; allow "
                    "tcp too",
                    ibv_get_device_name(adapter->device->device));
    uint32_t depth = choose_depth(adapter, pool);
    struct shared_queue *shared = malloc(sizeof *shared + depth * sizeof *shared->slots);
    if (!shared)
        return fail_with(WEFT_E_NO_MEMORY);
    *shared = (struct shared_queue){ .base = { .refill = refill, .close = close_queue },
                                     .adapter = adapter,
                                     .pool = pool,
                                     .domain = domain,
                                     .waiter.retry = retry,
                                     .id = adapter_new_id(adapter),
                                     .depth = depth };
    list_init(&shared->waiter.node);
    list_init(&shared->claims);
    list_init(&shared->stopped);
    list_init(&shared->posted);
    list_init(&shared->spare);
    for (uint32_t i = 0; i < depth; i++)
        list_append(&shared->spare, &shared->slots[i].node);
    pool->srq = &shared->base;
    int status = start(shared);
    if (status < 0)
        close_queue(&shared->base);
    return status;
}

static int claim_cq(struct shared_queue *shared, struct cq **cq)
{
    uint32_t sends = shared->adapter->send_depth;
    LIST_FOR_EACH (node, &shared->claims) {
        struct cq *known = CONTAINER_OF(node, struct claim, member)->cq;
        if (cq_try_claim(known, sends)) {
            *cq = known;
            return 0;
        }
    }
    struct claim *claim = malloc(sizeof *claim);
    int status =
        claim ? cq_claim(shared->adapter, shared->depth + sends, cq) : fail_with(WEFT_E_NO_MEMORY);
    if (!claim || status < 0) {
        free(claim);
        return status;
    }
    claim->cq = *cq;
    list_append(&shared->claims, &claim->member);
    return 0;
}

int shared_join(struct qp *qp)
{
    struct pool *pool = qp->conn->pool;
    int status = pool_check_transport(pool, &verbs_transport);
    if (status == 0 && !pool->srq)
        status = create(qp->adapter, pool, qp->domain);
    if (status < 0)
        return status;
    qp->shared = CONTAINER_OF(pool->srq, struct shared_queue, base);
    qp->shared->users++;
    return claim_cq(qp->shared, &qp->cq);
}
