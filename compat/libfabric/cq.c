/* SPDX-License-Identifier: BSD-3-Clause */
/* Completion queues. Successes and errors are read in the order in which they came. */
#include "provider.h"

#include <stdlib.h>

static struct cq *cq_of(struct fid_cq *api)
{
    return OWNER_OF(api, struct cq, api);
}

/* Field by field: a wide load would wait until the narrow stores that filled `from` are done. */
static void copy_tagged_entry(struct fi_cq_tagged_entry *to, const struct fi_cq_tagged_entry *from)
{
    to->op_context = from->op_context;
    to->flags = from->flags;
    to->len = from->len;
    to->buf = from->buf;
    to->data = from->data;
    to->tag = from->tag;
}

static size_t slots_taken(const struct cq *cq)
{
    /* Acquire: the reader has copied a slot out before the slot is reused. */
    return atomic_load_explicit(&cq->taken, memory_order_acquire);
}

static size_t slots_written(const struct cq *cq)
{
    /* Acquire: a reader that sees the count also sees the slots and the received bytes. */
    return atomic_load_explicit(&cq->written, memory_order_acquire);
}

static size_t slots_ready(const struct cq *cq)
{
    return slots_written(cq) - slots_taken(cq);
}

static bool has_backlog(const struct cq *cq)
{
    return atomic_load_explicit(&cq->has_backlog, memory_order_relaxed);
}

bool cq_is_empty(const struct cq *cq)
{
    return !slots_ready(cq) && !has_backlog(cq);
}

/* ---- Writing ---- */

/* Writes with remote data need no receive, so only this backlog holds their initiators back. */
enum { BACKLOG_LIMIT = 16384 };

static NOINLINE void push_to_backlog(struct cq *cq, struct completion completion)
{
    struct completion *slot = ring_push(&cq->backlog);

    if (slot)
        *slot = completion;
    else
        cq->overrun = true;
    atomic_store_explicit(&cq->has_backlog, true, memory_order_relaxed);
}

/* False if the slots are full. */
static bool push_to_slots(struct cq *cq, const struct completion *completion)
{
    size_t written = slots_written(cq);
    struct completion *slot = &cq->slots[written % CQ_SLOTS];

    if (UNLIKELY(written - slots_taken(cq) == CQ_SLOTS))
        return false;
    copy_tagged_entry(&slot->entry, &completion->entry);
    slot->overflow = completion->overflow;
    slot->error = completion->error;
    atomic_store_explicit(&cq->written, written + 1, memory_order_release);
    return true;
}

void cq_push(struct cq *cq, const struct completion *completion)
{
    if (UNLIKELY(has_backlog(cq) || !push_to_slots(cq, completion)))
        push_to_backlog(cq, *completion);
    waitable_wake(&cq->waitable);
}

bool cq_holds_back(struct cq *cq, struct cq_waiter *waiter)
{
    if (cq->backlog.count < BACKLOG_LIMIT)
        return false;
    if (!waiter->is_waiting)
        SLIST_INSERT_HEAD(&cq->waiters, waiter, member);
    waiter->is_waiting = true;
    return true;
}

void cq_resume_waiters(struct cq *cq)
{
    struct cq_waiter *next = SLIST_FIRST(&cq->waiters);

    SLIST_INIT(&cq->waiters); /* a pool that must still wait joins the list again */
    for (struct cq_waiter *waiter; (waiter = next);) {
        next = SLIST_NEXT(waiter, member);
        waiter->is_waiting = false;
        weft_pool_post(waiter->pool, NULL, 0);
    }
}

/* ---- Reading. The caller holds the lock, or is the only reader. ---- */

/* Fills empty slots from the backlog. False if only a lost completion is left. */
static bool refill_slots(struct cq *cq)
{
    if (!has_backlog(cq) || slots_ready(cq))
        return true;
    fabric_lock(cq->waitable.fabric);
    while (cq->backlog.count && push_to_slots(cq, ring_at(&cq->backlog, 0)))
        ring_pop(&cq->backlog);
    cq->has_backlog = cq->backlog.count || cq->overrun;
    if (cq->backlog.count <= BACKLOG_LIMIT / 2)
        cq_resume_waiters(cq);
    fabric_unlock(cq->waitable.fabric);
    return slots_ready(cq) != 0;
}

static ALWAYS_INLINE ssize_t take_slots(struct cq *cq, char *buffer, size_t room, size_t entry_size)
{
    size_t first = slots_taken(cq), written = slots_written(cq), next = first;

    if (first == written)
        return -FI_EAGAIN;
    if (UNLIKELY(cq->slots[first % CQ_SLOTS].error))
        return -FI_EAVAIL;
    for (; room && next != written && !cq->slots[next % CQ_SLOTS].error; next++, room--) {
        const struct fi_cq_tagged_entry *entry = &cq->slots[next % CQ_SLOTS].entry;
        if (entry_size == sizeof *entry)
            copy_tagged_entry((void *)buffer, entry);
        else /* each format is a prefix of the tagged one */
            memcpy(buffer, entry, entry_size);
        buffer += entry_size;
    }
    atomic_store_explicit(&cq->taken, next, memory_order_release);
    return (ssize_t)(next - first);
}

static NOINLINE ssize_t take_completions(struct cq *cq, void *buffer, size_t room)
{
    return refill_slots(cq) ? take_slots(cq, buffer, room, cq->entry_size) : -FI_EOVERRUN;
}

static NOINLINE ssize_t lock_and_take(struct cq *cq, void *buffer, size_t room)
{
    fabric_lock(cq->waitable.fabric);
    ssize_t result = take_completions(cq, buffer, room);
    fabric_unlock(cq->waitable.fabric);
    return result;
}

static ALWAYS_INLINE ssize_t read_without_polling(struct cq *cq, void *buffer, size_t count)
{
    if (!cq->domain->is_serial)
        return cq_is_empty(cq) ? -FI_EAGAIN : lock_and_take(cq, buffer, count);
    if (UNLIKELY(has_backlog(cq) || cq->entry_size != sizeof(struct fi_cq_tagged_entry)))
        return take_completions(cq, buffer, count);
    return take_slots(cq, buffer, count, sizeof(struct fi_cq_tagged_entry));
}

static NOINLINE ssize_t poll_and_read(struct cq *cq, void *buffer, size_t count)
{
    fabric_progress(cq->waitable.fabric);
    if (cq_is_empty(cq))
        return -FI_EAGAIN;
    atomic_store_explicit(&cq->skips_poll, count != 0, memory_order_relaxed);
    return read_without_polling(cq, buffer, count);
}

/*
 * Programs read until -FI_EAGAIN before they act. So after a poll that gave completions, the next
 * read does not poll: that would delay the reply, on tcp by a system call.
 *
 * If other threads read too, the checks before the lock are only hints.
 */
static ssize_t cq_read(struct fid_cq *api, void *buffer, size_t count)
{
    struct cq *cq = cq_of(api);

    if (atomic_load_explicit(&cq->skips_poll, memory_order_relaxed))
        atomic_store_explicit(&cq->skips_poll, false, memory_order_relaxed);
    else if (!count || (slots_ready(cq) < count && !has_backlog(cq)))
        return poll_and_read(cq, buffer, count);
    return read_without_polling(cq, buffer, count);
}

static ssize_t cq_sread(struct fid_cq *api, void *buffer, size_t count, const void *threshold,
                        int timeout)
{
    struct cq *cq = cq_of(api);
    int64_t deadline = deadline_after(timeout);
    ssize_t result;

    (void)threshold; /* a hint only */
    fabric_lock(cq->waitable.fabric);
    fabric_progress(cq->waitable.fabric);
    while ((result = take_completions(cq, buffer, count)) == -FI_EAGAIN) {
        if (cq->interrupted) {
            cq->interrupted = false;
            break;
        }
        if ((result = waitable_sleep(&cq->waitable, deadline)) < 0)
            break;
    }
    fabric_unlock(cq->waitable.fabric);
    return result;
}

/* FI_SOURCE is not offered. */
static ssize_t without_sources(ssize_t count, fi_addr_t *sources)
{
    for (ssize_t i = 0; sources && i < count; i++)
        sources[i] = FI_ADDR_NOTAVAIL;
    return count;
}

static ssize_t cq_readfrom(struct fid_cq *api, void *buffer, size_t count, fi_addr_t *sources)
{
    return without_sources(cq_read(api, buffer, count), sources);
}

static ssize_t cq_sreadfrom(struct fid_cq *api, void *buffer, size_t count, fi_addr_t *sources,
                            const void *threshold, int timeout)
{
    return without_sources(cq_sread(api, buffer, count, threshold, timeout), sources);
}

/* The caller's struct is as long as its API version says, so later fields are not written. */
static void fill_error_entry(const struct cq *cq, const struct completion *completion,
                             struct fi_cq_err_entry *entry)
{
    memcpy(entry, &completion->entry, sizeof completion->entry);
    entry->olen = completion->overflow;
    entry->err = entry->prov_errno = -completion->error;
    if (cq->waitable.fabric->api.api_version < FI_VERSION(1, 5)) {
        entry->err_data = NULL;
        return;
    }
    if (!entry->err_data_size)
        entry->err_data = NULL;
    entry->err_data_size = 0;
}

static ssize_t cq_readerr(struct fid_cq *api, struct fi_cq_err_entry *entry, uint64_t flags)
{
    struct cq *cq = cq_of(api);
    ssize_t result = -FI_EAGAIN;

    (void)flags;
    fabric_lock(cq->waitable.fabric);
    const struct completion *oldest = &cq->slots[slots_taken(cq) % CQ_SLOTS];
    if (refill_slots(cq) && slots_ready(cq) && oldest->error) {
        fill_error_entry(cq, oldest, entry);
        cq->taken++;
        result = 1;
    }
    fabric_unlock(cq->waitable.fabric);
    return result;
}

/* ---- Opening, closing and control ---- */

static int cq_signal(struct fid_cq *api)
{
    struct cq *cq = cq_of(api);

    fabric_lock(cq->waitable.fabric);
    cq->interrupted = true;
    waitable_wake(&cq->waitable);
    fabric_unlock(cq->waitable.fabric);
    return 0;
}

static const char *cq_strerror(struct fid_cq *api, int error, const void *data, char *buffer,
                               size_t room)
{
    (void)api, (void)data;
    return describe_error(error, buffer, room);
}

static int cq_control(struct fid *fid, int command, void *argument)
{
    return waitable_control(&OWNER_OF(fid, struct cq, api)->waitable, command, argument);
}

static int cq_close(struct fid *fid)
{
    struct cq *cq = OWNER_OF(fid, struct cq, api);

    if (cq->users)
        return fail(-FI_EBUSY, "the completion queue is bound; close its endpoints first");
    waitable_close(&cq->waitable);
    ring_free(&cq->backlog);
    cq->domain->users--;
    free(cq);
    return 0;
}

static struct fi_ops cq_fid_ops = FID_OPS(cq_close, UNSUPPORTED, cq_control);

static struct fi_ops_cq cq_ops = {
    .size = sizeof cq_ops,
    .read = cq_read,
    .readfrom = cq_readfrom,
    .readerr = cq_readerr,
    .sread = cq_sread,
    .sreadfrom = cq_sreadfrom,
    .signal = cq_signal,
    .strerror = cq_strerror,
};

int cq_open(struct fid_domain *api, struct fi_cq_attr *attr, struct fid_cq **result, void *context)
{
    static const size_t entry_sizes[] = {
        [FI_CQ_FORMAT_UNSPEC] = sizeof(struct fi_cq_entry),
        [FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
        [FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
        [FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry),
        [FI_CQ_FORMAT_TAGGED] = sizeof(struct fi_cq_tagged_entry),
    };
    struct domain *domain = OWNER_OF(api, struct domain, api);
    struct waitable waitable;

    if (attr->format > FI_CQ_FORMAT_TAGGED || attr->flags & ~FI_AFFINITY)
        return fail(-FI_EINVAL, "unknown format or flags for a completion queue");
    int error = waitable_init(&waitable, domain->fabric, attr->wait_obj);
    if (error)
        return error;
    struct cq *cq = malloc(sizeof *cq);
    if (!cq)
        return -FI_ENOMEM;
    *cq = (struct cq){ .api = { { FI_CLASS_CQ, context, &cq_fid_ops }, &cq_ops },
                       .domain = domain,
                       .waitable = waitable,
                       .backlog = RING_OF(struct completion),
                       .entry_size = entry_sizes[attr->format] };
    domain->users++;
    *result = &cq->api;
    return 0;
}
