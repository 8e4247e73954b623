/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The tcp pipe's output. Chunks are batched for one system call, and long payloads go from the
 * program's memory to the socket without a copy.
 */
#include <errno.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/copy.h"
#include "pipe/tcp/socket.h"
#include "pipe/tcp/state.h"

enum {
    TCP_MIN_PAYLOAD = 16 * KIB,
    FRAME_US = 2000,       /* the target for one frame's transmission time */
    UNSENT_FRAMES = 2,     /* the kernel holds this many, and reports room when one is left */
    HOLD_LIMIT = 60 * KIB, /* a full batch: about one loopback segment, or one TSO burst */
    LEND_FROM = 2 * KIB,   /* lend() copies a shorter payload, which is cheaper than an iovec */
    SEND_IN_PLACE_FROM = 16 * KIB, /* commit() always copies a shorter payload */
    SILENCE_CHECKS = 16,           /* per peer timeout */
};

_Static_assert(2 * TCP_MAX_PAYLOAD + PIPE_MAX_HEADER <= GATHER_CAPACITY, "a last chunk fits");

/* ---- Failure ---- */

/* Stops output. The input side fails the pipe with `error` once the socket is empty. */
static void tcp_break(struct tcp *tcp, int error)
{
    if (!tcp->broken)
        tcp->error = error;
    tcp->broken = tcp->readable = true;
    pipe_schedule(&tcp->pipe);
}

/*
 * Detects a silent host while bytes are unacknowledged. Keepalive covers only an idle socket, and
 * TCP's own retransmission timeout is far longer than the peer timeout.
 */
static void tcp_check_silence(struct timer *timer)
{
    struct tcp *tcp = CONTAINER_OF(timer, struct tcp, silence_timer);
    int64_t period = tcp->pipe.host.settings->peer_timeout / SILENCE_CHECKS;
    bool silent = socket_silence(tcp->watch.fd) >= (SILENCE_CHECKS - 3) * period;
    /*
     * Silence must be seen twice. A stopped peer is probed only rarely, so its host seems long
     * silent while one probe is in flight.
     */
    if (silent && tcp->was_silent)
        tcp_break(tcp, ETIMEDOUT);
    else if (socket_backlog(tcp->watch.fd))
        loop_start_timer(tcp->pipe.host.loop, timer, period, tcp_check_silence);
    tcp->was_silent = silent;
}

/* ---- Sending ---- */

/*
 * Adapts the frame size and the kernel's limit on unsent bytes to the path's rate. A small
 * operation waits behind the kernel's unsent bytes, and behind one frame of each busy connection,
 * so both are kept to a few milliseconds of transmission.
 */
static NOINLINE void tcp_resize_frames(struct tcp *tcp)
{
    size_t per_frame = socket_bytes_in(tcp->watch.fd, FRAME_US);
    size_t payload = TCP_MIN_PAYLOAD;
    while (payload < min_size(per_frame, TCP_MAX_PAYLOAD))
        payload *= 2;
    if (payload != tcp->pipe.max_payload || !tcp->resize_due)
        socket_limit_unsent(tcp->watch.fd, UNSENT_FRAMES * payload);
    tcp->pipe.max_payload = payload;
    tcp->resize_due = tcp->pipe.departed + UNSENT_FRAMES * payload;
}

/* Uses raw system calls: libc's are cancellation points, which cost two atomic operations each. */
static long send_gathered(int fd, struct gather *out)
{
    if (!out->lent)
        return syscall(SYS_sendto, fd, out->bytes + out->start, gather_length(out), MSG_NOSIGNAL,
                       NULL, 0);
    struct iovec parts[GATHER_MAX_PARTS];
    struct msghdr message = { .msg_iov = parts, .msg_iovlen = gather_list(out, parts) };
    return syscall(SYS_sendmsg, fd, &message, MSG_NOSIGNAL);
}

static size_t tcp_transmit(struct tcp *tcp)
{
    long sent = send_gathered(tcp->watch.fd, &tcp->out);
    if (UNLIKELY(sent < 0)) {
        if (errno != EAGAIN && errno != EINTR)
            tcp_break(tcp, errno);
        return 0;
    }
    if (UNLIKELY(!timer_running(&tcp->silence_timer)))
        loop_start_timer(tcp->pipe.host.loop, &tcp->silence_timer,
                         tcp->pipe.host.settings->peer_timeout / SILENCE_CHECKS, tcp_check_silence);
    tcp->pipe.departed += (size_t)sent;
    if (UNLIKELY(tcp->pipe.departed >= tcp->resize_due))
        tcp_resize_frames(tcp);
    return (size_t)sent;
}

/* Makes one send call. If the kernel takes only a part, the pipe is full until EPOLLOUT. */
static void tcp_send_queue(struct tcp *tcp)
{
    if (UNLIKELY(tcp->out.end > TCP_IDLE_SIZE))
        tcp_note_buffers_used(tcp);
    gather_advance(&tcp->out, tcp_transmit(tcp));
    tcp->writable = false;
    if (UNLIKELY(tcp->blocked != (gather_length(&tcp->out) > 0))) {
        tcp->blocked = !tcp->blocked;
        tcp_set_polled(tcp, false);
    }
}

/* ---- Slots ---- */

void tcp_flush(struct pipe *pipe)
{
    struct tcp *tcp = tcp_of(pipe);
    if (gather_length(&tcp->out) && !tcp->broken && (!tcp->blocked || tcp->writable))
        tcp_send_queue(tcp);
}

uint8_t *tcp_reserve(struct pipe *pipe, size_t size)
{
    struct tcp *tcp = tcp_of(pipe);
    /* Any chunk fits: a pipe that is not blocked has queued less than TCP_MAX_PAYLOAD. */
    (void)size;
    if (UNLIKELY(tcp->blocked))
        tcp_flush(pipe);
    return UNLIKELY(tcp->blocked || tcp->broken) ? NULL : tcp->out.bytes + tcp->out.end;
}

/* Skips a broken socket, which sends no more and may have broken on an unmapped loan. */
void tcp_reclaim(struct pipe *pipe)
{
    struct tcp *tcp = tcp_of(pipe);
    if (!tcp->out.lent || tcp->broken)
        return;
    gather_reclaim(&tcp->out);
    tcp_note_buffers_used(tcp);
}

static ALWAYS_INLINE void tcp_add_chunk(struct tcp *tcp, size_t filled, const void *tail,
                                        size_t tail_length, bool lends)
{
    struct gather *out = &tcp->out;
    tcp->pipe.committed += filled + tail_length;
    out->end += filled;
    if (lends) {
        gather_lend(out, tail, tail_length);
    } else {
        copy_bytes(out->bytes + out->end, tail, tail_length);
        out->end += tail_length;
    }
}

/* True if the queue should be sent now. Loans cost no copy, so they may add up to a frame. */
static ALWAYS_INLINE bool has_gathered_enough(const struct tcp *tcp)
{
    const struct gather *out = &tcp->out;
    return out->end >= HOLD_LIMIT || (out->lent && (out->last == GATHER_MAX_LOANS ||
                                                    gather_length(out) >= tcp->pipe.max_payload));
}

static ALWAYS_INLINE void send_if_enough(struct tcp *tcp)
{
    if (has_gathered_enough(tcp))
        tcp_send_queue(tcp);
}

void tcp_commit(struct pipe *pipe, size_t filled, const void *tail, size_t tail_length)
{
    struct tcp *tcp = tcp_of(pipe);
    /* A long tail that fills the batch is sent in place. Only what the kernel leaves is copied. */
    if (tail_length >= SEND_IN_PLACE_FROM && tcp->out.end + filled + tail_length >= HOLD_LIMIT) {
        tcp_add_chunk(tcp, filled, tail, tail_length, true);
        tcp_send_queue(tcp);
        tcp_reclaim(pipe);
        return;
    }
    tcp_add_chunk(tcp, filled, tail, tail_length, false);
    send_if_enough(tcp);
}

void tcp_lend(struct pipe *pipe, size_t filled, const void *tail, size_t tail_length)
{
    struct tcp *tcp = tcp_of(pipe);
    tcp_add_chunk(tcp, filled, tail, tail_length, tail_length >= LEND_FROM);
    send_if_enough(tcp);
}

size_t tcp_backlog(struct pipe *pipe)
{
    return socket_backlog(tcp_of(pipe)->watch.fd);
}

/*
 * Waits for the kernel's backlog too, because closing a socket with unread input resets the
 * connection, and a reset discards the backlog.
 */
bool tcp_drained(struct pipe *pipe)
{
    struct tcp *tcp = tcp_of(pipe);
    return tcp->broken || !pipe->open || (!gather_length(&tcp->out) && !tcp_backlog(pipe));
}
