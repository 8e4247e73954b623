/* SPDX-License-Identifier: BSD-3-Clause */
/* Domains. Each is a protection domain of its fabric's context. */
#include "endpoint.h"

#include <stdlib.h>

static int domain_close(struct fid *fid)
{
    struct domain *domain = OWNER_OF(fid, struct domain, api);

    if (domain->users)
        return fail(-FI_EBUSY, "the domain still has open objects; close them first");
    domain->fabric->users--;
    free(domain);
    return 0;
}

/* A domain has no events of its own, unless registration is asynchronous. */
static int domain_bind(UNUSED struct fid *fid, struct fid *other, uint64_t flags)
{
    return other->fclass == FI_CLASS_EQ && !flags
               ? 0
               : fail(-FI_ENOSYS, "a domain takes only an event queue, without FI_REG_MR");
}

static struct fi_ops domain_fid_ops = FID_OPS(domain_close, domain_bind, UNSUPPORTED);

static struct fi_ops_domain domain_ops = {
    .size = sizeof domain_ops,
    .av_open = av_open,
    .cq_open = cq_open,
    .endpoint = endpoint_open,
    .scalable_ep = UNSUPPORTED,
    .cntr_open = counter_open,
    .poll_open = UNSUPPORTED,
    .stx_ctx = UNSUPPORTED,
    .srx_ctx = UNSUPPORTED,
    .query_atomic = atomic_query,
    .query_collective = UNSUPPORTED,
    .endpoint2 = UNSUPPORTED,
};

int domain_open(struct fid_fabric *api, struct fi_info *info, struct fid_domain **result,
                void *context)
{
    struct fabric *fabric = OWNER_OF(api, struct fabric, api);
    struct domain *domain = malloc(sizeof *domain);

    if (!domain)
        return -FI_ENOMEM;
    *domain = (struct domain){
        .api = { { FI_CLASS_DOMAIN, context, &domain_fid_ops }, &domain_ops, &mr_ops },
        .fabric = fabric,
        .id = ++fabric->last_domain_id,
        .is_serial = info && info->domain_attr && info->domain_attr->threading == FI_THREAD_DOMAIN,
    };
    fabric->users++;
    *result = &domain->api;
    return 0;
}
