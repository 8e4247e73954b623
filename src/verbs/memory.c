/* SPDX-License-Identifier: BSD-3-Clause */
/* Protection domains, and registering memory: regions, their local keys, and staging buffers. */
#include "verbs/memory.h"

#include <errno.h>
#include <stdlib.h>

#include "base/error.h"

/* rdma-core defines these flags from version 45 on. Older versions still pass them through. */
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

/* Falls back to on-demand paging, since files on persistent memory (DAX) cannot be pinned. */
static struct ibv_mr *register_mr(struct domain *domain, void *data, size_t length, unsigned access)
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
    struct ibv_mr *mr = register_mr(domain, data, length, access);
    if (!mr && device_lacks_locked_memory(errno) && memory_reclaim(domain->adapter))
        mr = register_mr(domain, data, length, access);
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
    *staging =
        (struct staging){ .mr = mr, .copy = copy, .size = mr->length, .budget = budget, .refs = 1 };
    budget->used += staging->size;
    return staging;
}

/* ---- Local keys ---- */

struct staging *memory_local_key(struct registration *registration)
{
    struct adapter *adapter = registration->domain->adapter;
    struct budget *budget = &adapter->budgets[FOR_LOCAL_KEYS];
    if (registration->local_key || registration->lacks_local_key ||
        !budget_allows(budget, registration->span.length))
        return registration->local_key;
    struct ibv_mr *mr =
        register_mr(registration->domain, registration->mr->addr, registration->span.length,
                    registration->writable ? IBV_ACCESS_LOCAL_WRITE : 0);
    registration->local_key = mr ? staging_new(mr, NULL, budget) : NULL;
    registration->lacks_local_key = !registration->local_key;
    if (registration->local_key)
        list_append(&adapter->local_keys, &registration->member);
    return registration->local_key;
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
 * Also grants peers the FLUSH operation, which librpma 1.3 uses if its device has it. The kernel
 * allows the persistent kind only on persistent memory. So after a refusal the registration is
 * retried without ACCESS_FLUSH_PERSISTENT, and then without either flag.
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

static int pin_region(struct region *region, struct registration *registration)
{
    struct domain *domain = registration->domain;
    unsigned access = remote_access(domain->adapter, region->extent.rights);
    bool peers_write = access & ~(unsigned)IBV_ACCESS_REMOTE_READ;
    /* The adapter's DMA does not mark a file's pages dirty, so no sync would write them back. */
    bool is_file = region->in_page_cache;
    if (region->storage == STORAGE_FILE || (is_file && peers_write))
        return FAIL(WEFT_E_UNSUPPORTED, "an RDMA adapter cannot write to an ordinary file, so that "
                                        "region is reached over links only; allow tcp or shm too");
    struct ibv_mr *mr =
        is_file ? NULL : pin_with_flush(domain, region, access | IBV_ACCESS_LOCAL_WRITE);
    registration->writable = mr != NULL;
    if (is_file || (!mr && errno == EFAULT && !peers_write))
        mr = memory_pin(domain, region->data, region->extent.length, access);
    if (!mr)
        return device_error(errno, "register a region");
    /* A region without remote access may get the rkey 0. The core then chooses its key. */
    int status =
        mr->rkey && map_get(&domain->adapter->context->regions.by_key, mr->rkey)
            ? FAIL(WEFT_E_LIMIT, "verbs gave a region a key that is in use; register it again")
            : span_index_add(&domain->regions, &registration->span);
    if (status < 0) {
        ibv_dereg_mr(mr);
        return status;
    }
    registration->mr = mr;
    region->extent.key = mr->rkey;
    return 0;
}

int memory_register_region(struct transport *transport, struct region *region)
{
    struct domain *domain = NULL;
    if (region->is_share)
        return FAIL(WEFT_E_UNSUPPORTED, "an RDMA adapter chooses its own keys, so a shared region "
                                        "is reached over links only; allow tcp or shm too");
    if (region_offset(region))
        return FAIL(WEFT_E_UNSUPPORTED, "a region with an 'address_offset' is reached over links "
                                        "only; allow tcp or shm too");
    int status = domain_get(adapter_of(transport), region->extent.domain, &domain);
    if (status < 0 || !domain)
        return status;
    struct registration *registration = malloc(sizeof *registration);
    if (!registration)
        return fail_with(WEFT_E_NO_MEMORY);
    *registration =
        (struct registration){ .span = { (uintptr_t)region->data, region->extent.length },
                               .domain = domain };
    list_init(&registration->member);
    status = pin_region(region, registration);
    if (status < 0)
        free(registration);
    else
        region->adapter = registration;
    return status;
}

void memory_deregister_region(struct transport *transport, struct region *region)
{
    struct registration *registration = region->adapter;
    (void)transport;
    if (!registration)
        return;
    ibv_dereg_mr(registration->mr);
    memory_drop_local_key(registration);
    span_index_remove(&registration->domain->regions, &registration->span);
    free(registration);
}
