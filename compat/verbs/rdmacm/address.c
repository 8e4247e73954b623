/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Binding, listening and resolving. RDMA's ports are apart from TCP's, and a program may listen at
 * the same number in both. So each port space lies at a fixed offset among the TCP ports.
 */
#include "cm.h"

#include "address.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    DEFAULT_OFFSET = 9100,
    FIRST_PORT = 1024, /* the offset wraps round within the ports that need no privilege */
    PORT_COUNT = 65536 - FIRST_PORT,
    FIRST_SOURCE_PORT = 32768,
};

/* Negative if the setting is wrong. */
static long offset_of(enum rdma_port_space space)
{
    const char *setting = secure_getenv("WEFT_VERBS_PORT_OFFSET");
    char *end = NULL;
    long offset = setting && *setting ? strtol(setting, &end, 10) : DEFAULT_OFFSET;

    if (offset < 0 || offset >= PORT_COUNT || (end && *end)) {
        log_warn("WEFT_VERBS_PORT_OFFSET is '%s'; choose a number from 0 to %d", setting,
                 PORT_COUNT - 1);
        return -1;
    }
    return offset * (space == RDMA_PS_TCP ? 1 : space == RDMA_PS_IB ? 3 : 2) % PORT_COUNT;
}

static __be16 shift_port(uint32_t port, long offset)
{
    return htons((uint16_t)(FIRST_PORT + (port + PORT_COUNT - FIRST_PORT + offset) % PORT_COUNT));
}

/* The port is at the same place in an IPv4 and an IPv6 address. */
static __be16 *port_in(void *address)
{
    return &((struct sockaddr_in *)address)->sin_port;
}

__be16 rdma_get_src_port(struct rdma_cm_id *id)
{
    return *port_in(&id->route.addr.src_addr);
}

__be16 rdma_get_dst_port(struct rdma_cm_id *id)
{
    return *port_in(&id->route.addr.dst_addr);
}

static int copy_address(struct sockaddr_storage *to, const struct sockaddr *from)
{
    if (!from)
        return REFUSE(EINVAL, "the address is null");
    if (from->sa_family != AF_INET && from->sa_family != AF_INET6)
        return REFUSE(EAFNOSUPPORT, "weft0 takes IPv4 and IPv6 addresses, not family %u",
                      from->sa_family);
    *to = (struct sockaddr_storage){ 0 };
    memcpy(to, from,
           from->sa_family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6));
    return 0;
}

static bool is_wildcard(const struct sockaddr_storage *address)
{
    const union ip_address *ip = (const void *)address;

    return address->ss_family == AF_INET6 ? IN6_IS_ADDR_UNSPECIFIED(&ip->v6.sin6_addr)
                                          : !ip->v4.sin_addr.s_addr;
}

int address_of_listener(const struct id *id, struct sockaddr_storage address,
                        char text[WEFT_ADDRESS_SIZE])
{
    long offset = offset_of(id->cm.ps);

    if (offset < 0)
        return errno = EINVAL;
    if (*port_in(&address))
        *port_in(&address) = shift_port(ntohs(*port_in(&address)), offset);
    address_format(&address, text);
    return 0;
}

/* ---- Binding and listening ---- */

static int bind_id(struct id *id, const struct sockaddr *wanted)
{
    const weft_listen_options options = { .size = sizeof options, .user = id };
    weft_listener_info info = { .size = sizeof info };
    struct sockaddr_storage address;
    char text[WEFT_ADDRESS_SIZE];

    if (id->state != ID_IDLE)
        return REFUSE(EINVAL, "the id is bound already");
    if (copy_address(&address, wanted) || address_of_listener(id, address, text))
        return errno;
    int status = weft_listen(id->engine->queue, text, &options, &id->listener);
    if (status == WEFT_E_IN_USE)
        return REFUSE(EADDRINUSE,
                      "cannot bind to port %u: its TCP address, %s, is in use; choose "
                      "another port, or change WEFT_VERBS_PORT_OFFSET on every host",
                      ntohs(*port_in(&address)), text);
    if (status < 0)
        return engine_refusal(status, "bind");
    weft_listener_query(id->listener, &info);
    if (!*port_in(&address))
        *port_in(&address) = shift_port(info.port, PORT_COUNT - offset_of(id->cm.ps));
    id->cm.route.addr.src_storage = address;
    id->state = ID_BOUND;
    return is_wildcard(&address) ? 0 : device_attach(id);
}

int rdma_bind_addr(struct rdma_cm_id *id, struct sockaddr *addr)
{
    return result_of(LOCKED(id_of(id)->engine, bind_id(id_of(id), addr)));
}

static int listen_on(struct id *id)
{
    const union ip_address any = { .v4.sin_family = AF_INET };

    if (id->state == ID_IDLE && bind_id(id, &any.any))
        return errno;
    if (id->state > ID_LISTENING)
        return REFUSE(EINVAL, "an id that has resolved an address cannot listen");
    id->state = ID_LISTENING;
    return 0;
}

int rdma_listen(struct rdma_cm_id *id, int backlog)
{
    (void)backlog;
    return result_of(LOCKED(id_of(id)->engine, listen_on(id_of(id))));
}

/* ---- Resolving ---- */

/* A dialler's port is only a name for the listener's program, so no socket holds it. */
static __be16 make_up_port(void)
{
    static unsigned count;

    return htons(
        (uint16_t)(FIRST_SOURCE_PORT + ((unsigned)getpid() * 64 + count++) % FIRST_SOURCE_PORT));
}

/* Keeps what the program has given of the source, and takes the rest from the host's routes. */
static int find_route(struct sockaddr_storage *source, struct sockaddr_storage *destination)
{
    struct sockaddr_storage routed = *destination;
    __be16 port = *port_in(source) ? *port_in(source) : make_up_port();

    if (!address_find_source(&routed))
        return errno;
    if (is_wildcard(destination)) {
        *port_in(&routed) = *port_in(destination);
        *destination = routed; /* the kernel's choice is loopback */
    }
    if (is_wildcard(source))
        *source = routed;
    *port_in(source) = port;
    return 0;
}

static int check_source(struct sockaddr_storage source)
{
    *port_in(&source) = 0;
    if (!source.ss_family || address_is_local(&source))
        return 0;
    return REFUSE(EADDRNOTAVAIL, "the source is no address of this host");
}

static int resolve_address(struct id *id, const struct sockaddr *given_source,
                           const struct sockaddr *given)
{
    struct rdma_addr *route = &id->cm.route.addr;
    struct sockaddr_storage source = route->src_storage, destination;
    bool has_source = id->state == ID_IDLE && given_source && given_source->sa_family;

    if (id->state > ID_BOUND)
        return REFUSE(EINVAL, "the id listens, or has resolved an address already");
    if (copy_address(&destination, given) || (has_source && copy_address(&source, given_source)) ||
        check_source(source))
        return errno;
    int error = find_route(&source, &destination);
    if (error) {
        log_warn("cannot resolve an address: %s", strerror(error));
        return event_raise(id, RDMA_CM_EVENT_ADDR_ERROR, -error, NULL);
    }
    route->src_storage = source;
    route->dst_storage = destination;
    route->addr.ibaddr.dgid = gid_of(&destination);
    if (device_attach(id))
        return errno;
    id->state = ID_ADDRESS_RESOLVED;
    return event_raise(id, RDMA_CM_EVENT_ADDR_RESOLVED, 0, NULL);
}

int rdma_resolve_addr(struct rdma_cm_id *id, struct sockaddr *src_addr, struct sockaddr *dst_addr,
                      int timeout_ms)
{
    (void)timeout_ms;
    return COMPLETED(id_of(id), resolve_address(id_of(id), src_addr, dst_addr));
}

static int resolve_route(struct id *id)
{
    if (id->state != ID_ADDRESS_RESOLVED)
        return REFUSE(EINVAL, "a route can be resolved once, after rdma_resolve_addr()");
    id_set_route(id);
    id->state = ID_ROUTE_RESOLVED;
    return event_raise(id, RDMA_CM_EVENT_ROUTE_RESOLVED, 0, NULL);
}

int rdma_resolve_route(struct rdma_cm_id *id, int timeout_ms)
{
    (void)timeout_ms;
    return COMPLETED(id_of(id), resolve_route(id_of(id)));
}
