/* SPDX-License-Identifier: BSD-3-Clause */
/* Counters of completed operations. */
#include "provider.h"

#include <stdlib.h>

static struct counter *counter_of(struct fid_cntr *api)
{
    return OWNER_OF(api, struct counter, api);
}

void counter_count(struct counter *counter, int error)
{
    ++*(error ? &counter->errors : &counter->successes);
    waitable_wake(&counter->waitable);
}

static uint64_t read_value(struct counter *counter, const uint64_t *field)
{
    fabric_lock(counter->waitable.fabric);
    fabric_progress(counter->waitable.fabric);
    uint64_t value = *field;
    if (field == &counter->errors)
        counter->known_errors = value;
    fabric_unlock(counter->waitable.fabric);
    return value;
}

static int change_value(struct counter *counter, uint64_t *field, uint64_t value, bool adds)
{
    fabric_lock(counter->waitable.fabric);
    *field = adds ? *field + value : value;
    if (field == &counter->errors && !adds)
        counter->known_errors = value;
    waitable_wake(&counter->waitable);
    fabric_unlock(counter->waitable.fabric);
    return 0;
}

static uint64_t counter_read(struct fid_cntr *api)
{
    return read_value(counter_of(api), &counter_of(api)->successes);
}

static uint64_t counter_readerr(struct fid_cntr *api)
{
    return read_value(counter_of(api), &counter_of(api)->errors);
}

static int counter_add(struct fid_cntr *api, uint64_t value)
{
    return change_value(counter_of(api), &counter_of(api)->successes, value, true);
}

static int counter_set(struct fid_cntr *api, uint64_t value)
{
    return change_value(counter_of(api), &counter_of(api)->successes, value, false);
}

static int counter_adderr(struct fid_cntr *api, uint64_t value)
{
    return change_value(counter_of(api), &counter_of(api)->errors, value, true);
}

static int counter_seterr(struct fid_cntr *api, uint64_t value)
{
    return change_value(counter_of(api), &counter_of(api)->errors, value, false);
}

static int counter_wait(struct fid_cntr *api, uint64_t threshold, int timeout)
{
    struct counter *counter = counter_of(api);
    int64_t deadline = deadline_after(timeout);
    int error = 0;

    fabric_lock(counter->waitable.fabric);
    fabric_progress(counter->waitable.fabric);
    while (!error && counter->successes < threshold)
        error = counter->errors != counter->known_errors
                    ? -FI_EAVAIL
                    : waitable_sleep(&counter->waitable, deadline);
    if (error == -FI_EAVAIL)
        counter->known_errors = counter->errors;
    fabric_unlock(counter->waitable.fabric);
    return error == -FI_EAGAIN ? -FI_ETIMEDOUT : error;
}

static int counter_control(struct fid *fid, int command, void *argument)
{
    return waitable_control(&OWNER_OF(fid, struct counter, api)->waitable, command, argument);
}

static int counter_close(struct fid *fid)
{
    struct counter *counter = OWNER_OF(fid, struct counter, api);

    if (counter->users)
        return fail(-FI_EBUSY, "the counter is bound; close its endpoints first");
    waitable_close(&counter->waitable);
    counter->domain->users--;
    free(counter);
    return 0;
}

static struct fi_ops counter_fid_ops = FID_OPS(counter_close, UNSUPPORTED, counter_control);

static struct fi_ops_cntr counter_ops = {
    .size = sizeof counter_ops,
    .read = counter_read,
    .readerr = counter_readerr,
    .add = counter_add,
    .set = counter_set,
    .wait = counter_wait,
    .adderr = counter_adderr,
    .seterr = counter_seterr,
};

int counter_open(struct fid_domain *api, struct fi_cntr_attr *attr, struct fid_cntr **result,
                 void *context)
{
    struct domain *domain = OWNER_OF(api, struct domain, api);
    struct waitable waitable;

    if (attr->events != FI_CNTR_EVENTS_COMP || attr->flags)
        return fail(-FI_EINVAL, "a counter counts FI_CNTR_EVENTS_COMP, and takes no flags");
    int error = waitable_init(&waitable, domain->fabric, attr->wait_obj);
    if (error)
        return error;
    struct counter *counter = malloc(sizeof *counter);
    if (!counter)
        return -FI_ENOMEM;
    *counter = (struct counter){
        .api = { { FI_CLASS_CNTR, context, &counter_fid_ops }, &counter_ops },
        .domain = domain,
        .waitable = waitable,
    };
    domain->users++;
    *result = &counter->api;
    return 0;
}
