/* SPDX-License-Identifier: BSD-3-Clause */
/* Protection domains, and the registration of memory. */
#include "verbs/memory.h"

#include <errno.h>
#include <stdlib.h>

#include "base/error.h"

/* Access flags that rdma-core names from version 45 on. Older ones pass them to the kernel too. */
enum { ACCESS_FLUSH_GLOBAL = 1 << 8, ACCESS_FLUSH_PERSISTENT = 1 << 9 };

/* ---- Domains ---- */

int domain_get(struct adapter *adapter, uint32_t number, struct domain **domain)
{
    LIST_FOR_EACH (node, &adapter->domains) {
        *domain = CONTAINER_OF(node, struct domain, member);
        if ((*domain)->number == number)
            return 0;
    }
    struct domain *made = malloc(sizeof *made);
    if (!made)
        return fail_with(WEFT_E_NO_MEMORY);
    *made = (struct domain){ .adapter = adapter,
                             .number = number,
                             .pd = ibv_alloc_pd(adapter->device) };
    if (!made->pd) {
        free(made);
        return device_error(errno, "make a protection domain");
    }
    for (size_t i = 0; i < BOUNCE_CLASSES; i++)
        list_init(&made->spare_bounces[i]);
    list_append(&adapter->domains, &made->member);
    *domain = made;
    return 0;
}

void domain_destroy_all(struct adapter *adapter)
{
    bounce_free_idle(adapter);
    LIST_FOR_EACH (node, &adapter->domains) {
        struct domain *domain = CONTAINER_OF(node, struct domain, member);
        ibv_dealloc_pd(domain->pd);
        map_free(&domain->regions.cells);
        free(domain);
    }
}

/* ---- Registrations ---- */

/* Files on persistent memory cannot be pinned, but an adapter may page them in on demand. */
static struct ibv_mr *pin(struct domain *domain, void *data, size_t length, unsigned access)
{
    struct ibv_mr *mr = ibv_reg_mr_iova2(domain->pd, data, length, (uintptr_t)data, access);
    int error = errno;
    if (!mr && (error == EOPNOTSUPP || error == EFAULT))
        mr = ibv_reg_mr_iova2(domain->pd, data, length, (uintptr_t)data,
                              access | IBV_ACCESS_ON_DEMAND);
    errno = error;
    return mr;
}

struct ibv_mr *memory_pin(struct domain *domain, void *data, size_t length, unsigned access)
{
    struct ibv_mr *mr = pin(domain, data, length, access);
    if (!mr && device_lacks_locked_memory(errno) && memory_reclaim(domain->adapter))
        mr = pin(domain, data, length, access);
    return mr;
}

struct staging *staging_new(struct ibv_mr *mr, void *copy, struct budget *budget)
{
    struct staging *staging = malloc(sizeof *staging);
    if (!staging) {
        ibv_dereg_mr(mr);
        free(copy);
        return NULL;
    }
    *staging = (struct staging){
        .mr = mr, .copy = copy, .size = mr->length, .budget = budget, .holders = 1
    };
    budget->used += staging->size;
    return staging;
}

void staging_drop(struct staging *staging)
{
    if (--staging->holders)
        return;
    staging->budget->used -= staging->size;
    if (staging->block) {
        bounce_put_back(staging);
        return;
    }
    ibv_dereg_mr(staging->mr);
    free(staging->copy);
    free(staging);
}

/* ---- Local keys ---- */

struct staging *memory_local_key(struct enrolment *enrolment)
{
    struct adapter *adapter = enrolment->domain->adapter;
    struct budget *budget = &adapter->budgets[FOR_LOCAL_KEYS];
    if (enrolment->local_key || enrolment->lacks_local_key ||
        !budget_allows(budget, enrolment->span.length))
        return enrolment->local_key;
    struct ibv_mr *mr = pin(enrolment->domain, enrolment->mr->addr, enrolment->span.length,
                            enrolment->writable ? IBV_ACCESS_LOCAL_WRITE : 0);
    enrolment->local_key = mr ? staging_new(mr, NULL, budget) : NULL;
    enrolment->lacks_local_key = !enrolment->local_key;
    if (enrolment->local_key)
        list_append(&adapter->local_keys, &enrolment->member);
    return enrolment->local_key;
}

static void drop_local_key(struct enrolment *enrolment)
{
    if (enrolment->local_key)
        staging_drop(enrolment->local_key);
    enrolment->local_key = NULL;
    list_remove(&enrolment->member);
}

bool memory_reclaim(struct adapter *adapter)
{
    size_t before = adapter->bounce_bytes + adapter->budgets[FOR_LOCAL_KEYS].used;
    bounce_free_idle(adapter);
    LIST_FOR_EACH (node, &adapter->local_keys) {
        struct enrolment *enrolment = CONTAINER_OF(node, struct enrolment, member);
        if (enrolment->local_key->holders == 1)
            drop_local_key(enrolment);
    }
    return adapter->bounce_bytes + adapter->budgets[FOR_LOCAL_KEYS].used < before;
}

/* ---- Regions ---- */

static unsigned remote_access(const struct adapter *adapter, uint32_t rights)
{
    bool has_atomics = adapter->limits.atomic_cap != IBV_ATOMIC_NONE;
    return (rights & WEFT_ALLOW_READ ? IBV_ACCESS_REMOTE_READ : 0) |
           (rights & WEFT_ALLOW_WRITE ? IBV_ACCESS_REMOTE_WRITE : 0) |
           (rights & WEFT_ALLOW_ATOMIC && has_atomics ? IBV_ACCESS_REMOTE_ATOMIC : 0);
}

/*
 * librpma 1.3 uses the FLUSH operation where its device has it. The kernel grants a persistent one
 * only on persistent memory, so the flags are given up one by one.
 */
static struct ibv_mr *pin_with_flush(struct domain *domain, const struct region *region,
                                     unsigned access)
{
    unsigned flush = 0;
    if (domain->adapter->serves_flush && remote_access(domain->adapter, region->extent.rights))
        flush = ACCESS_FLUSH_GLOBAL;
    if (flush && region->extent.rights & WEFT_ALLOW_DURABLE)
        flush |= ACCESS_FLUSH_PERSISTENT;
    for (;; flush &= flush >> 1) {
        struct ibv_mr *mr = memory_pin(domain, region->data, region->extent.length, access | flush);
        if (mr || !flush || (errno != EINVAL && errno != EOPNOTSUPP))
            return mr;
    }
}

static int pin_region(struct region *region, struct enrolment *enrolment)
{
    struct domain *domain = enrolment->domain;
    unsigned access = remote_access(domain->adapter, region->extent.rights);
    bool peers_write = access & ~(unsigned)IBV_ACCESS_REMOTE_READ;
    /* An adapter's writes do not dirty a file's pages, so no sync would save them. */
    bool is_file = region->in_page_cache;
    if (region->storage == STORAGE_FILE || (is_file && peers_write))
        return FAIL(WEFT_E_UNSUPPORTED, "an RDMA adapter cannot write to an ordinary file, so that "
                                        "region is reached over links only; allow tcp or shm too");
    struct ibv_mr *mr =
        is_file ? NULL : pin_with_flush(domain, region, access | IBV_ACCESS_LOCAL_WRITE);
    enrolment->writable = mr != NULL;
    if (is_file || (!mr && errno == EFAULT && !peers_write))
        mr = memory_pin(domain, region->data, region->extent.length, access);
    if (!mr)
        return device_error(errno, "register a region");
    /* Memory that peers cannot reach may have the key 0, and then the core chooses one. */
    int status =
        mr->rkey && map_get(&domain->adapter->context->regions.by_key, mr->rkey)
            ? FAIL(WEFT_E_LIMIT, "verbs gave a region a key that is in use; register it again")
            : span_index_add(&domain->regions, &enrolment->span);
    if (status < 0) {
        ibv_dereg_mr(mr);
        return status;
    }
    enrolment->mr = mr;
    region->extent.key = mr->rkey;
    return 0;
}

int memory_enrol(struct transport *transport, struct region *region)
{
    struct domain *domain = NULL;
    if (region->is_share)
        return FAIL(WEFT_E_UNSUPPORTED, "an RDMA adapter chooses its own keys, so a shared region "
                                        "is reached over links only; allow tcp or shm too");
    int status = domain_get(adapter_of(transport), region->extent.domain, &domain);
    if (status < 0 || !domain)
        return status;
    struct enrolment *enrolment = malloc(sizeof *enrolment);
    if (!enrolment)
        return fail_with(WEFT_E_NO_MEMORY);
    *enrolment = (struct enrolment){ .span = { (uintptr_t)region->data, region->extent.length },
                                     .domain = domain };
    list_init(&enrolment->member);
    status = pin_region(region, enrolment);
    if (status < 0)
        free(enrolment);
    else
        region->adapter = enrolment;
    return status;
}

void memory_revoke(struct transport *transport, struct region *region)
{
    struct enrolment *enrolment = region->adapter;
    (void)transport;
    if (!enrolment)
        return;
    ibv_dereg_mr(enrolment->mr);
    drop_local_key(enrolment);
    span_index_remove(&enrolment->domain->regions, &enrolment->span);
    free(enrolment);
}
