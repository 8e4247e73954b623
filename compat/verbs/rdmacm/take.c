/* SPDX-License-Identifier: BSD-3-Clause */
/* Handing events to the program. As in librdmacm, taking a response also connects the id's QP. */
#include "cm.h"

#include <stdlib.h>

static void describe_terms(struct event *event, uint8_t private_data_size)
{
    const struct id *id = id_of(event->cm.id);
    const struct terms *terms = &event->terms;

    if (id_is_datagram(id))
        event->cm.param.ud =
            (struct rdma_ud_param){ terms->private_data, private_data_size, qp_peer_address(id),
                                    terms->qp_num, RDMA_UDP_QKEY };
    else
        event->cm.param.conn =
            (struct rdma_conn_param){ terms->private_data,
                                      private_data_size,
                                      .responder_resources = terms->initiator_depth,
                                      .initiator_depth = terms->responder_resources,
                                      terms->flow_control,
                                      terms->retry_count,
                                      terms->rnr_retry_count,
                                      terms->srq,
                                      terms->qp_num };
}

static int take_request(struct event *event)
{
    struct id *id = id_create_for(event);

    if (!id) {
        int error = errno;

        request_reject(event->request, REJECTED_BY_PROGRAM, NULL);
        return errno = error;
    }
    event->cm.listen_id = &event->owner->cm;
    event->cm.id = &id->cm;
    describe_terms(event, id_is_datagram(id) ? UD_CONNECT_DATA : CONNECT_DATA);
    return 0;
}

/* Without a queue pair of the id's own, the program connects one and calls rdma_establish(). */
static void take_response(struct event *event)
{
    struct id *id = event->owner;

    if (!id->cm.qp)
        return;
    int error = qp_connect(id);
    event->cm.event = error ? RDMA_CM_EVENT_CONNECT_ERROR : RDMA_CM_EVENT_ESTABLISHED;
    event->cm.status = -error;
    id_confirm(id, error ? REJECTED_BY_PROGRAM : 0);
}

static int prepare_event(struct event *event)
{
    struct id *id = event->owner;
    enum rdma_cm_event_type type = event->cm.event;

    if (type == RDMA_CM_EVENT_CONNECT_REQUEST && take_request(event))
        return errno;
    if (type != RDMA_CM_EVENT_CONNECT_REQUEST && event->terms.magic)
        describe_terms(event, id_is_datagram(id)    ? UD_ANSWER_DATA
                              : event->terms.reason ? REJECT_DATA
                                                    : ACCEPT_DATA);
    if (type == RDMA_CM_EVENT_CONNECT_RESPONSE)
        take_response(event);
    id->events_taken++;
    return 0;
}

/* The copy is made after the wait, which pthread_cancel() may end. */
static int hand_over(const struct event *next, struct rdma_cm_event **taken)
{
    struct event *event = malloc(sizeof *event);

    if (!event) {
        event_put(next);
        return ENOMEM;
    }
    *event = *next;
    int error = prepare_event(event);
    if (error)
        free(event);
    else
        *taken = &event->cm;
    return error;
}

int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
    struct channel *self = channel_of(channel);
    struct event next;

    if (!channel || !event)
        return result_of(REFUSE(EINVAL, "the channel, or the place for the event, is null"));
    struct engine *engine = self->engine;
    if (mailbox_take(&self->events, engine, &next))
        return -1;
    struct ibv_qp *rejected = next.cm.event == RDMA_CM_EVENT_REJECTED ? next.owner->cm.qp : NULL;
    if (engine_unlock(engine, hand_over(&next, event)))
        return -1;
    if (rejected)
        qp_flush(rejected);
    return 0;
}

int id_complete(struct id *id, int error)
{
    bool waits = id->is_synchronous;

    if (engine_unlock(id->engine, error) || !waits)
        return result_of(error);
    id_drop_event(id);
    if (rdma_get_cm_event(id->cm.channel, &id->cm.event))
        return -1;
    if (id->cm.event->event == RDMA_CM_EVENT_REJECTED)
        return result_of(ECONNREFUSED);
    return result_of(abs(id->cm.event->status));
}
