/* SPDX-License-Identifier: BSD-3-Clause */
/* Local and remote regions, and the buffers that operations take from them. */
#ifndef RPMA_MR_H
#define RPMA_MR_H

#include "peer.h"

struct rpma_mr_local {
    struct rpma_peer *peer;
    weft_region *region;
    unsigned char *data;
    size_t size;
    weft_remote remote;
    int usage;
};

struct rpma_mr_remote {
    weft_remote first_byte;
    uint64_t size;
    int usage;
};

enum {
    MR_ANY_USAGE = 0xff,
    MR_LOCALLY_WRITABLE = RPMA_MR_USAGE_READ_DST | RPMA_MR_USAGE_WRITE_SRC |
                          RPMA_MR_USAGE_WRITE_DST | RPMA_MR_USAGE_RECV,
};

/*
 * An adapter accepts an operation with a bad local buffer and fails it in its turn. For the same
 * effect, such an operation is replaced by one that Weft is bound to fail, on this byte. The
 * event's `data` then tells it from a true failure of that kind.
 */
extern unsigned char mr_bad_buffer;

static inline bool mr_holds(const struct rpma_mr_local *mr, size_t offset, size_t length)
{
    return offset <= mr->size && length <= mr->size - offset;
}

/*
 * Describes part of a region, or gives mr_bad_buffer with no length unless the part exists, belongs
 * to `peer` and has one of the `usage` bits. As on an adapter, lengths are cut to 32 bits and an
 * empty part, whose region may be null, is not checked.
 */
static inline weft_buffer mr_buffer(const struct rpma_mr_local *mr, size_t offset, size_t len,
                                    const struct rpma_peer *peer, int usage)
{
    uint32_t length = (uint32_t)len;

    if (length == 0)
        return (weft_buffer){ 0 };
    if (!mr_holds(mr, offset, length) || mr->peer != peer || !(mr->usage & usage))
        return (weft_buffer){ .data = &mr_bad_buffer };
    return (weft_buffer){ .data = mr->data + offset, .length = length, .region = mr->region };
}

/* A null region gives the address that an empty operation uses. */
static inline weft_remote mr_remote_at(const struct rpma_mr_remote *mr, size_t offset)
{
    if (!mr)
        return (weft_remote){ 0 };
    return (weft_remote){ .address = mr->first_byte.address + offset, .key = mr->first_byte.key };
}

#endif
