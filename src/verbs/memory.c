/* SPDX-License-Identifier: BSD-3-Clause */
/* Protection domains, registration, and staging. */
#include "verbs/memory.h"

#include <errno.h>
#include <stdlib.h>

#include "base/copy.h"
#include "base/error.h"

enum {
    CHUNK_SIZE = 8 * KIB, /* up to here a copy costs far less than a registration */
    CHUNKS_PER_BLOCK = 7, /* a block fits the traditional 64 KiB of locked memory */
};

struct chunk {
    struct chunk *next;
    uint32_t lkey;
    _Alignas(CACHE_LINE) uint8_t bytes[CHUNK_SIZE];
};

struct block {
    struct block *next;
    struct ibv_mr *mr;
    struct chunk chunks[CHUNKS_PER_BLOCK];
};

/* A region's `adapter`. */
struct enrolment {
    struct ibv_mr *mr;
    bool writable;
};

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
    *made = (struct domain){ .number = number, .pd = ibv_alloc_pd(adapter->device) };
    if (!made->pd) {
        free(made);
        return device_error(errno, "make a protection domain");
    }
    list_append(&adapter->domains, &made->member);
    *domain = made;
    return 0;
}

void domain_destroy_all(struct adapter *adapter)
{
    LIST_FOR_EACH (node, &adapter->domains) {
        struct domain *domain = CONTAINER_OF(node, struct domain, member);
        for (struct block *block = domain->blocks, *next = NULL; block; block = next) {
            next = block->next;
            ibv_dereg_mr(block->mr);
            free(block);
        }
        ibv_dealloc_pd(domain->pd);
        free(domain);
    }
}

/* ---- Regions ---- */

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

static unsigned remote_access(const struct adapter *adapter, uint32_t rights)
{
    bool has_atomics = adapter->limits.atomic_cap != IBV_ATOMIC_NONE;
    return (rights & WEFT_ALLOW_READ ? IBV_ACCESS_REMOTE_READ : 0) |
           (rights & WEFT_ALLOW_WRITE ? IBV_ACCESS_REMOTE_WRITE : 0) |
           (rights & WEFT_ALLOW_ATOMIC && has_atomics ? IBV_ACCESS_REMOTE_ATOMIC : 0);
}

static int pin_region(struct adapter *adapter, struct region *region, struct enrolment *enrolment)
{
    struct domain *domain = NULL;
    int status = domain_get(adapter, region->extent.domain, &domain);
    if (status != 0)
        return status;
    unsigned access = remote_access(adapter, region->extent.rights);
    struct ibv_mr *mr =
        pin(domain, region->data, region->extent.length, access | IBV_ACCESS_LOCAL_WRITE);
    enrolment->writable = mr != NULL;
    if (!mr && errno == EFAULT && !(access & ~(unsigned)IBV_ACCESS_REMOTE_READ))
        mr = pin(domain, region->data, region->extent.length, access);
    if (!mr)
        return device_error(errno, "register a region");
    /* Memory that peers cannot reach may have the key 0, and then the core chooses one. */
    if (mr->rkey && map_get(&adapter->context->regions.by_key, mr->rkey)) {
        ibv_dereg_mr(mr);
        return FAIL(WEFT_E_LIMIT, "verbs gave a region a key that is in use; register it again");
    }
    enrolment->mr = mr;
    region->extent.key = mr->rkey;
    return 0;
}

int memory_enrol(struct transport *transport, struct region *region)
{
    if (region->is_share)
        return FAIL(WEFT_E_UNSUPPORTED, "an RDMA adapter chooses its own keys, so a shared region "
                                        "is reached over links only; allow tcp or shm too");
    struct enrolment *enrolment = malloc(sizeof *enrolment);
    if (!enrolment)
        return fail_with(WEFT_E_NO_MEMORY);
    int status = pin_region(adapter_of(transport), region, enrolment);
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
    if (enrolment)
        ibv_dereg_mr(enrolment->mr);
    free(enrolment);
}

/* ---- Staging ---- */

static int add_block(struct domain *domain)
{
    struct block *block = aligned_alloc(CACHE_LINE, sizeof *block);
    if (!block)
        return fail_with(WEFT_E_NO_MEMORY);
    block->mr = pin(domain, block->chunks, sizeof block->chunks, IBV_ACCESS_LOCAL_WRITE);
    if (!block->mr) {
        free(block);
        return device_error(errno, "register its own buffers");
    }
    block->next = domain->blocks;
    domain->blocks = block;
    for (struct chunk *chunk = block->chunks; chunk < block->chunks + CHUNKS_PER_BLOCK; chunk++) {
        chunk->lkey = block->mr->lkey;
        chunk->next = domain->spare_chunks;
        domain->spare_chunks = chunk;
    }
    return 0;
}

int domain_prepare_default(struct adapter *adapter)
{
    struct domain *domain = NULL;
    int status = domain_get(adapter, 0, &domain);
    return status != 0 ? status : add_block(domain);
}

static int take_chunk(struct domain *domain, size_t length, struct staging *staging,
                      struct ibv_sge *sge)
{
    int status = domain->spare_chunks ? 0 : add_block(domain);
    struct chunk *chunk = domain->spare_chunks;
    if (!chunk)
        return status;
    domain->spare_chunks = chunk->next;
    *staging = (struct staging){ .copy = chunk->bytes, .chunk = chunk };
    *sge = (struct ibv_sge){ (uintptr_t)chunk->bytes, (uint32_t)length, chunk->lkey };
    return 1;
}

int stage_scratch(struct domain *domain, struct staging *staging, struct ibv_sge *sge)
{
    int count = take_chunk(domain, 1, staging, sge);
    staging->copy = NULL;
    return count;
}

/* A buffer that names a region is copied even so: closing the region must stop all access to it. */
static int pin_for_operation(struct domain *domain, const struct op *op, bool inbound,
                             struct staging *staging, struct ibv_sge *sge)
{
    size_t length = op->completion.event.length;
    bool in_place = op->count == 1 && !op->names_regions;
    void *copy = in_place ? NULL : malloc(length);
    if (!in_place && !copy)
        return fail_with(WEFT_E_NO_MEMORY);
    void *data = in_place ? op->buffers->data : copy;
    struct ibv_mr *mr = pin(domain, data, length, inbound || copy ? IBV_ACCESS_LOCAL_WRITE : 0);
    if (!mr) {
        free(copy);
        return device_error(errno, "register a buffer");
    }
    *staging = (struct staging){ .copy = copy, .mr = mr };
    *sge = (struct ibv_sge){ (uintptr_t)data, (uint32_t)length, mr->lkey };
    return 1;
}

/* 0 unless every buffer is in a region that the adapter knows in this domain. */
static int describe_in_place(struct adapter *adapter, const struct domain *domain,
                             const struct op *op, bool inbound, struct ibv_sge *sges)
{
    uint32_t count = 0;
    for (const weft_buffer *buffer = op->buffers; buffer < op->buffers + op->count; buffer++) {
        if (!buffer->length)
            continue; /* to an adapter, a length of 0 means 2 GiB */
        const struct region *region =
            handle_object(buffer->region, HANDLE_REGION, adapter->context->lock);
        const struct enrolment *enrolment = region ? region->adapter : NULL;
        if (!enrolment || enrolment->mr->pd != domain->pd || (inbound && !enrolment->writable) ||
            count == adapter->max_sges)
            return 0;
        sges[count++] = (struct ibv_sge){ (uintptr_t)buffer->data, (uint32_t)buffer->length,
                                          enrolment->mr->lkey };
    }
    return (int)count;
}

int stage(struct adapter *adapter, struct domain *domain, const struct op *op, bool inbound,
          struct staging *staging, struct ibv_sge *sges)
{
    size_t length = op->completion.event.length;
    *staging = (struct staging){ 0 };
    if (length > INT32_MAX)
        return FAIL(WEFT_E_UNSUPPORTED, "an RDMA adapter moves less than 2 GiB in one operation");
    int count = describe_in_place(adapter, domain, op, inbound, sges);
    if (count || !length)
        return count;
    count = length <= CHUNK_SIZE ? take_chunk(domain, length, staging, sges)
                                 : pin_for_operation(domain, op, inbound, staging, sges);
    if (staging->copy && !inbound) {
        struct cursor from = cursor_at_start(op->buffers);
        cursor_gather(&from, staging->copy, length);
    }
    return count;
}

bool stage_copy_back(const struct staging *staging, const struct op *op, size_t length)
{
    struct cursor to = cursor_at_start(op->buffers);
    if (!staging->copy)
        return true;
    if (!op_usable(op))
        return false;
    cursor_scatter(&to, staging->copy, length);
    return true;
}

void stage_release(struct domain *domain, struct staging *staging)
{
    if (staging->mr)
        ibv_dereg_mr(staging->mr);
    if (staging->chunk) {
        staging->chunk->next = domain->spare_chunks;
        domain->spare_chunks = staging->chunk;
    } else {
        free(staging->copy);
    }
    *staging = (struct staging){ 0 };
}
