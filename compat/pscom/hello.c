/* SPDX-License-Identifier: BSD-3-Clause */
/* Builds and reads the hello, the private data of the handshake. */
#include "hello.h"

#include "settings.h"

struct identity identity_of(const pscom_con_info_t *info)
{
    struct identity identity = { .node = info->node_id, .port = info->tcp.portno };
    memcpy(identity.name, info->name, sizeof identity.name);
    return identity;
}

struct hello hello_of(const struct connection *con)
{
    const pscom_con_info_t *own = &con->public.socket->local_con_info;
    return (struct hello){
        .magic = HELLO_MAGIC,
        .flags = (con->on_demand ? HELLO_ON_DEMAND : 0U) | (settings.raw_rma ? HELLO_RAW_RMA : 0U),
        .types = con->types,
        .identity = identity_of(own),
        .rank = own->rank,
        .id = con->id,
    };
}

bool hello_read(const weft_event *event, struct hello *hello)
{
    if (event->length < sizeof *hello) /* longer is fine: an adapter pads private data */
        return false;
    memcpy(hello, event->data, sizeof *hello);
    return hello->magic == HELLO_MAGIC;
}

void hello_apply(struct connection *con, const struct hello *hello)
{
    pscom_con_info_t *peer = &con->public.remote_con_info;

    memcpy(peer->name, hello->identity.name, sizeof peer->name);
    peer->node_id = hello->identity.node;
    peer->tcp.portno = hello->identity.port;
    peer->id = (void *)(uintptr_t)hello->id;
    if (hello->rank != PSCOM_RANK_UNDEFINED)
        peer->rank = hello->rank;
    con->peer_allows_raw = hello->flags & HELLO_RAW_RMA;
}
