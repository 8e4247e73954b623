/* SPDX-License-Identifier: BSD-3-Clause */
/* Registers memory, and makes and reads its handles. */
#include "region.h"

#include "endpoint.h"
#include "status.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

/* The contents of a handle, little-endian. Only the owner uses `slot` and `serial`. */
struct descriptor {
    uint64_t address;
    uint64_t length;
    uint32_t key;
    uint32_t rights;
    uint32_t slot;
    uint32_t serial;
};

_Static_assert(sizeof(struct descriptor) == sizeof(cci_rma_handle_t), "it must fill a handle");

struct region {
    struct cci_rma_handle handle;
    weft_region *native; /* null while unused */
    char *start;
    uint32_t slot;
    struct region *next_unused;
};

/* Programs keep handles at any alignment. */
static struct descriptor decode_handle(const void *handle)
{
    struct descriptor wire;

    memcpy(&wire, handle, sizeof wire);
    return (struct descriptor){ le64toh(wire.address), le64toh(wire.length), le32toh(wire.key),
                                le32toh(wire.rights),  le32toh(wire.slot),   le32toh(wire.serial) };
}

static void encode_handle(struct region *region, const weft_region_info *info, int rights,
                          uint32_t serial)
{
    const struct descriptor wire = { htole64(info->remote.address), htole64(info->length),
                                     htole32(info->remote.key),     htole32((uint32_t)rights),
                                     htole32(region->slot),         htole32(serial) };

    memcpy(&region->handle, &wire, sizeof wire);
}

static bool descriptor_covers(const struct descriptor *descriptor, uint64_t offset, uint64_t length)
{
    return offset <= descriptor->length && length <= descriptor->length - offset;
}

/* ---- The table ---- */

struct region_table region_table_new(void)
{
    return (struct region_table){ .slots = RING_OF(struct region *) };
}

static struct region *region_at(const struct region_table *table, size_t slot)
{
    return *(struct region **)ring_at(&table->slots, slot);
}

void region_table_free(struct region_table *table)
{
    for (size_t slot = 0; slot < table->slots.count; slot++)
        free(region_at(table, slot));
    ring_free(&table->slots);
}

/* Makes sure that the free list is not empty. Returns false if memory is short. */
static bool reserve_region(struct region_table *table)
{
    if (table->unused)
        return true;

    struct region *region = calloc(1, sizeof *region);
    struct region **place = region ? ring_push(&table->slots) : NULL;
    if (!place) {
        free(region);
        return false;
    }
    region->slot = (uint32_t)table->slots.count - 1;
    *place = table->unused = region;
    return true;
}

static struct region *find_registered_region(const struct region_table *table, const void *handle)
{
    uint32_t slot = decode_handle(handle).slot;
    struct region *region = slot < table->slots.count ? region_at(table, slot) : NULL;

    if (!region || !region->native || memcmp(&region->handle, handle, sizeof region->handle) != 0)
        return NULL;
    return region;
}

bool region_find_local(const struct region_table *table, cci_rma_handle_t *handle, uint64_t offset,
                       uint64_t length, weft_buffer *buffer)
{
    const struct region *region = find_registered_region(table, handle);
    const struct descriptor descriptor = decode_handle(handle);

    if (!region || !descriptor_covers(&descriptor, offset, length))
        return false;
    *buffer = (weft_buffer){ region->start + offset, length, region->native };
    return true;
}

bool region_find_remote(cci_rma_handle_t *handle, uint64_t offset, uint64_t length, int right,
                        weft_remote *remote)
{
    const struct descriptor descriptor = decode_handle(handle);

    *remote = (weft_remote){ .address = descriptor.address + offset, .key = descriptor.key };
    return descriptor_covers(&descriptor, offset, length) && descriptor.rights & (uint32_t)right;
}

/* ---- The API ---- */

/*
 * The original ignores the flags, so some programs pass constants of their own. Flags that name
 * neither right therefore grant both. Only 0 keeps the memory private.
 */
static int rights_meant_by(int flags)
{
    const int all = CCI_FLAG_READ | CCI_FLAG_WRITE;

    return flags && !(flags & all) ? all : flags & all;
}

int cci_rma_register(cci_endpoint_t *endpoint, void *start, uint64_t length, int flags,
                     cci_rma_handle_t **rma_handle)
{
    struct endpoint *self = start && length && rma_handle ? endpoint_enter(endpoint) : NULL;
    if (!self)
        return CCI_EINVAL;
    struct region_table *table = &self->regions;
    if (!reserve_region(table))
        return endpoint_leave(self, CCI_ENOMEM);

    struct region *region = table->unused;
    flags = rights_meant_by(flags);
    uint32_t rights = (flags & CCI_FLAG_READ ? WEFT_ALLOW_READ : 0) |
                      (flags & CCI_FLAG_WRITE ? WEFT_ALLOW_WRITE : 0);
    int status = weft_region_register(self->context, start, length, rights, NULL, &region->native);
    if (status < 0)
        return endpoint_leave(self, native_failure(status));

    weft_region_info info = { .size = sizeof info };
    weft_region_query(region->native, &info);
    encode_handle(region, &info, flags, ++table->serial);
    region->start = start;
    table->unused = region->next_unused;
    *rma_handle = &region->handle;
    return endpoint_leave(self, CCI_SUCCESS);
}

int cci_rma_deregister(cci_endpoint_t *endpoint, cci_rma_handle_t *rma_handle)
{
    struct endpoint *self = rma_handle ? endpoint_enter(endpoint) : NULL;
    if (!self)
        return CCI_EINVAL;
    struct region *region = find_registered_region(&self->regions, rma_handle);
    if (!region)
        return endpoint_leave(self, CCI_EINVAL);

    weft_region_close(region->native);
    region->native = NULL;
    region->next_unused = self->regions.unused;
    self->regions.unused = region;
    return endpoint_leave(self, CCI_SUCCESS);
}
