/* SPDX-License-Identifier: BSD-3-Clause */
/* Event queues, which carry the connection events of connected and passive endpoints. */
#include "provider.h"

#include <stdlib.h>

struct eq_event {
    STAILQ_ENTRY(eq_event) member;
    uint32_t type;
    int error;
    struct fid *fid;      /* null if the program wrote the event */
    struct fi_info *info; /* of an FI_CONNREQ */
    size_t length;
    char bytes[]; /* the entry as the program reads it; for an error, the `err_data` */
};

static struct eq *eq_of(struct fid_eq *api)
{
    return OWNER_OF(api, struct eq, api);
}

/* Appends a copy of `fields`, whose bytes will be `prefix` bytes to fill in and then `data`. */
static struct eq_event *append_event(struct eq *eq, const struct eq_event *fields, size_t prefix,
                                     const void *data, size_t length)
{
    struct eq_event *event = malloc(sizeof *event + prefix + length);

    if (!event)
        return NULL;
    *event = *fields;
    event->length = prefix + length;
    if (length)
        memcpy(event->bytes + prefix, data, length);
    STAILQ_INSERT_TAIL(&eq->events, event, member);
    waitable_wake(&eq->waitable);
    return event;
}

int eq_push(struct eq *eq, uint32_t type, struct fid *fid, struct fi_info *info, const void *data,
            size_t length)
{
    const struct fi_eq_cm_entry entry = { .fid = fid, .info = info };
    const struct eq_event fields = { .type = type, .fid = fid, .info = info };
    struct eq_event *event = append_event(eq, &fields, sizeof entry, data, length);

    if (!event)
        return fail(-FI_ENOMEM, "out of memory for a connection event");
    memcpy(event->bytes, &entry, sizeof entry);
    return 0;
}

int eq_push_error(struct eq *eq, int error, struct fid *fid, const void *data, size_t length)
{
    const struct eq_event fields = { .error = error, .fid = fid };

    return append_event(eq, &fields, 0, data, length)
               ? 0
               : fail(-FI_ENOMEM, "out of memory for a connection event");
}

static void eq_forget(struct eq *eq, const struct fid *fid)
{
    struct eq_event *event = STAILQ_FIRST(&eq->events);

    STAILQ_INIT(&eq->events);
    for (struct eq_event *next; event; event = next) {
        next = STAILQ_NEXT(event, member);
        if (event->fid != fid) {
            STAILQ_INSERT_TAIL(&eq->events, event, member);
            continue;
        }
        if (event->info)
            fi_close(event->info->handle);
        fi_freeinfo(event->info);
        free(event);
    }
}

void eq_unbind(struct eq *eq, const struct fid *fid)
{
    if (!eq)
        return;
    eq_forget(eq, fid);
    eq->users--;
}

static ssize_t take_event(struct eq *eq, uint32_t *type, void *buffer, size_t room, uint64_t flags)
{
    struct eq_event *event = STAILQ_FIRST(&eq->events);

    if (!event)
        return -FI_EAGAIN;
    if (event->error)
        return -FI_EAVAIL;
    /* The peer's data may be cut short, but not the entry itself. */
    if (room < (event->fid ? sizeof(struct fi_eq_cm_entry) : event->length))
        return -FI_ETOOSMALL;
    size_t length = min_size(room, event->length);
    *type = event->type;
    memcpy(buffer, event->bytes, length);
    if (!(flags & FI_PEEK)) {
        STAILQ_REMOVE_HEAD(&eq->events, member);
        free(event);
    }
    return (ssize_t)length;
}

static ssize_t eq_sread(struct fid_eq *api, uint32_t *type, void *buffer, size_t room, int timeout,
                        uint64_t flags)
{
    struct eq *eq = eq_of(api);
    int64_t deadline = deadline_after(timeout);
    ssize_t result;

    fabric_lock(eq->waitable.fabric);
    fabric_progress(eq->waitable.fabric);
    while ((result = take_event(eq, type, buffer, room, flags)) == -FI_EAGAIN &&
           (result = waitable_sleep(&eq->waitable, deadline)) == 0)
        continue;
    fabric_unlock(eq->waitable.fabric);
    return result;
}

static ssize_t eq_read(struct fid_eq *api, uint32_t *type, void *buffer, size_t room,
                       uint64_t flags)
{
    return eq_sread(api, type, buffer, room, 0, flags);
}

/* The error's data go to the program's buffer if it names one, and are lent otherwise. */
static void fill_eq_error(const struct eq *eq, struct eq_event *event,
                          struct fi_eq_err_entry *entry)
{
    entry->fid = event->fid;
    entry->context = event->fid->context;
    entry->data = 0;
    entry->err = entry->prov_errno = -event->error;
    if (eq->waitable.fabric->api.api_version >= FI_VERSION(1, 5) && entry->err_data_size) {
        entry->err_data_size = min_size(entry->err_data_size, event->length);
        memmove(entry->err_data, event->bytes, entry->err_data_size);
    } else {
        entry->err_data = event->length ? event->bytes : NULL;
        entry->err_data_size = event->length;
    }
}

static ssize_t eq_readerr(struct fid_eq *api, struct fi_eq_err_entry *entry, uint64_t flags)
{
    struct eq *eq = eq_of(api);

    fabric_lock(eq->waitable.fabric);
    struct eq_event *event = STAILQ_FIRST(&eq->events);
    bool found = event && event->error;
    if (found)
        fill_eq_error(eq, event, entry);
    if (found && !(flags & FI_PEEK)) {
        STAILQ_REMOVE_HEAD(&eq->events, member);
        free(eq->last_error);
        eq->last_error = event;
    }
    fabric_unlock(eq->waitable.fabric);
    return found ? (ssize_t)sizeof *entry : -FI_EAGAIN;
}

static ssize_t eq_write(struct fid_eq *api, uint32_t type, const void *data, size_t length,
                        uint64_t flags)
{
    struct eq *eq = eq_of(api);

    (void)flags;
    if (!eq->writable)
        return fail(-FI_EINVAL, "the event queue is not writable; open it with FI_WRITE");
    fabric_lock(eq->waitable.fabric);
    bool added = append_event(eq, &(struct eq_event){ .type = type }, 0, data, length);
    fabric_unlock(eq->waitable.fabric);
    return added ? (ssize_t)length : -FI_ENOMEM;
}

static const char *eq_strerror(struct fid_eq *api, int error, const void *data, char *buffer,
                               size_t room)
{
    (void)api, (void)data;
    return describe_error(error, buffer, room);
}

static int eq_control(struct fid *fid, int command, void *argument)
{
    return waitable_control(&OWNER_OF(fid, struct eq, api)->waitable, command, argument);
}

static int eq_close(struct fid *fid)
{
    struct eq *eq = OWNER_OF(fid, struct eq, api);

    if (eq->users)
        return fail(-FI_EBUSY, "the event queue is bound; close its endpoints first");
    eq_forget(eq, NULL);
    free(eq->last_error);
    waitable_close(&eq->waitable);
    eq->waitable.fabric->users--;
    free(eq);
    return 0;
}

static struct fi_ops eq_fid_ops = FID_OPS(eq_close, UNSUPPORTED, eq_control);

static struct fi_ops_eq eq_ops = {
    .size = sizeof eq_ops,
    .read = eq_read,
    .readerr = eq_readerr,
    .write = eq_write,
    .sread = eq_sread,
    .strerror = eq_strerror,
};

int eq_open(struct fid_fabric *api, struct fi_eq_attr *attr, struct fid_eq **result, void *context)
{
    struct fabric *fabric = OWNER_OF(api, struct fabric, api);
    struct waitable waitable;
    int error = waitable_init(&waitable, fabric, attr->wait_obj);

    if (error)
        return error;
    struct eq *eq = malloc(sizeof *eq);
    if (!eq)
        return -FI_ENOMEM;
    *eq = (struct eq){ .api = { { FI_CLASS_EQ, context, &eq_fid_ops }, &eq_ops },
                       .waitable = waitable,
                       .writable = attr->flags & FI_WRITE };
    STAILQ_INIT(&eq->events);
    fabric->users++;
    *result = &eq->api;
    return 0;
}
