/* SPDX-License-Identifier: BSD-3-Clause */
/* Polls and waits for completions. */
#include "cq.h"

#include <sched.h>

enum {
    CQS_PER_CHANNEL = 2,
    EMPTY_POLLS_BEFORE_YIELD = 256, /* lasts several round trips between cores */
};

int cq_init(struct rpma_cq *cq, struct rpma_peer *peer)
{
    *cq = (struct rpma_cq){
        .peer = peer,
        .entries = RING_OF(struct ibv_wc),
        .armed = true,
        .channel = &cq->own_channel,
    };
    channel_init(cq->channel, peer, RING_OF(struct rpma_cq *));
    /* Each queue has at most one event pending, so with this room cq_raise_event() cannot fail. */
    return ring_reserve(&cq->channel->events, CQS_PER_CHANNEL) ? 0 : RPMA_E_NOMEM;
}

void cq_share_channel(struct rpma_cq *cq, struct rpma_cq *sibling)
{
    cq->shared = true;
    cq->sibling = sibling;
    if (sibling) {
        sibling->shared = true;
        sibling->channel = cq->channel;
    }
}

void cq_destroy(struct rpma_cq *cq)
{
    channel_destroy(&cq->own_channel);
    ring_free(&cq->entries);
}

void cq_raise_event(struct rpma_cq *cq)
{
    cq->armed = false;
    *(struct rpma_cq **)channel_push(cq->channel) = cq;
}

/*
 * On an adapter, a send completes microseconds before the reply arrives, so each raises its own
 * event, and some programs take just one completion per wait. Here both often arrive together and
 * raise a single event. To keep such programs from hanging, a wait that would block raises an event
 * for a completion that had none.
 */
static bool raise_missed_event(struct rpma_cq *cq)
{
    if (!cq || cq->without_event == 0)
        return false;
    cq->without_event--;
    cq_raise_event(cq);
    return true;
}

int cq_wait(struct rpma_cq *cq, struct rpma_cq **ready)
{
    struct channel *channel = cq->channel;

    if (peer_lock(cq->peer))
        return RPMA_E_NO_COMPLETION;
    if (channel_must_block(channel) && !raise_missed_event(cq) &&
        !raise_missed_event(cq->sibling) && channel_block(channel))
        return RPMA_E_NO_COMPLETION;

    struct rpma_cq **event = channel_pop(channel);
    if (event) {
        *ready = *event;
        (*ready)->armed = true;
    }
    channel_unlock(channel);
    return event ? 0 : RPMA_E_NO_COMPLETION;
}

int rpma_cq_wait(struct rpma_cq *cq)
{
    if (!cq)
        return RPMA_E_INVAL;
    return cq->shared ? RPMA_E_SHARED_CHANNEL : cq_wait(cq, &cq);
}

int rpma_cq_get_fd(const struct rpma_cq *cq, int *fd)
{
    return cq && fd ? channel_get_fd(cq->channel, fd) : RPMA_E_INVAL;
}

/*
 * Programs busy-poll a queue because an adapter needs no CPU. Here the remote process may need the
 * very core that polls, so a process confined to one core yields now and then. With more cores, a
 * yield would only give the time to unrelated work.
 */
static bool should_yield(struct rpma_peer *peer, int count)
{
    if (!peer->has_one_processor)
        return false;
    peer->empty_polls = count ? 0 : peer->empty_polls + 1;
    return count == 0 && peer->empty_polls % EMPTY_POLLS_BEFORE_YIELD == 0;
}

int rpma_cq_get_wc(struct rpma_cq *cq, int num_entries, struct ibv_wc *wc, int *num_entries_got)
{
    if (!cq || num_entries < 1 || !wc || (num_entries > 1 && !num_entries_got))
        return RPMA_E_INVAL;
    struct rpma_peer *peer = cq->peer;
    int error = peer_lock(peer);
    if (error)
        return error;

    if (cq->entries.count == 0)
        peer_progress(peer);
    int count = 0;
    while (count < num_entries && cq->entries.count)
        wc[count++] = *(struct ibv_wc *)ring_pop(&cq->entries);
    if (cq->without_event > cq->entries.count)
        cq->without_event = cq->entries.count;
    bool overrun = cq->overrun;
    bool yields = should_yield(peer, count);
    peer_unlock(peer);
    if (yields)
        sched_yield();

    if (count == 0 && overrun)
        return FAIL(RPMA_E_PROVIDER, "a completion was lost for want of memory");
    if (count == 0)
        return RPMA_E_NO_COMPLETION;
    if (num_entries_got)
        *num_entries_got = count;
    return 0;
}
