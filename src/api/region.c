/* SPDX-License-Identifier: BSD-3-Clause */
/* Registering, allocating, sharing and closing regions. */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "api/api.h"
#include "api/sized.h"
#include "base/error.h"
#include "base/memory.h"
#include "core/region.h"

enum { ALL_RIGHTS = ACCESS_RIGHTS | WEFT_ALLOW_DURABLE | WEFT_ASSUME_DURABLE };

static void deregister_everywhere(struct region *region)
{
    struct context *context = region->context;
    for (size_t i = 0; i < context->transport_count; i++)
        context->transports[i]->ops->deregister_region(context->transports[i], region);
}

/*
 * Succeeds if any transport can reach the region. An adapter chooses the key; otherwise it is
 * random.
 */
static int register_everywhere(struct region *region)
{
    struct context *context = region->context;
    uint32_t *key = &region->extent.key;
    int status = 0;
    for (size_t i = 0; i < context->transport_count; i++) {
        int result = context->transports[i]->ops->register_region(context->transports[i], region);
        if (result < 0)
            log_line(&context->settings.log, LOG_WARN, "%s", weft_last_error());
        status = i == 0 || result == 0 ? result : status;
        region->links_only |= result < 0 && region->extent.rights;
    }
    while (status == 0 && (!*key || map_get(&context->regions.by_key, *key)))
        status = random_bytes(key, sizeof *key);
    return status < 0 ? status : map_put(&context->regions.by_key, *key, region);
}

static int check_key_is_free(const struct context *context, const struct region *share)
{
    const struct region *other = map_get(&context->regions.by_key, share->extent.key);
    if (!other)
        return 0;
    if (other->backing == share->backing)
        return FAIL(WEFT_E_STATE, "the context has this region already; use its handle there");
    return FAIL(WEFT_E_LIMIT, "another region of that context happens to have the same key; "
                              "make this region again, which gives it a new one");
}

static int publish_region(struct context *context, const struct region *wanted,
                          weft_region **handle)
{
    int status = wanted->is_share ? check_key_is_free(context, wanted) : 0;
    if (status < 0)
        return status;
    struct region *region = malloc(sizeof *region);
    if (!region)
        return fail_with(WEFT_E_NO_MEMORY);
    *region = *wanted;
    region->context = context;
    region->data = region->backing->data;
    if (!region->is_share)
        region->extent.address += (uintptr_t)region->data;
    /* Writes to storage must pass through this process, so that a durable flush knows of them. */
    region->mappable = region->backing->fd >= 0 && region->storage == STORAGE_NONE;
    region->handle = handle_open(HANDLE_REGION, region, context->lock);
    status = region->handle ? register_everywhere(region) : WEFT_E_NO_MEMORY;
    if (status < 0) {
        deregister_everywhere(region);
        handle_close(region->handle);
        free(region);
        return status;
    }
    context->regions.links_only += region->links_only;
    *handle = region->handle;
    return 0;
}

/*
 * The last step of making a region. `status` is the result of the earlier steps, which are slow and
 * run without the lock. Takes over the reference to the backing.
 */
static int add_to_context(weft_context *context, int status, const struct region *wanted,
                          weft_region **handle)
{
    if (status == 0) {
        struct context *owner = handle_lock(context, HANDLE_CONTEXT);
        status = owner ? context_leave(owner, publish_region(owner, wanted, handle))
                       : handle_error(context, HANDLE_CONTEXT);
    }
    if (status < 0)
        backing_release(wanted->backing);
    return status;
}

static int init_region(struct region *region, void *data, size_t length, uint32_t rights,
                       const weft_region_options *options)
{
    if (!length || length > MAX_OP_LENGTH)
        return FAIL(WEFT_E_INVALID, "a region cannot have a length of %zu bytes", length);
    if (rights & ~(uint32_t)ALL_RIGHTS)
        return FAIL(WEFT_E_INVALID, "the rights 0x%x are unknown", rights & ~(uint32_t)ALL_RIGHTS);
    /* publish_region() adds the memory's address. */
    region->extent = (struct extent){ .address = options->address_offset,
                                      .length = length,
                                      .rights = rights,
                                      .domain = options->domain };
    region->backing = backing_create(data, length);
    return region->backing ? 0 : fail_with(WEFT_E_NO_MEMORY);
}

static int check_protection(const struct vma *vma, void *user)
{
    const struct extent *extent = user;
    int needed = (extent->rights & (WEFT_ALLOW_READ | WEFT_ALLOW_ATOMIC) ? PROT_READ : 0) |
                 (extent->rights & (WEFT_ALLOW_WRITE | WEFT_ALLOW_ATOMIC) ? PROT_WRITE : 0);
    int missing = needed & ~vma->protection;
    if (!missing)
        return 0;
    return FAIL(WEFT_E_INVALID,
                "the memory from 0x%" PRIxPTR " to 0x%" PRIxPTR " is not mapped for %s, which the "
                "rights allow peers; map it so, or ask for fewer rights",
                vma->start, vma->end, missing & PROT_WRITE ? "writing" : "reading");
}

/* A peer's access to unmapped memory would kill this process. Without /proc, nothing is checked. */
static int check_access(struct region *region)
{
    if (!(region->extent.rights & ACCESS_RIGHTS))
        return 0;
    int status =
        vma_walk(region->backing->data, region->extent.length, check_protection, &region->extent);
    return vma_is_unreadable(status) ? 0 : status;
}

static int find_storage(struct region *region)
{
    struct backing *backing = region->backing;
    if (!(region->extent.rights & WEFT_ALLOW_DURABLE))
        return 0;
    int status = storage_find(backing->data, backing->length, &region->storage, &backing->segments);
    return status == WEFT_E_NOT_DURABLE && region->extent.rights & WEFT_ASSUME_DURABLE ? 0 : status;
}

static bool has_adapter(weft_context *handle)
{
    struct context *context = handle_lock(handle, HANDLE_CONTEXT);
    bool found = false;
    for (size_t i = 0; context && i < context->settings.transports.count; i++)
        found |= context->by_name[i] && !transport_is_pipe(context->settings.transports.names[i]);
    return context && context_leave(context, found);
}

int weft_region_register(weft_context *context, void *data, size_t length, uint32_t rights,
                         const weft_region_options *options, weft_region **region)
{
    struct region wanted = { 0 };
    weft_region_options chosen;
    if (!data || !region)
        return FAIL_NULL(data ? "region" : "data");
    int status = sized_read(&chosen, sizeof chosen, options);
    if (status == 0)
        status = init_region(&wanted, data, length, rights, &chosen);
    if (status == 0)
        status = check_access(&wanted);
    if (status == 0)
        status = find_storage(&wanted);
    if (status == 0 && has_adapter(context))
        wanted.in_page_cache = storage_has_page_cache(data, length);
    /* A seal cannot be removed, so sealing comes after every check of the arguments. */
    if (status == 0 && chosen.memfd)
        status = handle_cell(context, HANDLE_CONTEXT)
                     ? backing_use_memfd(wanted.backing, chosen.memfd)
                     : handle_error(context, HANDLE_CONTEXT);
    return add_to_context(context, status, &wanted, region);
}

int weft_region_allocate(weft_context *context, size_t length, uint32_t rights,
                         const weft_region_options *options, weft_region **region)
{
    struct region wanted = { 0 };
    weft_region_options chosen;
    int status = region ? sized_read(&chosen, sizeof chosen, options) : FAIL_NULL("region");
    if (status == 0)
        status = init_region(&wanted, NULL, length, rights, &chosen);
    if (status == 0 && rights & WEFT_ALLOW_DURABLE && !(rights & WEFT_ASSUME_DURABLE))
        status = FAIL(WEFT_E_NOT_DURABLE, "allocated memory cannot be durable; register a shared "
                                          "mapping of a file");
    if (status == 0 && chosen.memfd)
        status = FAIL(WEFT_E_INVALID, "allocated memory is Weft's own; to use 'memfd', map that "
                                      "file and call weft_region_register()");
    if (status == 0 && chosen.address_offset)
        status = FAIL(WEFT_E_INVALID, "'address_offset' is only for weft_region_register()");
    if (status == 0)
        status = backing_allocate(wanted.backing);
    return add_to_context(context, status, &wanted, region);
}

/* Holds a reference between the two contexts' locks, in case the original is closed meanwhile. */
int weft_region_share(weft_region *region, weft_context *context, weft_region **shared)
{
    if (!shared)
        return FAIL_NULL("shared");
    struct region *self = handle_lock(region, HANDLE_REGION);
    if (!self)
        return handle_error(region, HANDLE_REGION);
    const struct region wanted = {
        .extent = self->extent, .storage = self->storage, .is_share = true, .backing = self->backing
    };
    backing_hold(wanted.backing);
    int status = context_leave(self->context, 0);
    return add_to_context(context, status, &wanted, shared);
}

int weft_region_query(weft_region *region, weft_region_info *info)
{
    struct region *self = handle_lock(region, HANDLE_REGION);
    if (!self)
        return handle_error(region, HANDLE_REGION);
    weft_region_info all = { .data = self->data,
                             .length = self->extent.length,
                             .remote = { .address = self->extent.address, .key = self->extent.key },
                             .rights = self->extent.rights,
                             .domain = self->extent.domain };
    return context_leave(self->context, sized_write(info, &all, sizeof all));
}

/*
 * The region is out of `by_key` already. Operations that name it check its handle before each use.
 */
static void destroy_region(struct region *region)
{
    handle_close(region->handle);
    if (region->storage == STORAGE_PMEM)
        syncer_quiesce(&region->context->syncer);
    deregister_everywhere(region);
    backing_release(region->backing);
    region->context->regions.links_only -= region->links_only;
    free(region);
}

void region_destroy_all(struct context *context)
{
    size_t position = 0;
    for (struct region *region = NULL;
         (region = map_take_any(&context->regions.by_key, &position));)
        destroy_region(region);
    map_free(&context->regions.by_key);
}

int weft_region_close(weft_region *region)
{
    struct region *self = handle_lock(region, HANDLE_REGION);
    if (!self)
        return handle_error(region, HANDLE_REGION);
    struct context *context = self->context;
    map_remove(&context->regions.by_key, self->extent.key);
    destroy_region(self);
    return context_leave(context, 0);
}
