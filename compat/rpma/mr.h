/* SPDX-License-Identifier: BSD-3-Clause */
/* Local and remote regions, and the buffers that operations take from them. */
#ifndef RPMA_MR_H
#define RPMA_MR_H

#include "peer.h"

/*
 * A registered region. It is constant from rpma_mr_reg() to rpma_mr_dereg(), so any thread may read
 * it without a lock. It holds a reference to its peer.
 */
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
 * An adapter accepts an operation with an invalid local buffer, and fails it in order with the
 * other operations. To match that, the drop-in posts a substitute that Weft is certain to fail,
 * with this byte as its buffer. completion.c, which defines the byte, recognises the address in the
 * event's `data` and reports IBV_WC_LOC_PROT_ERR.
 */
extern unsigned char mr_bad_buffer;

static inline bool mr_holds(const struct rpma_mr_local *mr, size_t offset, size_t length)
{
    return offset <= mr->size && length <= mr->size - offset;
}

/*
 * Returns the buffer for a range of a region. If the range is out of bounds, or the region belongs
 * to another peer or has none of the `usage` bits, returns mr_bad_buffer with length 0. As on an
 * adapter, the length is truncated to 32 bits, and an empty range is not checked; `mr` may then be
 * null.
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

/* The remote address at `offset`. Empty operations have a null region, and get address 0. */
static inline weft_remote mr_remote_at(const struct rpma_mr_remote *mr, size_t offset)
{
    if (!mr)
        return (weft_remote){ 0 };
    return (weft_remote){ .address = mr->first_byte.address + offset, .key = mr->first_byte.key };
}

#endif
