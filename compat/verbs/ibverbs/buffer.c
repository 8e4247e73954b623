/* SPDX-License-Identifier: BSD-3-Clause */
/* The newer ways to allocate and register memory, which the headers of rdma-core 44 lack. */
#include "adapter.h"

#include <stdlib.h>
#include <sys/mman.h>

struct ibv_buf {
    struct ibv_pd *pd;
    void *addr;
    size_t size;
};

EXPORT void *ibv_alloc_buf(struct ibv_pd *pd, size_t size, struct ibv_buf **buf);
EXPORT void ibv_free_buf(struct ibv_buf *buf);
EXPORT struct ibv_mr *ibv_reg_buf_mr(struct ibv_pd *pd, struct ibv_buf *buf, void *addr,
                                     size_t length, int access);

void *ibv_alloc_buf(struct ibv_pd *pd, size_t size, struct ibv_buf **buf)
{
    void *addr = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (addr == MAP_FAILED)
        return REFUSE_NULL(size ? ENOMEM : EINVAL, "cannot allocate a buffer of %zu bytes", size);
    if (!(*buf = malloc(sizeof **buf))) {
        munmap(addr, size);
        return NULL;
    }
    **buf = (struct ibv_buf){ pd, addr, size };
    return addr;
}

void ibv_free_buf(struct ibv_buf *buf)
{
    if (buf)
        munmap(buf->addr, buf->size);
    free(buf);
}

static int check_buf(const struct ibv_pd *pd, const struct ibv_buf *buf, void *addr, size_t length)
{
    if (!buf || buf->pd != pd)
        return REFUSE(EINVAL, "cannot register a buffer that ibv_alloc_buf() did not give this PD");
    if (length > buf->size || (uintptr_t)addr - (uintptr_t)buf->addr > buf->size - length)
        return REFUSE(EINVAL, "cannot register %zu bytes at %p: the buffer has %zu bytes at %p",
                      length, addr, buf->size, buf->addr);
    return 0;
}

struct ibv_mr *ibv_reg_buf_mr(struct ibv_pd *pd, struct ibv_buf *buf, void *addr, size_t length,
                              int access)
{
    return check_buf(pd, buf, addr, length) ? NULL : (ibv_reg_mr)(pd, addr, length, access);
}

/* The layout of struct ibv_mr_init_attr. */
struct mr_init_attr {
    size_t length;
    int access;
    uint64_t comp_mask, iova;
    void *addr;
    int fd;
    uint64_t fd_offset;
    void *dmah;
    struct ibv_buf *buf;
};

EXPORT struct ibv_mr *register_ex(struct ibv_pd *pd,
                                  const struct mr_init_attr *attr) __asm__("ibv_reg_mr_ex");

struct ibv_mr *register_ex(struct ibv_pd *pd, const struct mr_init_attr *attr)
{
    enum { HAS_IOVA = 1 << 0, HAS_ADDR = 1 << 1, HAS_BUF = 1 << 5 };

    if ((attr->comp_mask & ~(uint64_t)(HAS_IOVA | HAS_BUF)) != HAS_ADDR)
        return UNSUPPORTED_NULL("registering a dma-buf, or with a DMA handle");
    if (attr->comp_mask & HAS_BUF && check_buf(pd, attr->buf, attr->addr, attr->length))
        return NULL;
    return ibv_reg_mr_iova2(pd, attr->addr, attr->length,
                            attr->comp_mask & HAS_IOVA ? attr->iova : (uintptr_t)attr->addr,
                            (unsigned)attr->access);
}
