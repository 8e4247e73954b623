/* SPDX-License-Identifier: BSD-3-Clause */
/* Completion queues. Successes and errors share one ring, so they are read in order. */
#include "provider.h"

#include <stdlib.h>

static struct cq *cq_of(struct fid_cq *api)
{
    return OWNER_OF(api, struct cq, api);
}

static void publish_count(struct cq *cq)
{
    atomic_store_explicit(&cq->ready, cq->completions.count, memory_order_relaxed);
}

void cq_push(struct cq *cq, const struct completion *completion)
{
    struct completion *slot = ring_push(&cq->completions);

    if (slot)
        *slot = *completion;
    else
        cq->overrun = true;
    publish_count(cq);
    waitable_wake(&cq->waitable);
}

static ssize_t take_completions(struct cq *cq, char *buffer, size_t room)
{
    size_t taken = 0;

    if (!cq->completions.count)
        return -FI_EAGAIN;
    if (cq->overrun)
        return -FI_EOVERRUN;
    for (; cq->completions.count; taken++, buffer += cq->entry_size) {
        const struct completion *oldest = ring_at(&cq->completions, 0);
        if (oldest->error && !taken)
            return -FI_EAVAIL;
        if (oldest->error || taken == room)
            break;
        /* Each format is a prefix of the tagged one, whose constant size makes the copy inline. */
        if (cq->entry_size == sizeof oldest->entry)
            memcpy(buffer, &oldest->entry, sizeof oldest->entry);
        else
            memcpy(buffer, &oldest->entry, cq->entry_size);
        ring_pop(&cq->completions);
    }
    publish_count(cq);
    return (ssize_t)taken;
}

static FLATTEN ssize_t cq_read(struct fid_cq *api, void *buffer, size_t count)
{
    struct cq *cq = cq_of(api);
    struct fabric *fabric = cq->waitable.fabric;

    if (!count || atomic_load_explicit(&cq->ready, memory_order_relaxed) < count)
        fabric_progress(fabric);
    if (!atomic_load_explicit(&cq->ready, memory_order_relaxed))
        return -FI_EAGAIN;
    fabric_lock(fabric);
    ssize_t result = take_completions(cq, buffer, count);
    fabric_unlock(fabric);
    return result;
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
    if (cq->completions.count && ((struct completion *)ring_at(&cq->completions, 0))->error) {
        fill_error_entry(cq, ring_pop(&cq->completions), entry);
        publish_count(cq);
        result = 1;
    }
    fabric_unlock(cq->waitable.fabric);
    return result;
}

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
    ring_free(&cq->completions);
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
                       .completions = RING_OF(struct completion),
                       .entry_size = entry_sizes[attr->format] };
    /* With some room from the start, a ring that cannot grow is never empty, so reads see that. */
    if (!ring_reserve(&cq->completions, 1)) {
        free(cq);
        return -FI_ENOMEM;
    }
    domain->users++;
    *result = &cq->api;
    return 0;
}
