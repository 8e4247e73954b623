/* SPDX-License-Identifier: BSD-3-Clause */
/* Polls and waits for completions. */
#include "cq.h"

#include <sched.h>

enum {
    QUEUES_ON_A_CHANNEL = 2,
    EMPTY_POLLS_BEFORE_YIELD = 256, /* several round trips to another processor */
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
    /* A queue has one event pending at most, so announcing cannot fail. */
    return ring_reserve(&cq->channel->events, QUEUES_ON_A_CHANNEL) ? 0 : RPMA_E_NOMEM;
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

void cq_announce(struct rpma_cq *cq)
{
    cq->armed = false;
    *(struct rpma_cq **)channel_push(cq->channel) = cq;
}

/*
 * An adapter completes a send microseconds before the reply comes, and programs that take one entry
 * for each wait rely on that gap. Here both often arrive together and raise one event. So a wait
 * that would block announces such an entry, just as if it had arrived a moment later.
 */
static bool announce_late(struct rpma_cq *cq)
{
    if (!cq || cq->unannounced == 0)
        return false;
    cq->unannounced--;
    cq_announce(cq);
    return true;
}

int cq_wait(struct rpma_cq *cq, struct rpma_cq **ready)
{
    struct channel *channel = cq->channel;

    if (peer_lock(cq->peer))
        return RPMA_E_NO_COMPLETION;
    if (channel_must_block(channel) && !announce_late(cq) && !announce_late(cq->sibling) &&
        channel_block(channel))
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
 * Programs spin on a queue as if an adapter did the work, but the other side may need this very
 * processor. With more than one, yielding would only hand the time to unrelated work.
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
    if (cq->unannounced > cq->entries.count)
        cq->unannounced = cq->entries.count;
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
