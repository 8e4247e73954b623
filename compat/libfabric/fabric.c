/* SPDX-License-Identifier: BSD-3-Clause */
/* Fabrics, and the entry point by which libfabric loads the provider. */
#include "endpoint.h"

#include <stdlib.h>

/* Clears the object's descriptor, unless the program has something to read first. */
static int prepare_to_wait(struct fid *fid)
{
    struct waitable *waitable;
    bool has_news;

    if (fid->fclass == FI_CLASS_CQ) {
        waitable = &OWNER_OF(fid, struct cq, api)->waitable;
        has_news = !cq_is_empty(OWNER_OF(fid, struct cq, api));
    } else if (fid->fclass == FI_CLASS_EQ) {
        waitable = &OWNER_OF(fid, struct eq, api)->waitable;
        has_news = !STAILQ_EMPTY(&OWNER_OF(fid, struct eq, api)->events);
    } else if (fid->fclass == FI_CLASS_CNTR) {
        waitable = &OWNER_OF(fid, struct counter, api)->waitable;
        has_news = waitable->event_fd.signalled; /* it has changed since the last fi_trywait() */
        event_fd_clear(&waitable->event_fd);
    } else {
        return fail(-FI_EINVAL, "fi_trywait() takes queues and counters");
    }
    if (has_news)
        return -FI_EAGAIN;
    event_fd_clear(&waitable->event_fd);
    return 0;
}

static int fabric_trywait(struct fid_fabric *api, struct fid **fids, int count)
{
    struct fabric *fabric = OWNER_OF(api, struct fabric, api);
    int error = 0;

    fabric_lock(fabric);
    for (int i = 0; i < count && !error; i++)
        error = prepare_to_wait(fids[i]);
    fabric_unlock(fabric);
    if (!error)
        weft_queue_arm(fabric->queue);
    return error;
}

static int fabric_close(struct fid *fid)
{
    struct fabric *fabric = OWNER_OF(fid, struct fabric, api);

    if (fabric->users)
        return fail(-FI_EBUSY, "the fabric still has open objects; close them first");
    weft_close(fabric->context);
    free(fabric);
    return 0;
}

static struct fi_ops fabric_fid_ops = FID_OPS(fabric_close, UNSUPPORTED, UNSUPPORTED);

static struct fi_ops_fabric fabric_ops = {
    .size = sizeof fabric_ops,
    .domain = domain_open,
    .passive_ep = passive_open,
    .eq_open = eq_open,
    .wait_open = UNSUPPORTED,
    .trywait = fabric_trywait,
    .domain2 = UNSUPPORTED,
};

static int fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **result, void *context)
{
    const weft_queue_options options = { .size = sizeof options, .handler = setup_on_event };
    struct fabric *fabric = malloc(sizeof *fabric);

    if (!fabric)
        return -FI_ENOMEM;
    *fabric = (struct fabric){
        .api = { { FI_CLASS_FABRIC, context, &fabric_fid_ops }, &fabric_ops, attr->api_version },
    };
    int status = weft_open(NULL, &fabric->context, NULL);
    if (status == WEFT_OK)
        status = weft_queue_open(fabric->context, &options, &fabric->queue);
    if (status < 0) {
        int error = error_from_call(status);
        if (fabric->context)
            weft_close(fabric->context);
        free(fabric);
        return error;
    }
    *result = &fabric->api;
    return 0;
}

struct fi_provider *fi_prov_ini(void);

FI_EXT_INI
{
    endpoint_fill_tables();
    provider.getinfo = info_get;
    provider.fabric = fabric_open;
    return &provider;
}
