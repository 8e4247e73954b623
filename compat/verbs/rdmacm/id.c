/* SPDX-License-Identifier: BSD-3-Clause */
/* The life of an id. */
#include "cm.h"

#include <stdlib.h>

enum { DEFAULT_ACK_TIMEOUT = 17 };

/* Takes a reference to `channel`, or makes one for a synchronous id. Null on failure. */
static struct channel *hold_channel(struct engine *engine, struct channel *channel)
{
    if (!channel)
        return channel_create(engine);
    channel->references++;
    return channel;
}

struct id *id_create(struct engine *engine, struct channel *channel, void *context,
                     enum rdma_port_space space)
{
    bool is_datagram = space == RDMA_PS_UDP || space == RDMA_PS_IPOIB;
    struct id *id = malloc(sizeof *id);
    struct channel *held = id ? hold_channel(engine, channel) : NULL;

    if (!held) {
        free(id);
        return NULL;
    }
    *id = (struct id){
        .cm = { .channel = &held->cm,
                .context = context,
                .ps = space,
                .qp_type = is_datagram ? IBV_QPT_UD : IBV_QPT_RC },
        .engine = engine,
        .is_synchronous = !channel,
        .ack_timeout = DEFAULT_ACK_TIMEOUT,
        .own = { TERMS_MAGIC, (uint16_t)space },
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .acknowledged = PTHREAD_COND_INITIALIZER,
    };
    return id;
}

void id_set_route(struct id *id)
{
    struct rdma_ib_addr *ends = &id->cm.route.addr.addr.ibaddr;

    id->path = (struct ibv_sa_path_rec){ .dgid = ends->dgid,
                                         .sgid = ends->sgid,
                                         .hop_limit = HOP_LIMIT,
                                         .traffic_class = id->traffic_class,
                                         .reversible = 1,
                                         .numb_path = 1,
                                         .pkey = DEFAULT_PKEY,
                                         .mtu = IBV_MTU_4096,
                                         .rate = IBV_RATE_100_GBPS };
    id->cm.route.path_rec = &id->path;
    id->cm.route.num_paths = 1;
}

void id_take_terms(struct id *id, const struct terms *peer)
{
    id->peer = *peer;
    id->has_peer_terms = true;
    id->own.responder_resources = peer->initiator_depth;
    id->own.initiator_depth = peer->responder_resources;
    id->cm.route.addr.addr.ibaddr.dgid = peer->gid;
    id_set_route(id);
}

struct id *id_create_for(const struct event *request)
{
    const struct id *listener = request->owner;
    const struct terms *peer = &request->terms;
    struct channel *channel = listener->is_synchronous ? NULL : channel_of(listener->cm.channel);
    struct id *id = id_create(listener->engine, channel, listener->cm.context, listener->cm.ps);

    if (!id)
        return NULL;
    id->cm.qp_type = peer->qp_type;
    id->cm.route.addr.src_sin6 = peer->destination.v6;
    id->cm.route.addr.dst_sin6 = peer->source.v6;
    if (device_attach(id)) {
        channel_release(channel_of(id->cm.channel));
        free(id);
        return NULL;
    }
    id->state = ID_REQUESTED;
    id->request = request->request;
    id->traffic_class = listener->traffic_class;
    id->own.retry_count = peer->retry_count;
    id_take_terms(id, peer);
    return id;
}

int id_open_conn(struct id *id)
{
    const weft_conn_options options = { .size = sizeof options, .user = id };
    int status = weft_conn_open(id->engine->queue, &options, &id->conn);

    return status < 0 ? engine_refusal(status, "open a connection") : 0;
}

void id_hang_up(struct id *id)
{
    if (id->request)
        request_reject(id->request, REJECTED_BY_PROGRAM, NULL);
    if (id->conn)
        weft_conn_close(id->conn);
    id->request = NULL;
    id->conn = NULL;
    id->state = ID_OVER;
}

void id_confirm(struct id *id, uint8_t reason)
{
    if (id->state != ID_RESPONDED)
        return;
    id->own.reason = reason;
    weft_send(id->conn, &id->own, sizeof id->own, 0, WEFT_SILENT | WEFT_COPY);
    id->state = ID_ESTABLISHED;
    if (reason)
        id_hang_up(id);
}

static int detach_id(struct id *id)
{
    id_hang_up(id);
    if (id->listener)
        weft_listener_close(id->listener);
    event_move_all(id, NULL);
    channel_release(channel_of(id->cm.channel));
    return 0;
}

int rdma_ack_cm_event(struct rdma_cm_event *event)
{
    if (!event)
        return result_of(REFUSE(EINVAL, "the event to acknowledge is null"));
    struct id *id = ((struct event *)event)->owner;
    free(event);
    acknowledge(&id->mutex, &id->acknowledged, &id->events_acknowledged, 1);
    return 0;
}

void id_drop_event(struct id *id)
{
    if (id->cm.event)
        rdma_ack_cm_event(id->cm.event);
    id->cm.event = NULL;
}

int rdma_destroy_id(struct rdma_cm_id *id)
{
    struct id *self = id_of(id);

    if (LOCKED(self->engine, detach_id(self)))
        return -1;
    id_drop_event(self);
    await_acknowledgements(&self->mutex, &self->acknowledged, &self->events_acknowledged,
                           self->events_taken, "rdma_ack_cm_event");
    free(self->qp_template);
    free(self->query);
    free(self);
    return 0;
}

static int migrate_id(struct id *id, struct channel *wanted)
{
    struct channel *old = channel_of(id->cm.channel);

    if (id->is_synchronous && !wanted)
        return REFUSE(EINVAL, "the id is synchronous already");
    if (wanted == old)
        return 0;
    struct channel *channel = hold_channel(id->engine, wanted);
    if (!channel)
        return errno;
    event_move_all(id, channel);
    channel_release(old);
    id->cm.channel = &channel->cm;
    id->is_synchronous = !wanted;
    id_drop_event(id);
    return 0;
}

int rdma_migrate_id(struct rdma_cm_id *id, struct rdma_event_channel *channel)
{
    return result_of(LOCKED(id_of(id)->engine, migrate_id(id_of(id), channel_of(channel))));
}

/* A port can always be reused, and an IPv6 listener always takes IPv4 too. */
int rdma_set_option(struct rdma_cm_id *id, int level, int optname, void *optval, size_t optlen)
{
    bool is_byte = optname == RDMA_OPTION_ID_TOS || optname == RDMA_OPTION_ID_ACK_TIMEOUT;

    if (level != RDMA_OPTION_ID || optname < 0 || optname > RDMA_OPTION_ID_ACK_TIMEOUT)
        return result_of(REFUSE(ENOSYS, "weft0 has no option %d at level %d", optname, level));
    if (!optval || optlen != (is_byte ? 1 : sizeof(int)))
        return result_of(
            REFUSE(EINVAL, "option %d takes %s", optname, is_byte ? "a byte" : "an int"));
    if (optname == RDMA_OPTION_ID_TOS)
        id_of(id)->traffic_class = *(uint8_t *)optval;
    else if (optname == RDMA_OPTION_ID_ACK_TIMEOUT)
        id_of(id)->ack_timeout = *(uint8_t *)optval;
    return 0;
}

/* The device has no enhanced connection establishment, so the peer always shows no options. */
int rdma_set_local_ece(struct rdma_cm_id *id, struct ibv_ece *ece)
{
    return result_of(id && ece ? 0 : REFUSE(EINVAL, "the id or the ECE is null"));
}

int rdma_get_remote_ece(struct rdma_cm_id *id, struct ibv_ece *ece)
{
    if (rdma_set_local_ece(id, ece))
        return -1;
    *ece = (struct ibv_ece){ 0 };
    return 0;
}
