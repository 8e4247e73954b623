/* SPDX-License-Identifier: BSD-3-Clause */
/* Endpoints: synchronous ids that are set up in one call. */
#include "cm.h"

#include <stdlib.h>

enum { RESOLVE_TIMEOUT_MS = 2000 };

static int set_up_passive(struct rdma_cm_id *id, const struct rdma_addrinfo *info,
                          struct ibv_pd *pd, const struct ibv_qp_init_attr *attr)
{
    struct id *self = id_of(id);

    if (rdma_bind_addr(id, info->ai_src_addr))
        return -1;
    if (pd)
        id->pd = pd;
    if (!attr)
        return 0;
    if (!(self->qp_template = malloc(sizeof *attr)))
        return -1;
    *self->qp_template = *attr;
    self->qp_template->qp_type = id->qp_type;
    return 0;
}

static int set_up_active(struct rdma_cm_id *id, const struct rdma_addrinfo *info, struct ibv_pd *pd,
                         struct ibv_qp_init_attr *attr)
{
    if (rdma_resolve_addr(id, info->ai_src_addr, info->ai_dst_addr, RESOLVE_TIMEOUT_MS) ||
        rdma_resolve_route(id, RESOLVE_TIMEOUT_MS))
        return -1;
    if (!attr)
        return 0;
    attr->qp_type = id->qp_type;
    return rdma_create_qp(id, pd, attr);
}

static int fail_and_destroy(struct rdma_cm_id *id)
{
    int error = errno;

    rdma_destroy_ep(id);
    return result_of(error);
}

int rdma_create_ep(struct rdma_cm_id **id, struct rdma_addrinfo *res, struct ibv_pd *pd,
                   struct ibv_qp_init_attr *qp_init_attr)
{
    struct rdma_cm_id *created;

    if (rdma_create_id(NULL, &created, NULL, (enum rdma_port_space)res->ai_port_space))
        return -1;
    if (res->ai_qp_type)
        created->qp_type = (enum ibv_qp_type)res->ai_qp_type;
    if (res->ai_flags & RAI_PASSIVE ? set_up_passive(created, res, pd, qp_init_attr)
                                    : set_up_active(created, res, pd, qp_init_attr))
        return fail_and_destroy(created);
    *id = created;
    return 0;
}

void rdma_destroy_ep(struct rdma_cm_id *id)
{
    rdma_destroy_qp(id);
    rdma_destroy_srq(id);
    rdma_destroy_id(id);
}

/* The new id keeps the event. It becomes that id's own, so the listener can be destroyed first. */
static int pass_event_on(struct event *event)
{
    struct id *id = id_of(event->cm.id);

    event->owner->events_taken--;
    event->owner = id;
    id->events_taken++;
    id->cm.event = &event->cm;
    return 0;
}

int rdma_get_request(struct rdma_cm_id *listen, struct rdma_cm_id **id)
{
    struct id *listener = id_of(listen);
    struct rdma_cm_event *event;

    if (!listener->is_synchronous || listener->state != ID_LISTENING)
        return result_of(REFUSE(EINVAL, "rdma_get_request() needs a synchronous id that listens"));
    if (rdma_get_cm_event(listen->channel, &event))
        return -1;
    if (event->event != RDMA_CM_EVENT_CONNECT_REQUEST) {
        rdma_ack_cm_event(event);
        return result_of(REFUSE(EINVAL, "the listener's next event is no connection request"));
    }
    struct rdma_cm_id *created = event->id;
    if (LOCKED(listener->engine, pass_event_on((struct event *)event)))
        return -1;
    if (listener->qp_template) {
        struct ibv_qp_init_attr attr = *listener->qp_template;

        if (rdma_create_qp(created, listen->pd, &attr))
            return fail_and_destroy(created);
    }
    *id = created;
    return 0;
}
