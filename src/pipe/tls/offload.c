/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * With the kernel encrypting, chunks and loans go to the carrier as they are. A byte is encrypted
 * when the socket takes it, so the traffic key may change whatever the carrier still holds.
 */
#include "pipe/tls/offload.h"

#include <poll.h>

#include "base/clock.h"

#define KEY_RETRY_PERIOD MILLISECOND

/* After each call that may have written to the socket. */
static void follow_carrier(struct tls *tls)
{
    const struct pipe *carrier = tls->carrier;
    uint64_t departed = tls->pipe.committed - tls->held - (carrier->committed - carrier->departed);
    if (departed != tls->pipe.departed)
        session_count_write(tls->session, departed - tls->pipe.departed);
    tls->pipe.departed = departed;
    tls->pipe.max_payload = carrier->max_payload;
}

/* ---- Changing the traffic key ---- */

static bool socket_has_room(const struct tls *tls)
{
    struct pollfd socket = { .fd = tls->wire.socket, .events = POLLOUT };
    return poll(&socket, 1, 0) == 1 && socket.revents == POLLOUT;
}

static void change_key(struct timer *timer)
{
    struct tls *tls = CONTAINER_OF(timer, struct tls, key_retry);
    timer_stop(timer);
    int status = session_change_key(tls->session);
    if (status == WEFT_E_AGAIN)
        loop_start_timer(tls->pipe.host.loop, timer, KEY_RETRY_PERIOD, change_key);
    else if (status < 0)
        pipe_fail(&tls->pipe, status);
    else
        pipe_schedule(&tls->pipe); /* input and output may have waited for this */
}

/*
 * Input stops while a change waits for room, so two sides with full sockets must not begin one.
 * Output stops too, lest it take the room.
 */
static bool may_write(struct tls *tls)
{
    if (UNLIKELY(tls->pipe.status))
        return false;
    if (LIKELY(!session_needs_new_key(tls->session)))
        return true;
    if (socket_has_room(tls))
        change_key(&tls->key_retry);
    return !tls->pipe.status && !timer_running(&tls->key_retry);
}

/* ---- The pipe's slots ---- */

static uint8_t *reserve(struct pipe *pipe, size_t size)
{
    struct tls *tls = tls_of(pipe);
    if (!may_write(tls))
        return NULL;
    uint8_t *room = tls->carrier->ops->reserve(tls->carrier, size);
    follow_carrier(tls);
    return room;
}

static void commit(struct pipe *pipe, size_t filled, const void *tail, size_t tail_length)
{
    struct tls *tls = tls_of(pipe);
    pipe->committed += filled + tail_length;
    tls->carrier->ops->commit(tls->carrier, filled, tail, tail_length);
    follow_carrier(tls);
}

static void lend(struct pipe *pipe, size_t filled, const void *tail, size_t tail_length)
{
    struct tls *tls = tls_of(pipe);
    pipe->committed += filled + tail_length;
    tls->carrier->ops->lend(tls->carrier, filled, tail, tail_length);
    follow_carrier(tls);
}

static void reclaim(struct pipe *pipe)
{
    pipe_reclaim(tls_of(pipe)->carrier);
}

static void flush(struct pipe *pipe)
{
    struct tls *tls = tls_of(pipe);
    if (!may_write(tls))
        return;
    tls->carrier->ops->flush(tls->carrier);
    follow_carrier(tls);
}

void offload_begin(struct tls *tls)
{
    struct pipe *carrier = tls->carrier;
    tls->ops.reserve = reserve;
    tls->ops.commit = commit;
    tls->ops.lend = lend;
    tls->ops.reclaim = reclaim;
    tls->ops.flush = flush;
    tls->pipe.remark = "the kernel encrypts";
    /* The carrier is empty, so only one that has broken refuses what was held. */
    if (carrier->ops->reserve(carrier, tls->held)) {
        carrier->ops->commit(carrier, 0, tls->out, tls->held);
        tls->held = 0;
    }
}
