/* SPDX-License-Identifier: BSD-3-Clause */
/* Registers memory, and writes and reads region descriptors. */
#include "mr.h"

#include "mapping.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

enum { FLUSH_TYPES = RPMA_MR_USAGE_FLUSH_TYPE_VISIBILITY | RPMA_MR_USAGE_FLUSH_TYPE_PERSISTENT };

/*
 * A region descriptor on the wire, little-endian. The layout is stock librpma's, and cannot grow:
 * programs reserve exactly this size.
 */
struct __attribute__((packed)) descriptor {
    uint64_t address;
    uint64_t size;
    uint32_t key;
    uint8_t usage;
};

static uint32_t rights_for(int usage)
{
    uint32_t rights = 0;

    /* Stock librpma flushes by reading. */
    if (usage & (RPMA_MR_USAGE_READ_SRC | FLUSH_TYPES))
        rights |= WEFT_ALLOW_READ;
    if (usage & RPMA_MR_USAGE_WRITE_DST)
        rights |= WEFT_ALLOW_WRITE;
    if (usage & RPMA_MR_USAGE_FLUSH_TYPE_PERSISTENT)
        rights |= WEFT_ALLOW_DURABLE;
    return rights;
}

static int open_region(struct rpma_mr_local *mr)
{
    weft_context *context = mr->peer->context;
    uint32_t rights = rights_for(mr->usage);
    weft_region_info info = { .size = sizeof info };

    int status = weft_region_register(context, mr->data, mr->size, rights, NULL, &mr->region);
    if (status == WEFT_E_NOT_DURABLE) {
        /* Programs emulate persistent memory with the heap or tmpfs, and librpma lets them. */
        LOG(WARNING, "a persistent flush will make this region visible, no more: %s",
            weft_last_error());
        status = weft_region_register(context, mr->data, mr->size, rights | WEFT_ASSUME_DURABLE,
                                      NULL, &mr->region);
    }
    if (status < 0)
        return FAIL_NATIVE(status);
    weft_region_query(mr->region, &info);
    mr->remote = info.remote;
    return 0;
}

int rpma_mr_reg(struct rpma_peer *peer, void *ptr, size_t size, int usage,
                struct rpma_mr_local **mr_ptr)
{
    if (!peer || !ptr || !size || !mr_ptr || !usage || (usage & ~MR_ANY_USAGE))
        return RPMA_E_INVAL;
    bool writing = usage & MR_LOCALLY_WRITABLE;
    /* Weft's registration checks the mapping for the remote rights, faster than /proc can. */
    bool weft_checks = rights_for(usage) & (writing ? WEFT_ALLOW_WRITE : WEFT_ALLOW_READ);
    if (!weft_checks && !mapping_allows(ptr, size, writing))
        return FAIL(RPMA_E_PROVIDER, "cannot register %zu bytes at %p: not all are mapped for %s",
                    size, ptr, writing ? "writing" : "reading");
    struct rpma_mr_local *mr = malloc(sizeof *mr);
    if (!mr)
        return RPMA_E_NOMEM;

    *mr = (struct rpma_mr_local){ .peer = peer, .data = ptr, .size = size, .usage = usage };
    int error = open_region(mr);
    if (error) {
        free(mr);
        return error;
    }
    peer_ref(peer);
    *mr_ptr = mr;
    return 0;
}

int rpma_mr_dereg(struct rpma_mr_local **mr_ptr)
{
    if (!mr_ptr)
        return RPMA_E_INVAL;
    struct rpma_mr_local *mr = *mr_ptr;
    if (!mr)
        return 0;

    *mr_ptr = NULL;
    int status = weft_region_close(mr->region);
    int error = status < 0 ? FAIL_NATIVE(status) : 0;
    peer_unref(mr->peer);
    free(mr);
    return error;
}

int rpma_mr_get_ptr(const struct rpma_mr_local *mr, void **ptr)
{
    if (!mr || !ptr)
        return RPMA_E_INVAL;
    *ptr = mr->data;
    return 0;
}

int rpma_mr_get_size(const struct rpma_mr_local *mr, size_t *size)
{
    if (!mr || !size)
        return RPMA_E_INVAL;
    *size = mr->size;
    return 0;
}

int rpma_mr_advise(struct rpma_mr_local *mr, size_t offset, size_t len, int advice, uint32_t flags)
{
    /* The advice concerns an adapter's page tables, so it has no effect here. */
    (void)advice;
    (void)flags;
    return mr && mr_holds(mr, offset, len) ? 0 : RPMA_E_INVAL;
}

int rpma_mr_get_descriptor_size(const struct rpma_mr_local *mr, size_t *desc_size)
{
    if (!mr || !desc_size)
        return RPMA_E_INVAL;
    *desc_size = sizeof(struct descriptor);
    return 0;
}

int rpma_mr_get_descriptor(const struct rpma_mr_local *mr, void *desc)
{
    if (!mr || !desc)
        return RPMA_E_INVAL;
    const struct descriptor descriptor = {
        .address = htole64(mr->remote.address),
        .size = htole64(mr->size),
        .key = htole32(mr->remote.key),
        .usage = (uint8_t)mr->usage,
    };
    memcpy(desc, &descriptor, sizeof descriptor);
    return 0;
}

int rpma_mr_remote_from_descriptor(const void *desc, size_t desc_size,
                                   struct rpma_mr_remote **mr_ptr)
{
    struct descriptor descriptor;

    if (!desc || !mr_ptr)
        return RPMA_E_INVAL;
    if (desc_size < sizeof descriptor)
        return FAIL(RPMA_E_INVAL, "a region descriptor has %zu bytes, and this one only %zu",
                    sizeof descriptor, desc_size);
    memcpy(&descriptor, desc, sizeof descriptor);
    if (!descriptor.usage)
        return FAIL(RPMA_E_INVAL, "the region descriptor names no usage, so it is not one");

    struct rpma_mr_remote *mr = malloc(sizeof *mr);
    if (!mr)
        return RPMA_E_NOMEM;
    *mr = (struct rpma_mr_remote){
        .first_byte = { .address = le64toh(descriptor.address), .key = le32toh(descriptor.key) },
        .size = le64toh(descriptor.size),
        .usage = descriptor.usage,
    };
    *mr_ptr = mr;
    return 0;
}

int rpma_mr_remote_delete(struct rpma_mr_remote **mr_ptr)
{
    if (!mr_ptr)
        return RPMA_E_INVAL;
    free(*mr_ptr);
    *mr_ptr = NULL;
    return 0;
}

int rpma_mr_remote_get_size(const struct rpma_mr_remote *mr, size_t *size)
{
    if (!mr || !size)
        return RPMA_E_INVAL;
    *size = mr->size;
    return 0;
}

int rpma_mr_remote_get_flush_type(const struct rpma_mr_remote *mr, int *flush_type)
{
    if (!mr || !flush_type)
        return RPMA_E_INVAL;
    *flush_type = mr->usage & FLUSH_TYPES;
    return 0;
}
