/* SPDX-License-Identifier: BSD-3-Clause */
/* Completion queues. Each is a source of the loop, and another is made when claims fill it. */
#include <errno.h>
#include <sys/epoll.h>

#include "base/error.h"
#include "verbs/qp.h"

enum {
    BATCH = 32,
    MAX_ENTRIES = 1 << 16,
    LOCKED_PER_ENTRY = KIB, /* of the limit; on a ConnectX an entry locks 1/16 of that */
};

static void dispatch(struct adapter *adapter, const struct ibv_wc *completion)
{
    unsigned kind = completion->wr_id % WORK_KINDS;
    if (kind == WORK_SHARED) {
        shared_complete(adapter, completion);
        return;
    }
    struct qp *qp = map_get(&adapter->qps, (uint32_t)(completion->wr_id >> 32));
    if (qp && kind == WORK_SEND)
        send_complete(qp, completion);
    else if (qp)
        receive_complete(qp, completion);
}

static bool serve(struct source *source)
{
    struct cq *cq = CONTAINER_OF(source, struct cq, source);
    struct ibv_wc completions[BATCH];
    int count = ibv_poll_cq(cq->cq, BATCH, completions);
    if (count < BATCH) { /* nothing is left of the queue pairs that are gone */
        cq->room += cq->released;
        cq->released = 0;
    }
    for (int i = 0; i < count; i++)
        dispatch(cq->adapter, &completions[i]);
    return count > 0;
}

static bool arm(struct source *source)
{
    ibv_req_notify_cq(CONTAINER_OF(source, struct cq, source)->cq, 0);
    return false;
}

/* The channel is read one event at a time, so the loop's set must go on hearing of it. */
static void move(struct source *source, struct wait_set *first, struct wait_set *only)
{
    (void)only;
    loop_share_watch(&CONTAINER_OF(source, struct cq, source)->adapter->completion_watch, first);
}

void cq_drain(struct cq *cq)
{
    /* Bounded, since other connections may keep it busy. */
    for (int batch = 0; batch <= cq->cq->cqe / BATCH && serve(&cq->source); batch++)
        loop_schedule(&cq->adapter->context->loop, &cq->source);
}

void cq_on_channel(struct watch *watch, uint32_t events)
{
    struct adapter *adapter = CONTAINER_OF(watch, struct adapter, completion_watch);
    struct ibv_cq *notified = NULL;
    void *cq = NULL;
    if (ibv_get_cq_event(adapter->completions, &notified, &cq) < 0) {
        if (events & (EPOLLERR | EPOLLHUP))
            adapter_fail(adapter);
        return;
    }
    ibv_ack_cq_events(notified, 1);
    loop_schedule(&adapter->context->loop, &((struct cq *)cq)->source);
}

/*
 * Each is twice as large as the one before, so that a few connections lock little and many share
 * few queues. Drivers add an entry and round up to a power of two, so it is one less than that.
 */
static uint32_t choose_size(const struct adapter *adapter, uint32_t needed)
{
    size_t size = 1, last = 0;
    if (!list_empty(&adapter->cqs))
        last = (size_t)CONTAINER_OF(adapter->cqs.prev, struct cq, member)->cq->cqe;
    size_t most = min_size(MAX_ENTRIES, adapter->lock_limit / LOCKED_PER_ENTRY);
    while (size <= needed || (size <= last + 1 && 2 * size <= most))
        size *= 2;
    return (uint32_t)min_size(size - 1, (size_t)adapter->limits.max_cqe);
}

static int create(struct adapter *adapter, uint32_t needed, struct cq **created)
{
    uint32_t entries = choose_size(adapter, needed);
    struct cq *cq = malloc(sizeof *cq);
    if (!cq)
        return fail_with(WEFT_E_NO_MEMORY);
    errno = 0;
    *cq = (struct cq){ .source = { .in_memory = true, .serve = serve, .arm = arm, .move = move },
                       .adapter = adapter,
                       .cq = ibv_create_cq(adapter->device, (int)entries, cq, adapter->completions,
                                           0),
                       .room = entries };
    if (!cq->cq) {
        free(cq);
        return device_error(errno, "make a completion queue");
    }
    list_append(&adapter->cqs, &cq->member);
    loop_add_source(&adapter->context->loop, &cq->source);
    *created = cq;
    return 0;
}

bool cq_try_claim(struct cq *cq, uint32_t entries)
{
    if (cq->room < entries)
        return false;
    cq->room -= entries;
    return true;
}

int cq_claim(struct adapter *adapter, uint32_t entries, struct cq **cq)
{
    struct cq *found = NULL;
    LIST_FOR_EACH (node, &adapter->cqs)
        if (!found && CONTAINER_OF(node, struct cq, member)->room >= entries)
            found = CONTAINER_OF(node, struct cq, member);
    int status = found ? 0 : create(adapter, entries, &found);
    if (status == WEFT_E_LIMIT && memory_reclaim(adapter))
        status = create(adapter, entries, &found);
    if (!found)
        return status;
    if (!cq_try_claim(found, entries))
        return FAIL(WEFT_E_LIMIT, "the RDMA device's completion queues are too small");
    *cq = found;
    return 0;
}

void cq_release(struct cq *cq, uint32_t entries)
{
    cq->released += entries;
    loop_schedule(&cq->adapter->context->loop, &cq->source);
}

void cq_destroy_all(struct adapter *adapter)
{
    LIST_FOR_EACH (node, &adapter->cqs) {
        struct cq *cq = CONTAINER_OF(node, struct cq, member);
        loop_remove_source(&adapter->context->loop, &cq->source);
        ibv_destroy_cq(cq->cq);
        free(cq);
    }
}
