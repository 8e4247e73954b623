/* SPDX-License-Identifier: BSD-3-Clause */
/* Memory regions. One that peers can access is a Weft region, and has Weft's key. */
#include "provider.h"

#include <search.h>
#include <stdlib.h>

struct mr {
    struct fid_mr api;
    struct domain *domain;
    weft_region *region; /* null if peers have no access: local buffers need no registration */
    uint64_t address, length, access;
};

static int compare_keys(const void *a, const void *b)
{
    uint64_t first = ((const struct mr *)a)->api.key, second = ((const struct mr *)b)->api.key;

    return (first > second) - (first < second);
}

bool mr_allows(struct domain *domain, uint64_t key, uint64_t address, uint64_t length,
               uint64_t access)
{
    struct mr **found = tfind(&(struct mr){ .api.key = key }, &domain->regions, compare_keys);

    if (!found)
        return false;
    uint64_t offset = address - (*found)->address;
    return !(access & ~(*found)->access) && offset <= (*found)->length &&
           length <= (*found)->length - offset;
}

static int expose_to_peers(struct mr *mr, void *data)
{
    const weft_region_options options = { .size = sizeof options, .domain = mr->domain->id };
    weft_region_info info = { .size = sizeof info };
    uint32_t rights = (mr->access & FI_REMOTE_READ ? WEFT_ALLOW_READ : 0) |
                      (mr->access & FI_REMOTE_WRITE ? WEFT_ALLOW_WRITE : 0);

    if (!rights || !mr->length)
        return 0;
    int status = weft_region_register(mr->domain->fabric->context, data, mr->length, rights,
                                      &options, &mr->region);
    if (status < 0)
        return error_from_call(status);
    weft_region_query(mr->region, &info);
    mr->api.key = info.remote.key;
    if (tsearch(mr, &mr->domain->regions, compare_keys))
        return 0;
    weft_region_close(mr->region);
    return -FI_ENOMEM;
}

static int mr_close(struct fid *fid)
{
    struct mr *mr = OWNER_OF(fid, struct mr, api);

    if (mr->region) {
        fabric_lock(mr->domain->fabric);
        tdelete(mr, &mr->domain->regions, compare_keys);
        weft_region_close(mr->region);
        fabric_unlock(mr->domain->fabric);
    }
    mr->domain->users--;
    free(mr);
    return 0;
}

static struct fi_ops mr_fid_ops = FID_OPS(mr_close, UNSUPPORTED, UNSUPPORTED);

/* Weft's keys have 32 bits, so this key names no region. */
#define KEY_WITHOUT_ACCESS (UINT64_C(1) << 32)

static int mr_reg(struct fid *fid, const void *data, size_t length, uint64_t access,
                  uint64_t offset, uint64_t requested_key, uint64_t flags, struct fid_mr **result,
                  void *context)
{
    struct domain *domain = OWNER_OF(fid, struct domain, api);

    (void)offset, (void)requested_key;
    if (flags & (FI_RMA_EVENT | FI_RMA_PMEM))
        return fail(-FI_EBADFLAGS, "FI_RMA_EVENT and FI_RMA_PMEM are not offered");
    struct mr *mr = malloc(sizeof *mr);
    if (!mr)
        return -FI_ENOMEM;
    *mr = (struct mr){ .api = { { FI_CLASS_MR, context, &mr_fid_ops }, mr, KEY_WITHOUT_ACCESS },
                       .domain = domain,
                       .address = (uintptr_t)data,
                       .length = length,
                       .access = access };
    fabric_lock(domain->fabric);
    int error = expose_to_peers(mr, (void *)data);
    fabric_unlock(domain->fabric);
    if (error) {
        free(mr);
        return error;
    }
    domain->users++;
    *result = &mr->api;
    return 0;
}

static int mr_regv(struct fid *fid, const struct iovec *iov, size_t count, uint64_t access,
                   uint64_t offset, uint64_t requested_key, uint64_t flags, struct fid_mr **result,
                   void *context)
{
    if (count != 1)
        return fail(-FI_EINVAL, "a region has one buffer; see mr_iov_limit");
    return mr_reg(fid, iov->iov_base, iov->iov_len, access, offset, requested_key, flags, result,
                  context);
}

/* Without FI_HMEM, which is not offered, libfabric says to ignore `iface`. */
static int mr_regattr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
                      struct fid_mr **result)
{
    return mr_regv(fid, attr->mr_iov, attr->iov_count, attr->access, attr->offset,
                   attr->requested_key, flags, result, attr->context);
}

struct fi_ops_mr mr_ops = {
    .size = sizeof mr_ops,
    .reg = mr_reg,
    .regv = mr_regv,
    .regattr = mr_regattr,
};
