/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Creating completion queues and reserving their entries. Each queue is a source of the event loop.
 * A new queue is created when no existing one has enough unreserved entries.
 */
#include <errno.h>

#include "base/error.h"
#include "verbs/qp.h"

enum {
    MAX_ENTRIES = 1 << 16,
    /* Each KiB of RLIMIT_MEMLOCK allows one entry. On a ConnectX an entry locks 64 bytes. */
    LOCKED_PER_ENTRY = KIB,
};

static bool cq_arm(struct source *source)
{
    ibv_req_notify_cq(CONTAINER_OF(source, struct cq, source)->cq, 0);
    return false;
}

/*
 * cq_on_channel() reads only one event per call, so the completion channel must stay in the loop's
 * own epoll set. The watch is therefore shared with `first`, and never moved.
 */
static void cq_move_watch(struct source *source, struct wait_set *first, struct wait_set *only)
{
    (void)only;
    loop_share_watch(&CONTAINER_OF(source, struct cq, source)->adapter->completion_watch, first);
}

void cq_drain(struct cq *cq)
{
    /* Bounded by the queue's size, since other connections may keep adding completions. */
    for (int batch = 0; batch <= cq->cq->cqe / CQ_POLL_BATCH && cq->source.serve(&cq->source);
         batch++)
        loop_schedule(&cq->adapter->context->loop, &cq->source);
}

/*
 * Each queue is twice as large as the previous one, so that a few connections lock little memory
 * and many connections need few queues. The size is a power of two minus one, because drivers add
 * an entry and then round up to a power of two.
 */
static uint32_t choose_cq_size(const struct adapter *adapter, uint32_t needed)
{
    size_t size = 1, last = 0;
    if (!list_empty(&adapter->cqs))
        last = (size_t)CONTAINER_OF(adapter->cqs.prev, struct cq, member)->cq->cqe;
    size_t most = min_size(MAX_ENTRIES, adapter->lock_limit / LOCKED_PER_ENTRY);
    while (size <= needed || (size <= last + 1 && 2 * size <= most))
        size *= 2;
    return (uint32_t)min_size(size - 1, (size_t)adapter->limits.max_cqe);
}

static int cq_create(struct adapter *adapter, uint32_t needed, struct cq **created)
{
    uint32_t entries = choose_cq_size(adapter, needed);
    struct cq *cq = malloc(sizeof *cq);
    if (!cq)
        return fail_with(WEFT_E_NO_MEMORY);
    errno = 0;
    *cq = (struct cq){ .source = { .in_memory = true,
                                   .serve = adapter->poll_cq,
                                   .arm = cq_arm,
                                   .move = cq_move_watch },
                       .adapter = adapter,
                       .cq = ibv_create_cq(adapter->device, (int)entries, cq, adapter->completions,
                                           0),
                       .unreserved = entries };
    if (!cq->cq) {
        free(cq);
        return device_error(errno, "make a completion queue");
    }
    list_append(&adapter->cqs, &cq->member);
    loop_add_source(&adapter->context->loop, &cq->source);
    *created = cq;
    return 0;
}

bool cq_try_reserve(struct cq *cq, uint32_t entries)
{
    if (cq->unreserved < entries)
        return false;
    cq->unreserved -= entries;
    return true;
}

int cq_reserve(struct adapter *adapter, uint32_t entries, struct cq **cq)
{
    struct cq *found = NULL;
    LIST_FOR_EACH (node, &adapter->cqs)
        if (!found && CONTAINER_OF(node, struct cq, member)->unreserved >= entries)
            found = CONTAINER_OF(node, struct cq, member);
    int status = found ? 0 : cq_create(adapter, entries, &found);
    if (status == WEFT_E_LIMIT && memory_reclaim(adapter))
        status = cq_create(adapter, entries, &found);
    if (!found)
        return status;
    if (!cq_try_reserve(found, entries))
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
