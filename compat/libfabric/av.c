/* SPDX-License-Identifier: BSD-3-Clause */
/* Address vectors, and the names that they hold. Inserting an address sends nothing. */
#include "address.h"
#include "provider.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>

/* ---- Names ---- */

name_t name_from_address(const struct sockaddr_in *address)
{
    return (name_t)ntohl(address->sin_addr.s_addr) << 16 | ntohs(address->sin_port);
}

struct sockaddr_in name_to_address(name_t name)
{
    return (struct sockaddr_in){ .sin_family = AF_INET,
                                 .sin_port = htons((uint16_t)name),
                                 .sin_addr.s_addr = htonl((uint32_t)(name >> 16)) };
}

void name_to_text(name_t name, char text[WEFT_ADDRESS_SIZE])
{
    struct sockaddr_in address = name_to_address(name);
    struct sockaddr_storage storage = { 0 };

    memcpy(&storage, &address, sizeof address);
    address_format(&storage, text);
}

/* NO_NAME unless the bytes, which need not be aligned, are an IPv4 address. */
static name_t name_from_bytes(const void *bytes)
{
    struct sockaddr_in address;

    memcpy(&address, bytes, sizeof address);
    return address.sin_family == AF_INET ? name_from_address(&address) : NO_NAME;
}

static name_t name_from_node(const char *node, const char *service)
{
    struct sockaddr_storage address;

    return node && address_resolve(node, service, &address) == 0 ? name_from_bytes(&address)
                                                                 : NO_NAME;
}

name_t name_from_text(const char *text)
{
    char host[INET_ADDRSTRLEN], port[sizeof "65535"];

    return sscanf(text, "%15[0-9.]:%5[0-9]", host, port) == 2 ? name_from_node(host, port)
                                                              : NO_NAME;
}

int name_copy_out(name_t name, void *address, size_t *length)
{
    struct sockaddr_in whole = name_to_address(name);
    size_t room = *length;

    *length = sizeof whole;
    if (room && address)
        memcpy(address, &whole, min_size(room, sizeof whole));
    return room < sizeof whole ? -FI_ETOOSMALL : 0;
}

int name_copy_in(const void *address, size_t length, name_t *name)
{
    struct sockaddr_in wanted = { .sin_family = AF_INET };

    if (address && length >= sizeof wanted)
        memcpy(&wanted, address, sizeof wanted);
    if (address && (length < sizeof wanted || wanted.sin_family != AF_INET))
        return fail(-FI_EINVAL, "an address must be a struct sockaddr_in");
    int error = info_local_address(&wanted, &wanted);
    if (!error)
        *name = name_from_address(&wanted);
    return error;
}

/* ---- Address vectors ---- */

static struct av *av_of(struct fid_av *api)
{
    return OWNER_OF(api, struct av, api);
}

/* Takes the lowest free index, as FI_AV_TABLE demands. */
static int add_name(struct av *av, name_t name, fi_addr_t *address)
{
    if (!(name >> 16))
        return fail(-FI_EADDRNOTAVAIL, "not the name of an endpoint; use that of fi_getname()");
    while (av->first_free < av->count && av->names[av->first_free] != NO_NAME)
        av->first_free++;
    if (av->first_free == av->capacity) {
        size_t capacity = 2 * av->capacity + 16;
        name_t *names = reallocarray(av->names, capacity, sizeof *names);
        if (!names)
            return -FI_ENOMEM;
        av->names = names;
        av->capacity = capacity;
    }
    av->count += av->first_free == av->count;
    av->names[av->first_free] = name;
    *address = av->first_free;
    return 0;
}

/* Inserts name number `index` of a call, and reports it in the call's arrays. True on success. */
static bool insert_name(struct av *av, name_t name, size_t index, fi_addr_t *addresses,
                        uint64_t flags, int *errors)
{
    fi_addr_t address = FI_ADDR_NOTAVAIL;

    fabric_lock(av->domain->fabric);
    int error = add_name(av, name, &address);
    fabric_unlock(av->domain->fabric);
    if (addresses)
        addresses[index] = address;
    if (flags & FI_SYNC_ERR)
        errors[index] = -error;
    return !error;
}

#define INSERT_FLAGS (FI_MORE | FI_SYNC_ERR)

static int av_insert(struct fid_av *api, const void *names, size_t count, fi_addr_t *addresses,
                     uint64_t flags, void *context)
{
    int inserted = 0;

    if (flags & ~INSERT_FLAGS)
        return -FI_EBADFLAGS;
    for (size_t i = 0; i < count; i++) {
        name_t name = name_from_bytes((const char *)names + i * sizeof(struct sockaddr_in));
        inserted += insert_name(av_of(api), name, i, addresses, flags, context);
    }
    return inserted;
}

/* Inserts consecutive ports of consecutive IP addresses. */
static int av_insertsym(struct fid_av *api, const char *node, size_t nodes, const char *service,
                        size_t services, fi_addr_t *addresses, uint64_t flags, void *context)
{
    struct in_addr numeric;
    int inserted = 0;

    if (flags & ~INSERT_FLAGS)
        return -FI_EBADFLAGS;
    if (!node || (nodes > 1 && inet_pton(AF_INET, node, &numeric) != 1))
        return fail(-FI_EINVAL, "a range of nodes must start at a numeric IPv4 address");
    name_t first = name_from_node(node, service);
    for (size_t i = 0; i < nodes * services; i++) {
        name_t name = first ? first + (i / services << 16) + i % services : NO_NAME;
        inserted += insert_name(av_of(api), name, i, addresses, flags, context);
    }
    return inserted;
}

static int av_insertsvc(struct fid_av *api, const char *node, const char *service,
                        fi_addr_t *address, uint64_t flags, void *context)
{
    return av_insertsym(api, node, 1, service, 1, address, flags, context);
}

static int av_remove(struct fid_av *api, fi_addr_t *addresses, size_t count, uint64_t flags)
{
    struct av *av = av_of(api);
    int error = 0;

    if (flags)
        return -FI_EBADFLAGS;
    fabric_lock(av->domain->fabric);
    for (size_t i = 0; i < count; i++) {
        if (av_name(av, addresses[i]) == NO_NAME) {
            error = fail(-FI_EINVAL, "the address to remove is not in the address vector");
            continue;
        }
        av->names[addresses[i]] = NO_NAME;
        av->first_free = min_size(av->first_free, addresses[i]);
    }
    fabric_unlock(av->domain->fabric);
    return error;
}

static int av_lookup(struct fid_av *api, fi_addr_t address, void *buffer, size_t *length)
{
    struct av *av = av_of(api);

    fabric_lock(av->domain->fabric);
    name_t name = av_name(av, address);
    fabric_unlock(av->domain->fabric);
    if (name == NO_NAME)
        return -FI_EINVAL;
    name_copy_out(name, buffer, length); /* here, a short buffer is no error */
    return 0;
}

static const char *av_straddr(struct fid_av *api, const void *address, char *buffer, size_t *length)
{
    char text[WEFT_ADDRESS_SIZE];

    (void)api;
    name_to_text(name_from_bytes(address), text);
    *length = (size_t)snprintf(buffer, *length, "fi_sockaddr_in://%s", text) + 1;
    return buffer;
}

static int av_close(struct fid *fid)
{
    struct av *av = OWNER_OF(fid, struct av, api);

    if (av->users)
        return fail(-FI_EBUSY, "the address vector is bound; close its endpoints first");
    av->domain->users--;
    free(av->names);
    free(av);
    return 0;
}

static struct fi_ops av_fid_ops = FID_OPS(av_close, UNSUPPORTED, UNSUPPORTED);

static struct fi_ops_av av_ops = {
    .size = sizeof av_ops,
    .insert = av_insert,
    .insertsvc = av_insertsvc,
    .insertsym = av_insertsym,
    .remove = av_remove,
    .lookup = av_lookup,
    .straddr = av_straddr,
    .av_set = UNSUPPORTED,
};

int av_open(struct fid_domain *api, struct fi_av_attr *attr, struct fid_av **result, void *context)
{
    if (attr->name || attr->rx_ctx_bits || attr->flags & ~FI_SYMMETRIC)
        return fail(-FI_ENOSYS, "shared and asynchronous address vectors are not offered");
    struct av *av = malloc(sizeof *av);
    if (!av)
        return -FI_ENOMEM;
    *av = (struct av){ .api = { { FI_CLASS_AV, context, &av_fid_ops }, &av_ops },
                       .domain = OWNER_OF(api, struct domain, api) };
    if (attr->type == FI_AV_UNSPEC)
        attr->type = FI_AV_TABLE;
    av->domain->users++;
    *result = &av->api;
    return 0;
}
