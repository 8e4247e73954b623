/* SPDX-License-Identifier: BSD-3-Clause */
/* Protection domains and memory regions. */
#include "adapter.h"

#include "mapping.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    NEEDS_LOCAL_WRITE = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC,
    KNOWN_ACCESS = NEEDS_LOCAL_WRITE | IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ |
                   IBV_ACCESS_MW_BIND | IBV_ACCESS_ZERO_BASED | IBV_ACCESS_HUGETLB |
                   IBV_ACCESS_OPTIONAL_RANGE,
    FIRST_BUCKETS = 64,
};

struct ibv_pd *pd_create(struct adapter *adapter, struct ibv_context *context)
{
    struct pd *pd = malloc(sizeof *pd);

    if (!pd || engine_lock(&adapter->engine)) {
        free(pd);
        return NULL;
    }
    *pd = (struct pd){ .ibv = { context, ++adapter->last_handle }, .adapter = adapter };
    context_of(context)->objects++;
    engine_unlock(&adapter->engine, 0);
    return &pd->ibv;
}

static int check_unused(const struct pd *pd)
{
    if (pd->users)
        return REFUSE(EBUSY, "cannot free a PD that %u MRs, QPs, SRQs or AHs still use", pd->users);
    return 0;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
    int error = LOCKED(&pd_of(pd)->adapter->engine, check_unused(pd_of(pd)));

    if (error)
        return error;
    context_of(pd->context)->objects--;
    free(pd);
    return 0;
}

/* ---- The table of regions. Keys are random, so their low bits are the hash. ---- */

static void link_region(struct mr **buckets, size_t count, struct mr *mr)
{
    struct mr **bucket = &buckets[mr->ibv.lkey & (count - 1)];

    mr->next = *bucket;
    *bucket = mr;
}

static int make_room(struct adapter *adapter)
{
    if (adapter->region_count < adapter->region_buckets)
        return 0;
    size_t count = adapter->region_buckets ? 2 * adapter->region_buckets : FIRST_BUCKETS;
    struct mr **buckets = calloc(count, sizeof *buckets);
    if (!buckets)
        return ENOMEM;
    for (size_t i = 0; i < adapter->region_buckets; i++)
        for (struct mr *mr; (mr = adapter->regions[i]); link_region(buckets, count, mr))
            adapter->regions[i] = mr->next;
    free(adapter->regions);
    adapter->regions = buckets;
    adapter->region_buckets = count;
    return 0;
}

static int add_region(struct pd *pd, struct mr *mr)
{
    struct adapter *adapter = pd->adapter;
    int error = make_room(adapter);

    if (error)
        return error;
    mr->ibv.handle = ++adapter->last_handle;
    link_region(adapter->regions, adapter->region_buckets, mr);
    adapter->region_count++;
    pd->users++;
    return 0;
}

static int remove_region(struct pd *pd, struct mr *mr)
{
    struct adapter *adapter = pd->adapter;
    struct mr **link = &adapter->regions[mr->ibv.lkey & (adapter->region_buckets - 1)];

    while (*link && *link != mr)
        link = &(*link)->next;
    if (!*link)
        return REFUSE(EINVAL, "cannot deregister an MR whose lkey was overwritten");
    *link = mr->next;
    adapter->region_count--;
    pd->users--;
    weft_region_close(mr->region);
    return 0;
}

void memory_revoke_all(struct adapter *adapter, const struct ibv_context *context)
{
    for (size_t i = 0; i < adapter->region_buckets; i++)
        for (const struct mr *mr = adapter->regions[i]; mr; mr = mr->next)
            if (mr->ibv.context == context)
                weft_region_close(mr->region);
}

/* ---- Registering ---- */

static int check_registration(const void *addr, size_t length, unsigned access)
{
    bool writes = access & IBV_ACCESS_LOCAL_WRITE;

    if (access & IBV_ACCESS_ON_DEMAND)
        return UNSUPPORTED("on-demand paging");
    if (access & ~(unsigned)KNOWN_ACCESS)
        return REFUSE(EINVAL, "cannot register memory: the access flags 0x%x are unknown",
                      access & ~(unsigned)KNOWN_ACCESS);
    if (access & NEEDS_LOCAL_WRITE && !writes)
        return REFUSE(EINVAL, "cannot register memory: remote writes and atomics need "
                              "IBV_ACCESS_LOCAL_WRITE too");
    if (length && !mapping_allows(addr, length, writes))
        return REFUSE(EFAULT, "cannot register %zu bytes at %p: not all are mapped for %s", length,
                      addr, writes ? "writing" : "reading");
    return 0;
}

/* Weft has no empty region, so an empty MR gets its key from a byte that no peer can access. */
static int register_with_weft(struct pd *pd, struct mr *mr)
{
    static char nothing;
    const weft_region_options options = { .size = sizeof options,
                                          .domain = pd->ibv.handle,
                                          .address_offset = mr->iova - (uintptr_t)mr->ibv.addr };
    weft_context *context = pd->adapter->engine.context;
    weft_region_info info = { .size = sizeof info };
    int status = mr->ibv.length
                     ? weft_region_register(context, mr->ibv.addr, mr->ibv.length,
                                            rights_of(mr->access), &options, &mr->region)
                     : weft_region_register(context, &nothing, 1, 0, &options, &mr->region);

    if (status < 0)
        return engine_refusal(status, "register memory");
    weft_region_query(mr->region, &info);
    mr->ibv.lkey = mr->ibv.rkey = info.remote.key;
    int error = LOCKED(&pd->adapter->engine, add_region(pd, mr));
    if (error)
        weft_region_close(mr->region);
    return error;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                unsigned int access)
{
    struct mr *mr = malloc(sizeof *mr);
    int cancel_state;

    if (!mr)
        return NULL;
    *mr = (struct mr){ .ibv = { pd->context, pd, addr, length },
                       .iova = access & IBV_ACCESS_ZERO_BASED ? 0 : iova,
                       .access = access };
    /* These slow steps run without the lock, so they must turn cancellation off themselves. */
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    int error = check_registration(addr, length, access);
    if (!error)
        error = register_with_weft(pd_of(pd), mr);
    pthread_setcancelstate(cancel_state, NULL);
    if (!error)
        return &mr->ibv;
    free(mr);
    errno = error;
    return NULL;
}

struct ibv_mr *(ibv_reg_mr_iova)(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                 int access)
{
    return ibv_reg_mr_iova2(pd, addr, length, iova, (unsigned)access);
}

struct ibv_mr *(ibv_reg_mr)(struct ibv_pd *pd, void *addr, size_t length, int access)
{
    return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, (unsigned)access);
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
    struct pd *pd = pd_of(mr->pd);
    int error = LOCKED(&pd->adapter->engine, remove_region(pd, (struct mr *)mr));

    if (!error)
        free(mr);
    return error;
}

void memory_explain(const struct pd *pd, const struct ibv_sge *sge, uint32_t qp_num)
{
    const struct mr *mr = memory_find(pd->adapter, sge->lkey);

    if (!mr) {
        log_warn("QP 0x%x: no MR has the lkey 0x%x", qp_num, sge->lkey);
    } else if (mr->ibv.pd != &pd->ibv) {
        log_warn("QP 0x%x: the MR with lkey 0x%x is in another PD", qp_num, sge->lkey);
    } else if (memory_holds(mr, sge)) {
        log_warn("QP 0x%x: the MR with lkey 0x%x lacks IBV_ACCESS_LOCAL_WRITE", qp_num, sge->lkey);
    } else {
        bool is_below = sge->addr < mr->iova;

        log_warn("QP 0x%x: the buffer of %u bytes at 0x%" PRIx64 " %s %" PRIu64
                 " bytes %s the MR with lkey 0x%x, of %zu bytes at 0x%" PRIx64,
                 qp_num, sge->length, sge->addr, is_below ? "starts" : "ends",
                 is_below ? mr->iova - sge->addr
                          : sge->addr + sge->length - mr->iova - mr->ibv.length,
                 is_below ? "before" : "past", sge->lkey, mr->ibv.length, mr->iova);
    }
}
