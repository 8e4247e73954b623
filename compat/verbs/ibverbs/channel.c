/* SPDX-License-Identifier: BSD-3-Clause */
/* Completion channels. */
#include "adapter.h"

#include <stdlib.h>

static struct channel *channel_of(struct ibv_comp_channel *channel)
{
    return (struct channel *)channel;
}

struct ibv_comp_channel *channel_create(struct adapter *adapter, struct ibv_context *context)
{
    struct channel *channel = malloc(sizeof *channel);
    int fd = channel ? mailbox_open(&channel->events, sizeof(struct cq *)) : -1;

    if (fd < 0) {
        free(channel);
        return NULL;
    }
    channel->ibv = (struct ibv_comp_channel){ context, fd };
    channel->adapter = adapter;
    context_of(context)->objects++;
    return &channel->ibv;
}

static int close_channel(struct channel *channel)
{
    if (channel->ibv.refcnt)
        return REFUSE(EBUSY, "cannot destroy a completion channel that %d CQs still use",
                      channel->ibv.refcnt);
    context_of(channel->ibv.context)->objects--;
    if (mailbox_close(&channel->events))
        free(channel);
    return 0;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
    struct engine *engine = &channel_of(channel)->adapter->engine;

    return LOCKED(engine, close_channel(channel_of(channel)));
}

void channel_notify(struct cq *cq)
{
    cq->armed = ARMED_FOR_NONE;
    if (cq->ibv.channel)
        mailbox_put(&channel_of(cq->ibv.channel)->events, &cq);
}

static bool names_cq(const void *event, const void *cq)
{
    return *(struct cq *const *)event == cq;
}

void channel_forget(struct cq *cq)
{
    mailbox_remove_if(&channel_of(cq->ibv.channel)->events, names_cq, cq);
}

/* The program may have polled since it armed the CQ, and so taken the work from Weft's thread. */
static int prepare_to_block(struct channel *channel)
{
    if (!channel->events.events.count)
        weft_queue_arm(channel->adapter->engine.queue);
    return 0;
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
    struct channel *self = channel_of(channel);
    struct engine *engine = &self->adapter->engine;
    struct cq *notified;

    if (LOCKED(engine, prepare_to_block(self)) || mailbox_take(&self->events, engine, &notified))
        return -1;
    notified->events_taken++;
    *cq = &notified->ibv;
    *cq_context = notified->ibv.cq_context;
    return engine_unlock(engine, 0);
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned int nevents)
{
    acknowledge(&cq->mutex, &cq->cond, &cq->comp_events_completed, nevents);
}
