/* SPDX-License-Identifier: BSD-3-Clause */
/* Completion queues. */
#include "qp.h"

#include <stdlib.h>

static int check_size(int64_t entries)
{
    if (entries < 1 || entries > MAX_CQE)
        return REFUSE(EINVAL, "a CQ holds 1 to %d entries, not %lld", MAX_CQE, (long long)entries);
    return 0;
}

static int check_cq_attr(const struct ibv_context *context, const struct ibv_cq_init_attr_ex *attr)
{
    if (attr->comp_vector >= COMP_VECTORS)
        return REFUSE(EINVAL, "cannot create a CQ: comp_vector must be below %d", COMP_VECTORS);
    if (attr->channel && attr->channel->context != context)
        return REFUSE(EINVAL, "cannot create a CQ: its channel belongs to another context");
    if (attr->wc_flags & ~(uint64_t)IBV_WC_STANDARD_FLAGS)
        return UNSUPPORTED("wc_flags beyond IBV_WC_STANDARD_FLAGS, such as timestamps");
    if (attr->comp_mask & ~(uint32_t)IBV_CQ_INIT_ATTR_MASK_FLAGS)
        return UNSUPPORTED("parent domains");
    return check_size((int)attr->cqe);
}

static int attach_cq(struct cq *cq)
{
    cq->ibv.handle = ++cq->adapter->last_handle;
    if (cq->ibv.channel)
        cq->ibv.channel->refcnt++;
    context_of(cq->ibv.context)->objects++;
    return 0;
}

struct cq *cq_create(struct adapter *adapter, struct ibv_context *context,
                     const struct ibv_cq_init_attr_ex *attr)
{
    struct cq *cq = check_cq_attr(context, attr) ? NULL : calloc(1, sizeof *cq);

    if (!cq)
        return NULL;
    cq->ibv = (struct ibv_cq){ context,
                               attr->channel,
                               attr->cq_context,
                               .cqe = (int)attr->cqe,
                               PTHREAD_MUTEX_INITIALIZER,
                               PTHREAD_COND_INITIALIZER };
    cq->adapter = adapter;
    cq->entries = RING_OF(struct cqe);
    cq->ignores_overrun = attr->comp_mask && attr->flags & IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN;
    if (!LOCKED(&adapter->engine, attach_cq(cq)))
        return cq;
    free(cq);
    return NULL;
}

static int detach_cq(struct cq *cq)
{
    if (cq->users)
        return REFUSE(EBUSY, "cannot destroy a CQ that a QP still uses");
    if (cq->ibv.channel) {
        channel_forget(cq);
        cq->ibv.channel->refcnt--;
    }
    async_forget(cq->ibv.context, &cq->async_events_taken);
    return 0;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
    struct cq *self = cq_of(cq);
    int error = LOCKED(&self->adapter->engine, detach_cq(self));

    if (error)
        return error;
    await_acknowledgements(&cq->mutex, &cq->cond, &cq->comp_events_completed, self->events_taken,
                           "ibv_ack_cq_events");
    await_acknowledgements(&cq->mutex, &cq->cond, &cq->async_events_completed,
                           self->async_events_taken, "ibv_ack_async_event");
    context_of(cq->context)->objects--;
    ring_free(&self->entries);
    free(self);
    return 0;
}

int cq_resize(struct cq *cq, int entries, size_t pending)
{
    size_t held = cq->entries.count + pending;

    if (check_size(entries))
        return errno;
    if ((size_t)entries < held)
        return REFUSE(EINVAL, "cannot resize a CQ to %d entries while it holds %zu", entries, held);
    cq->ibv.cqe = entries;
    return 0;
}

/* ---- Completions ---- */

static void break_cq(struct cq *cq)
{
    if (!cq->is_broken)
        async_raise(cq->ibv.context,
                    (struct ibv_async_event){ { .cq = &cq->ibv }, IBV_EVENT_CQ_ERR },
                    &cq->async_events_taken);
    cq->is_broken = true;
}

static void note_overrun(struct cq *cq)
{
    if (!cq->has_overrun)
        log_warn("a CQ of %d entries is overrun, which is fatal on an adapter; poll it sooner, or "
                 "make it larger",
                 cq->ibv.cqe);
    cq->has_overrun = true;
    if (the_port.is_strict)
        break_cq(cq);
}

struct cqe *cq_add(struct cq *cq, bool is_solicited)
{
    if (cq->entries.count >= (size_t)cq->ibv.cqe && !cq->ignores_overrun)
        note_overrun(cq);
    struct cqe *entry = cq->is_broken ? NULL : ring_push(&cq->entries);
    if (!entry)
        break_cq(cq);
    if (cq->armed && (cq->armed == ARMED_FOR_ANY || is_solicited || !entry))
        channel_notify(cq);
    return entry ? entry : &cq->lost;
}

static bool is_of_qp(const void *cqe, const void *qp)
{
    return ((const struct cqe *)cqe)->qp == qp;
}

void cq_forget(struct cq *cq, const struct qp *qp)
{
    ring_remove_if(&cq->entries, is_of_qp, qp);
}

int cq_poll(struct ibv_cq *cq, int max, struct ibv_wc *wc)
{
    struct cq *self = cq_of(cq);
    struct engine *engine = &self->adapter->engine;
    int count = 0;

    if (engine_lock(engine))
        return -errno;
    /* A completion that is ready goes out at once, but a backlog must not hold up Weft's work. */
    self->skipped_work = self->entries.count && !self->skipped_work;
    if (!self->skipped_work)
        weft_poll(engine->queue, NULL, 0);
    for (const struct cqe *cqe; count < max && (cqe = ring_pop(&self->entries));) {
        wc[count++] = cqe->wc;
        if (cqe->is_send)
            cqe->qp->sends.freed = cqe->frees_up_to;
    }
    self->skipped_work &= self->entries.count > 0;
    if (self->is_broken && !count)
        count = -EOVERFLOW;
    engine_unlock(engine, 0);
    return count;
}

static int arm_cq(struct cq *cq, bool solicited_only)
{
    if (cq->armed != ARMED_FOR_ANY)
        cq->armed = solicited_only ? ARMED_FOR_SOLICITED : ARMED_FOR_ANY;
    weft_queue_arm(cq->adapter->engine.queue);
    return 0;
}

int cq_arm(struct ibv_cq *cq, int solicited_only)
{
    return LOCKED(&cq_of(cq)->adapter->engine, arm_cq(cq_of(cq), solicited_only));
}
