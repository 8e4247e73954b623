/* SPDX-License-Identifier: BSD-3-Clause */
/* Registering, allocating and closing regions. */
#include "core/region.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/memory.h"
#include "core/sized.h"

enum {
    ALL_RIGHTS = WEFT_ALLOW_READ | WEFT_ALLOW_WRITE | WEFT_ALLOW_ATOMIC | WEFT_ALLOW_DURABLE |
                 WEFT_ASSUME_DURABLE
};

size_t region_mapping_size(size_t length)
{
    return round_up(length, memory_page_size()) + memory_page_size();
}

_Atomic uint32_t *region_revoked_word(uint8_t *mapping, size_t length)
{
    return (_Atomic uint32_t *)(void *)(mapping + round_up(length, memory_page_size()));
}

/*
 * Direct access only saves time, so the last quarter of the descriptors is left to the program and
 * to links. A new descriptor has the lowest free number, so all below it are in use.
 */
static bool can_spare(int fd)
{
    struct rlimit limit;
    int next = FD_OPEN(fcntl(fd, F_DUPFD_CLOEXEC, 0));
    bool spare = next >= 0 && getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
                 (rlim_t)next < limit.rlim_cur - limit.rlim_cur / 4;
    fd_close(&next);
    return spare;
}

/* Without a memfd the region still works; peers just cannot map it. */
static int allocate(struct region *region)
{
    size_t size = region_mapping_size(region->extent.length);
    /* A memfd is not counted against memory, so let the kernel judge the size on a private copy. */
    void *mapping = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED)
        return memory_fail_to_map("allocate the region");
    region->data = mapping;
    region->allocated = true;
    int fd = memory_create("weft-region", size);
    if (fd < 0 || !can_spare(fd) || memory_map(fd, size, true, &mapping) < 0) {
        fd_close(&fd);
        return 0;
    }
    munmap(region->data, size);
    region->data = mapping;
    region->fd = fd;
    return 0;
}

static void free_memory(struct region *region)
{
    size_t length = region->extent.length;
    storage_release(region->segments);
    if (region->fd >= 0) {
        /* Before the pages go: a peer that reads the zeroes will then see this too. */
        atomic_store(region_revoked_word(region->data, length), 1);
        /* Peers may keep their mapping for a while, but not the memory. */
        fallocate(region->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
                  (off_t)round_up(length, memory_page_size()));
        fd_close(&region->fd);
    }
    if (region->allocated)
        munmap(region->data, region_mapping_size(length));
}

static void revoke_everywhere(struct region *region)
{
    struct context *context = region->context;
    for (size_t i = 0; i < context->transport_count; i++)
        context->transports[i]->ops->revoke(context->transports[i], region);
}

/* It is enough that one transport can reach it. An adapter chooses the key; else chance does. */
static int enrol(struct region *region)
{
    struct context *context = region->context;
    uint32_t *key = &region->extent.key;
    int status = 0;
    for (size_t i = 0; i < context->transport_count; i++) {
        int result = context->transports[i]->ops->enrol(context->transports[i], region);
        if (result < 0)
            log_line(&context->settings, LOG_WARN, "%s", weft_last_error());
        status = i == 0 || result == 0 ? result : status;
    }
    while (status == 0 && (!*key || map_get(&context->regions.by_key, *key)))
        status = random_bytes(key, sizeof *key);
    return status < 0 ? status : map_put(&context->regions.by_key, *key, region);
}

static int publish(struct context *context, const struct region *wanted, weft_region **handle)
{
    struct region *region = malloc(sizeof *region);
    if (!region)
        return fail_with(WEFT_E_NO_MEMORY);
    *region = *wanted;
    region->context = context;
    region->extent.address = (uintptr_t)region->data;
    region->handle = handle_open(HANDLE_REGION, region, context->lock);
    int status = region->handle ? enrol(region) : WEFT_E_NO_MEMORY;
    if (status < 0) {
        revoke_everywhere(region);
        handle_close(region->handle);
        free(region);
        return status;
    }
    *handle = region->handle;
    return 0;
}

/* The slow steps come before this, without the lock. */
static int add_to(weft_context *context, struct region *wanted, weft_region **handle)
{
    struct context *owner = handle_lock(context, HANDLE_CONTEXT);
    int status = owner ? context_leave(owner, publish(owner, wanted, handle))
                       : handle_error(context, HANDLE_CONTEXT);
    if (status < 0)
        free_memory(wanted);
    return status;
}

static int describe(struct region *region, size_t length, uint32_t rights,
                    const weft_region_options *options)
{
    weft_region_options chosen;
    int status = sized_read(&chosen, sizeof chosen, options);
    if (status < 0)
        return status;
    if (!length || length > MAX_OP_LENGTH)
        return FAIL(WEFT_E_INVALID, "a region cannot have a length of %zu bytes", length);
    if (rights & ~(uint32_t)ALL_RIGHTS)
        return FAIL(WEFT_E_INVALID, "the rights 0x%x are unknown", rights & ~(uint32_t)ALL_RIGHTS);
    region->extent = (struct extent){ .length = length, .rights = rights, .domain = chosen.domain };
    return 0;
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

/* A peer's access would kill this process. Where /proc cannot be read, the caller is trusted. */
static int check_access(struct region *region)
{
    if (!(region->extent.rights & (WEFT_ALLOW_READ | WEFT_ALLOW_WRITE | WEFT_ALLOW_ATOMIC)))
        return 0;
    int status = vma_walk(region->data, region->extent.length, check_protection, &region->extent);
    return status == WEFT_E_SYSTEM || status == WEFT_E_NO_FILES ? 0 : status;
}

int weft_region_register(weft_context *context, void *data, size_t length, uint32_t rights,
                         const weft_region_options *options, weft_region **region)
{
    struct region wanted = { .data = data, .fd = -1 };
    if (!data || !region)
        return FAIL_NULL(data ? "region" : "data");
    int status = describe(&wanted, length, rights, options);
    if (status == 0)
        status = check_access(&wanted);
    if (status == 0 && rights & WEFT_ALLOW_DURABLE)
        status = storage_find(data, length, &wanted.storage, &wanted.segments);
    if (status == WEFT_E_NOT_DURABLE && rights & WEFT_ASSUME_DURABLE)
        status = 0;
    return status < 0 ? status : add_to(context, &wanted, region);
}

int weft_region_allocate(weft_context *context, size_t length, uint32_t rights,
                         const weft_region_options *options, weft_region **region)
{
    struct region wanted = { .fd = -1 };
    if (!region)
        return FAIL_NULL("region");
    int status = describe(&wanted, length, rights, options);
    if (status == 0 && rights & WEFT_ALLOW_DURABLE && !(rights & WEFT_ASSUME_DURABLE))
        status = FAIL(WEFT_E_NOT_DURABLE, "allocated memory cannot be durable; register a shared "
                                          "mapping of a file");
    if (status == 0)
        status = allocate(&wanted);
    return status < 0 ? status : add_to(context, &wanted, region);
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

int region_persist(struct context *context, const weft_region *handle, const void *data,
                   size_t length)
{
    pthread_mutex_lock(&context->regions.persisting);
    bool open = region_is_open(handle);
    if (open)
        storage_persist(data, length);
    pthread_mutex_unlock(&context->regions.persisting);
    return open ? 0 : WEFT_E_NO_REGION;
}

/* It is out of the map already. Whoever holds its handle checks that before each use. */
static void destroy(struct region *region)
{
    handle_close(region->handle);
    if (region->storage == STORAGE_PMEM) { /* waits for a region_persist() that found it open */
        pthread_mutex_lock(&region->context->regions.persisting);
        pthread_mutex_unlock(&region->context->regions.persisting);
    }
    revoke_everywhere(region);
    free_memory(region);
    free(region);
}

void region_destroy_all(struct context *context)
{
    size_t position = 0;
    for (struct region *region = NULL;
         (region = map_take_any(&context->regions.by_key, &position));)
        destroy(region);
    map_free(&context->regions.by_key);
}

int weft_region_close(weft_region *region)
{
    struct region *self = handle_lock(region, HANDLE_REGION);
    if (!self)
        return handle_error(region, HANDLE_REGION);
    struct context *context = self->context;
    map_remove(&context->regions.by_key, self->extent.key);
    destroy(self);
    return context_leave(context, 0);
}
