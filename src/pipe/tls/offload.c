/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The output slots under kTLS. They pass plain text, loans included, to the carrier (the tcp pipe
 * underneath). The kernel encrypts a byte when the socket takes it, so the traffic key can change
 * while the carrier still has output queued.
 */
#include "pipe/tls/offload.h"

#include <poll.h>

#include "base/clock.h"

#define KEY_RETRY_PERIOD MILLISECOND

/* Updates the pipe's counts. Called after each call of the carrier that may write to the socket. */
static void update_from_carrier(struct tls *tls)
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
    struct pollfd socket = { .fd = tls->io.socket, .events = POLLOUT };
    return poll(&socket, 1, 0) == 1 && socket.revents == POLLOUT;
}

static void ktls_change_key(struct timer *timer)
{
    struct tls *tls = CONTAINER_OF(timer, struct tls, key_retry);
    timer_stop(timer);
    int status = session_change_key(tls->session);
    if (status == WEFT_E_AGAIN)
        loop_start_timer(tls->pipe.host.loop, timer, KEY_RETRY_PERIOD, ktls_change_key);
    else if (status < 0)
        pipe_fail(&tls->pipe, status);
    else
        pipe_schedule(&tls->pipe); /* input and output may have been waiting for the new key */
}

/*
 * Changes the traffic key if that is due, and returns whether output may go on. A change starts
 * only if the socket has room: OpenSSL decrypts nothing while a key update is unsent, so two sides
 * with full sockets would deadlock. Output pauses during a change, to leave that room to the
 * update.
 */
static bool ktls_may_write(struct tls *tls)
{
    if (UNLIKELY(tls->pipe.status))
        return false;
    if (LIKELY(!session_needs_new_key(tls->session)))
        return true;
    if (socket_has_room(tls))
        ktls_change_key(&tls->key_retry);
    return !tls->pipe.status && !timer_running(&tls->key_retry);
}

/* ---- The pipe's slots ---- */

static uint8_t *ktls_reserve(struct pipe *pipe, size_t size)
{
    struct tls *tls = tls_of(pipe);
    if (!ktls_may_write(tls))
        return NULL;
    uint8_t *room = tls->carrier->ops->reserve(tls->carrier, size);
    update_from_carrier(tls);
    return room;
}

static void ktls_commit(struct pipe *pipe, size_t filled, const void *tail, size_t tail_length)
{
    struct tls *tls = tls_of(pipe);
    pipe->committed += filled + tail_length;
    tls->carrier->ops->commit(tls->carrier, filled, tail, tail_length);
    update_from_carrier(tls);
}

static void ktls_lend(struct pipe *pipe, size_t filled, const void *tail, size_t tail_length)
{
    struct tls *tls = tls_of(pipe);
    pipe->committed += filled + tail_length;
    tls->carrier->ops->lend(tls->carrier, filled, tail, tail_length);
    update_from_carrier(tls);
}

static void ktls_reclaim(struct pipe *pipe)
{
    pipe_reclaim(tls_of(pipe)->carrier);
}

static void ktls_flush(struct pipe *pipe)
{
    struct tls *tls = tls_of(pipe);
    if (!ktls_may_write(tls))
        return;
    tls->carrier->ops->flush(tls->carrier);
    update_from_carrier(tls);
}

void offload_begin(struct tls *tls)
{
    struct pipe *carrier = tls->carrier;
    tls->ops.reserve = ktls_reserve;
    tls->ops.commit = ktls_commit;
    tls->ops.lend = ktls_lend;
    tls->ops.reclaim = ktls_reclaim;
    tls->ops.flush = ktls_flush;
    tls->pipe.remark = "the kernel encrypts";
    /*
     * Pass on the plain text that was held during the handshake. The carrier is empty, so it
     * refuses only if it is broken.
     */
    if (carrier->ops->reserve(carrier, tls->held)) {
        carrier->ops->commit(carrier, 0, tls->out, tls->held);
        tls->held = 0;
    }
}
