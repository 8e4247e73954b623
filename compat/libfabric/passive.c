/* SPDX-License-Identifier: BSD-3-Clause */
/* Passive endpoints, which listen for connected endpoints and report their requests. */
#include "endpoint.h"

#include <stdlib.h>

struct passive {
    struct fid_pep api;
    struct fabric *fabric;
    struct fi_info *info; /* the model for that of each request */
    struct eq *eq;
    name_t name;
    weft_listener *listener;
};

/* The `handle` of an FI_CONNREQ. fi_endpoint(), fi_reject() or fi_close() frees it. */
struct request_handle {
    struct fid fid;
    weft_request *request;
};

int listen_at(struct fabric *fabric, name_t *name, struct fid *owner, weft_listener **listener)
{
    const weft_listen_options options = { .size = sizeof options, .user = owner };
    weft_listener_info info = { .size = sizeof info };
    char address[WEFT_ADDRESS_SIZE];

    name_to_text(*name, address);
    int status = weft_listen(fabric->queue, address, &options, listener);
    if (status < 0)
        return error_from_call(status);
    weft_listener_query(*listener, &info);
    *name |= info.port;
    return 0;
}

/* ---- Requests ---- */

weft_request *passive_take_request(struct fid *handle)
{
    weft_request *request = OWNER_OF(handle, struct request_handle, fid)->request;

    free(handle);
    return request;
}

static int request_close(struct fid *handle)
{
    weft_reject(passive_take_request(handle), NULL, 0);
    return 0;
}

static struct fi_ops request_fid_ops = FID_OPS(request_close, UNSUPPORTED, UNSUPPORTED);

static int describe_request(const struct passive *passive, const weft_event *event,
                            struct fi_info *info)
{
    name_t peer = ((const struct hello *)event->data)->name;
    weft_conn_info route = { .size = sizeof route };

    if (!name_has_port(peer) && weft_request_query(event->request, &route) == WEFT_OK)
        peer = name_from_text(route.peer);
    struct sockaddr_in local = name_to_address(passive->name);
    struct sockaddr_in remote = name_to_address(peer);
    int error = info_set_address(&info->src_addr, &info->src_addrlen, &local);
    return error ? error : info_set_address(&info->dest_addr, &info->dest_addrlen, &remote);
}

void passive_on_request(struct fid *owner, const weft_event *event)
{
    struct passive *passive = OWNER_OF(owner, struct passive, api);
    struct request_handle *handle = malloc(sizeof *handle);
    struct fi_info *info = fi_dupinfo(passive->info);

    if (handle && info && describe_request(passive, event, info) == 0) {
        *handle =
            (struct request_handle){ { FI_CLASS_CONNREQ, NULL, &request_fid_ops }, event->request };
        info->handle = &handle->fid;
        if (eq_push(passive->eq, FI_CONNREQ, owner, info, (struct hello *)event->data + 1,
                    event->length - sizeof(struct hello)) == 0)
            return;
    }
    weft_reject(event->request, NULL, 0);
    fi_freeinfo(info);
    free(handle);
}

static int passive_reject(UNUSED struct fid_pep *api, struct fid *handle, const void *data,
                          size_t length)
{
    if (!handle || handle->fclass != FI_CLASS_CONNREQ)
        return fail(-FI_EINVAL, "fi_reject() takes the handle of an FI_CONNREQ");
    return error_from_status(
        weft_reject(passive_take_request(handle), data, min_size(length, CM_DATA_SIZE)));
}

/* ---- The passive endpoint ---- */

static int passive_listen(struct fid_pep *api)
{
    struct passive *passive = OWNER_OF(api, struct passive, api);

    if (!passive->eq)
        return fail(-FI_ENOEQ, "bind an event queue before fi_listen()");
    if (passive->listener)
        return 0;
    fabric_lock(passive->fabric);
    int error = listen_at(passive->fabric, &passive->name, &api->fid, &passive->listener);
    fabric_unlock(passive->fabric);
    return error;
}

static int passive_setname(struct fid *fid, void *address, size_t length)
{
    struct passive *passive = OWNER_OF(fid, struct passive, api);

    if (passive->listener)
        return fail(-FI_EOPBADSTATE, "call fi_setname() before fi_listen()");
    return name_copy_in(address, length, &passive->name);
}

name_t passive_name(struct fid *fid)
{
    return OWNER_OF(fid, struct passive, api)->name;
}

static int passive_getname(struct fid *fid, void *address, size_t *length)
{
    return name_copy_out(passive_name(fid), address, length);
}

int get_cm_option(UNUSED struct fid *fid, int level, int name, void *value, size_t *length)
{
    if (level != FI_OPT_ENDPOINT || name != FI_OPT_CM_DATA_SIZE)
        return -FI_ENOPROTOOPT;
    return size_copy_out(CM_DATA_SIZE, value, length);
}

static int passive_bind(struct fid *fid, struct fid *other, UNUSED uint64_t flags)
{
    struct passive *passive = OWNER_OF(fid, struct passive, api);

    if (other->fclass != FI_CLASS_EQ || passive->eq)
        return fail(-FI_EINVAL, "a passive endpoint takes one event queue, and nothing else");
    passive->eq = OWNER_OF(other, struct eq, api);
    passive->eq->users++;
    return 0;
}

/* Weft's listeners have no backlog to set. */
static int passive_control(UNUSED struct fid *fid, int command, UNUSED void *argument)
{
    return command == FI_BACKLOG ? 0 : -FI_ENOSYS;
}

static int passive_close(struct fid *fid)
{
    struct passive *passive = OWNER_OF(fid, struct passive, api);

    fabric_lock(passive->fabric);
    if (passive->listener)
        weft_listener_close(passive->listener);
    eq_unbind(passive->eq, fid);
    fabric_unlock(passive->fabric);
    passive->fabric->users--;
    fi_freeinfo(passive->info);
    free(passive);
    return 0;
}

static struct fi_ops passive_fid_ops = FID_OPS(passive_close, passive_bind, passive_control);

static struct fi_ops_ep passive_ops = {
    .size = sizeof passive_ops,
    .cancel = UNSUPPORTED,
    .getopt = get_cm_option,
    .setopt = UNSUPPORTED,
    .tx_ctx = UNSUPPORTED,
    .rx_ctx = UNSUPPORTED,
    .rx_size_left = UNSUPPORTED,
    .tx_size_left = UNSUPPORTED,
};

static struct fi_ops_cm passive_cm_ops = {
    .size = sizeof passive_cm_ops,
    .setname = passive_setname,
    .getname = passive_getname,
    .getpeer = UNSUPPORTED,
    .connect = UNSUPPORTED,
    .listen = passive_listen,
    .accept = UNSUPPORTED,
    .reject = passive_reject,
    .shutdown = UNSUPPORTED,
    .join = UNSUPPORTED,
};

int passive_open(struct fid_fabric *api, struct fi_info *info, struct fid_pep **result,
                 void *context)
{
    name_t name;
    int error = name_copy_in(info->src_addr, info->src_addrlen, &name);
    if (error)
        return error;
    struct passive *passive = malloc(sizeof *passive);
    struct fi_info *model = fi_dupinfo(info);
    if (!passive || !model) {
        free(passive);
        fi_freeinfo(model);
        return -FI_ENOMEM;
    }
    *passive = (struct passive){
        .api = { { FI_CLASS_PEP, context, &passive_fid_ops }, &passive_ops, &passive_cm_ops },
        .fabric = OWNER_OF(api, struct fabric, api),
        .info = model,
        .name = name,
    };
    passive->fabric->users++;
    *result = &passive->api;
    return 0;
}
