/* SPDX-License-Identifier: BSD-3-Clause */
/* Completion queues. Each is a source of the loop, and another is made when claims fill it. */
#include <errno.h>

#include "base/error.h"
#include "verbs/qp.h"

enum { WANTED_ENTRIES = 8192, BATCH = 32 };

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
        loop_heat(&cq->adapter->context->loop, &cq->source);
}

void cq_on_channel(struct watch *watch, uint32_t events)
{
    struct adapter *adapter = CONTAINER_OF(watch, struct adapter, completion_watch);
    struct ibv_cq *notified = NULL;
    void *cq = NULL;
    (void)events;
    if (ibv_get_cq_event(adapter->completions, &notified, &cq) < 0)
        return;
    ibv_ack_cq_events(notified, 1);
    loop_heat(&adapter->context->loop, &((struct cq *)cq)->source);
}

static int create(struct adapter *adapter, struct cq **created)
{
    int entries = (int)min_size(WANTED_ENTRIES, (size_t)adapter->limits.max_cqe);
    struct cq *cq = malloc(sizeof *cq);
    if (!cq)
        return fail_with(WEFT_E_NO_MEMORY);
    /* Half stays unclaimed, for the last completions of queue pairs that are gone. */
    *cq = (struct cq){ .source = { .in_memory = true, .serve = serve, .arm = arm, .move = move },
                       .adapter = adapter,
                       .cq = ibv_create_cq(adapter->device, entries, cq, adapter->completions, 0),
                       .room = (uint32_t)entries / 2 };
    if (!cq->cq) {
        free(cq);
        return device_error(errno, "make a completion queue");
    }
    list_append(&adapter->cqs, &cq->member);
    loop_add_source(&adapter->context->loop, &cq->source);
    *created = cq;
    return 0;
}

int cq_claim(struct adapter *adapter, uint32_t entries, struct cq **cq)
{
    struct cq *found = NULL;
    LIST_FOR_EACH (node, &adapter->cqs)
        if (!found && CONTAINER_OF(node, struct cq, member)->room >= entries)
            found = CONTAINER_OF(node, struct cq, member);
    int status = found ? 0 : create(adapter, &found);
    if (!found)
        return status;
    if (found->room < entries)
        return FAIL(WEFT_E_LIMIT, "the RDMA device's completion queues are too small");
    found->room -= entries;
    *cq = found;
    return 0;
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
