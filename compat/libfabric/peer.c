/* SPDX-License-Identifier: BSD-3-Clause */
/* Finds the record of a peer by its name or its address, and dials the peer at the first send. */
#include "background.h"
#include "endpoint.h"

#include <search.h>
#include <stdlib.h>

/* Long enough for a peer on an overloaded host. A port where nothing listens fails at once. */
#define DIAL_TIMEOUT_US INT64_C(60000000)

static int compare_names(const void *a, const void *b)
{
    name_t first = *(const name_t *)a, second = *(const name_t *)b;

    return (first > second) - (first < second);
}

struct peer *peer_find(struct endpoint *endpoint, name_t name)
{
    struct peer **found = tfind(&name, &endpoint->peers_by_name, compare_names);

    return found ? *found : NULL;
}

struct peer *peer_get(struct endpoint *endpoint, name_t name)
{
    struct peer *peer = peer_find(endpoint, name);

    if (peer || !(peer = malloc(sizeof *peer)))
        return peer;
    *peer = (struct peer){ .name = name, .endpoint = endpoint };
    if (!tsearch(peer, &endpoint->peers_by_name, compare_names)) {
        free(peer);
        return NULL;
    }
    lane_init(&peer->ordered, peer);
    lane_init(&peer->reply, peer);
    TAILQ_INIT(&peer->awaiting);
    TAILQ_INIT(&peer->expecting);
    SLIST_INSERT_HEAD(&endpoint->peers, peer, member);
    return peer;
}

void peer_set_died(struct peer *peer, bool has_died)
{
    peer->endpoint->dead_peers += (size_t)has_died - (size_t)peer->has_died;
    peer->has_died = has_died;
}

int peer_dial(struct lane *lane, enum purpose purpose, const void *data, size_t length)
{
    struct peer *peer = lane->peer;
    struct {
        struct hello hello;
        char data[CM_DATA_SIZE];
    } request = { .hello = { HELLO_MAGIC, purpose, peer->endpoint->name } };
    const weft_connect_options options = { .size = sizeof options,
                                           .data = &request,
                                           .length = sizeof request.hello + length,
                                           .timeout_us = DIAL_TIMEOUT_US };
    char address[WEFT_ADDRESS_SIZE];

    if (length)
        memcpy(request.data, data, length);
    name_to_text(peer->name, address);
    int error = lane_open(lane);
    if (error)
        return error;
    int status = weft_connect(lane->conn, address, &options);
    if (status < 0) {
        error = error_from_call(status);
        lane_close(lane);
    } else if (peer->state == PEER_IDLE) {
        peer->state = PEER_DIALLING;
        peer->has_dialled = true;
        peer->dial_deadline = monotonic_us() + DIAL_TIMEOUT_US;
    }
    return error;
}

/* Without memory for the cache, the next call only takes the slow path again. */
static void cache_peer(struct endpoint *endpoint, fi_addr_t address, struct peer *peer)
{
    size_t cached = endpoint->cached_addresses, count = endpoint->av->count;

    if (address >= cached) {
        struct peer **grown =
            reallocarray(endpoint->peers_by_address, count, sizeof(struct peer *));
        if (!grown)
            return;
        memset(grown + cached, 0, (count - cached) * sizeof(struct peer *));
        endpoint->peers_by_address = grown;
        endpoint->cached_addresses = count;
    }
    endpoint->peers_by_address[address] = peer;
}

NOINLINE int peer_resolve_slow(struct endpoint *endpoint, fi_addr_t address, struct peer **peer)
{
    if (!endpoint->is_enabled)
        return fail(-FI_EOPBADSTATE, "the endpoint is not enabled; call fi_enable()");
    if (endpoint->is_connected_type) {
        *peer = endpoint->only_peer;
        return *peer && (*peer)->state != PEER_IDLE ? 0 : -FI_ENOTCONN;
    }

    name_t name = av_name(endpoint->av, address);
    if (name == NO_NAME)
        return fail(-FI_EINVAL, "the destination is not in the address vector");
    if (!(*peer = peer_get(endpoint, name)))
        return -FI_ENOMEM;
    cache_peer(endpoint, address, *peer);
    return (*peer)->state == PEER_IDLE ? peer_dial(&(*peer)->ordered, PURPOSE_ORDERED_LANE, NULL, 0)
                                       : 0;
}

void peers_free(struct endpoint *endpoint)
{
    tdestroy(endpoint->peers_by_name, free);
    free(endpoint->peers_by_address);
}
