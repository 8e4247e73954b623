/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The tcp pipe. Chunks gather for one system call, and large payloads go straight between the
 * socket and the program's memory. A socket that alone is busy leaves the epoll set and is read
 * directly, which saves a system call here and the wake-up code in the peer's send.
 */
#include "pipe/tcp/tcp.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/copy.h"
#include "base/fd.h"
#include "base/memory.h"
#include "pipe/tcp/gather.h"
#include "pipe/tcp/socket.h"

enum {
    MIN_PAYLOAD = 16 * KIB,
    MAX_PAYLOAD = MIB,
    FRAME_US = 2000,          /* about how long a frame takes on the path */
    UNSENT_FRAMES = 2,        /* in the kernel; it asks for more when one is left */
    HOLD_LIMIT = 60 * KIB,    /* about one segment on loopback, or one offloaded burst */
    LEND_FROM = 2 * KIB,      /* a shorter payload is copied, not sent as a part of its own */
    STRAIGHT_FROM = 16 * KIB, /* the same for one that is not lent, and so must leave at once */
    IN_SIZE = 256 * KIB,      /* each read costs the sender an acknowledgement to process */
    PEEK_SIZE = 512,          /* read ahead of a long payload: its header and head, little else */
    IDLE_SIZE = 16 * KIB,     /* of each buffer, what stays resident on an idle link */
    READS_TO_GO_DIRECT = 16,
    SILENCE_CHECKS = 16, /* for each peer timeout */
};

#define TRIM_PERIOD (500 * MILLISECOND)

_Static_assert(2 * MAX_PAYLOAD + PIPE_MAX_HEADER <= GATHER_CAPACITY, "a last chunk fits");

struct tcp {
    struct pipe pipe;
    struct watch watch;
    bool direct;       /* out of the epoll set, and read at every poll */
    bool readable;     /* worth a recv() */
    bool buffers_used; /* beyond IDLE_SIZE, in this TRIM_PERIOD */
    bool blocked;      /* the kernel took less than it was given */
    bool writable;     /* and has room again */
    bool check_until;  /* the last check found the host silent */
    bool broken;       /* nothing more can be sent; it fails once the input is drained */
    int error;         /* then, why */
    unsigned reads;    /* in a row, with no other socket read in between */
    uint64_t pace_due; /* when so many bytes have departed, the frame size is set anew */
    struct timer silence_check, trim;
    union endpoint own, peer; /* until it is open, `peer` is the address dialled */
    struct gather out;
    uint8_t in[IN_SIZE];
};

static struct tcp *tcp_of(struct pipe *pipe)
{
    return CONTAINER_OF(pipe, struct tcp, pipe);
}

/* ---- Being watched ---- */

static void set_direct(struct tcp *tcp, bool direct)
{
    struct loop *loop = tcp->pipe.host.loop;
    int change = direct - tcp->direct;
    uint32_t events = EPOLLIN | (tcp->blocked ? EPOLLOUT : 0);
    loop_count_polled_sources(loop, change);
    loop_count_sockets(loop, -change);
    tcp->direct = direct;
    tcp->reads = 0;
    int status = loop_watch(loop, &tcp->watch, direct ? 0 : events);
    if (status < 0)
        pipe_fail(&tcp->pipe, status);
}

static void count_read(struct tcp *tcp)
{
    struct loop *loop = tcp->pipe.host.loop;
    tcp->reads = loop_note_reader(loop, tcp) ? tcp->reads + 1 : 0;
    if (!tcp->direct && !tcp->blocked && tcp->reads >= READS_TO_GO_DIRECT)
        set_direct(tcp, true);
}

static bool arm(struct source *source)
{
    if (pipe_of(source)->open)
        set_direct(tcp_of(pipe_of(source)), false);
    return false;
}

static void move(struct source *source, struct wait_set *first, struct wait_set *only)
{
    struct tcp *tcp = tcp_of(pipe_of(source));
    (void)only; /* a socket does not tell a plain message from other work */
    int status = loop_move_watch(tcp->pipe.host.loop, &tcp->watch, first, WAKE_HOME_FIRST);
    if (status < 0)
        pipe_fail(&tcp->pipe, status);
}

static void break_off(struct tcp *tcp, int error)
{
    if (!tcp->broken)
        tcp->error = error;
    tcp->broken = tcp->readable = true;
    pipe_schedule(&tcp->pipe);
}

/* ---- Giving memory back ---- */

/* A buffer that holds bytes is left alone, until traffic starts the timer again. */
static void trim_buffers(struct timer *timer)
{
    struct tcp *tcp = CONTAINER_OF(timer, struct tcp, trim);
    if (tcp->buffers_used) {
        tcp->buffers_used = false;
        loop_start_timer(tcp->pipe.host.loop, timer, TRIM_PERIOD, trim_buffers);
        return;
    }
    if (!tcp->pipe.in_length)
        memory_drop_pages(tcp->in + IDLE_SIZE, tcp->in + IN_SIZE, MADV_DONTNEED);
    if (!gather_length(&tcp->out))
        memory_drop_pages(tcp->out.bytes + IDLE_SIZE, tcp->out.bytes + GATHER_CAPACITY,
                          MADV_DONTNEED);
}

static NOINLINE void note_buffers_used(struct tcp *tcp)
{
    tcp->buffers_used = true;
    if (!timer_running(&tcp->trim))
        loop_start_timer(tcp->pipe.host.loop, &tcp->trim, TRIM_PERIOD, trim_buffers);
}

/* ---- Output ---- */

/* Keepalive watches an idle socket. While bytes are under way the kernel suspends it, and this
 * does. */
static void check_silence(struct timer *timer)
{
    struct tcp *tcp = CONTAINER_OF(timer, struct tcp, silence_check);
    int64_t period = tcp->pipe.host.settings->peer_timeout / SILENCE_CHECKS;
    bool silent = socket_silence(tcp->watch.fd) >= (SILENCE_CHECKS - 3) * period;
    /* Twice, because a rare probe of a stopped peer may be in flight at the first look. */
    if (silent && tcp->check_until)
        break_off(tcp, ETIMEDOUT);
    else if (socket_backlog(tcp->watch.fd))
        loop_start_timer(tcp->pipe.host.loop, timer, period, check_silence);
    tcp->check_until = silent;
}

/*
 * A small operation waits behind what the kernel has not sent, and behind one frame of each busy
 * connection. So both are kept to a few milliseconds of the path's rate.
 */
static NOINLINE void keep_pace(struct tcp *tcp)
{
    size_t pace = socket_pace(tcp->watch.fd, FRAME_US);
    size_t payload = MIN_PAYLOAD;
    while (payload < min_size(pace, MAX_PAYLOAD))
        payload *= 2;
    if (payload != tcp->pipe.max_payload || !tcp->pace_due)
        socket_limit_unsent(tcp->watch.fd, UNSENT_FRAMES * payload);
    tcp->pipe.max_payload = payload;
    tcp->pace_due = tcp->pipe.departed + UNSENT_FRAMES * payload;
}

/* The system calls are made bare: libc's are cancellation points, at two atomic operations each. */
static long send_gathered(int fd, struct gather *out)
{
    if (!out->lent)
        return syscall(SYS_sendto, fd, out->bytes + out->start, gather_length(out), MSG_NOSIGNAL,
                       NULL, 0);
    struct iovec parts[GATHER_MAX_PARTS];
    struct msghdr message = { .msg_iov = parts, .msg_iovlen = gather_list(out, parts) };
    return syscall(SYS_sendmsg, fd, &message, MSG_NOSIGNAL);
}

static size_t transmit(struct tcp *tcp)
{
    long sent = send_gathered(tcp->watch.fd, &tcp->out);
    if (UNLIKELY(sent < 0)) {
        if (errno != EAGAIN && errno != EINTR)
            break_off(tcp, errno);
        return 0;
    }
    if (UNLIKELY(!timer_running(&tcp->silence_check)))
        loop_start_timer(tcp->pipe.host.loop, &tcp->silence_check,
                         tcp->pipe.host.settings->peer_timeout / SILENCE_CHECKS, check_silence);
    tcp->pipe.departed += (size_t)sent;
    if (UNLIKELY(tcp->pipe.departed >= tcp->pace_due))
        keep_pace(tcp);
    return (size_t)sent;
}

/* What the kernel leaves stays gathered. */
static void send_out(struct tcp *tcp)
{
    if (UNLIKELY(tcp->out.end > IDLE_SIZE))
        note_buffers_used(tcp);
    gather_advance(&tcp->out, transmit(tcp));
    tcp->writable = false;
    if (UNLIKELY(tcp->blocked != (gather_length(&tcp->out) > 0))) {
        tcp->blocked = !tcp->blocked;
        set_direct(tcp, false);
    }
}

static void flush(struct pipe *pipe)
{
    struct tcp *tcp = tcp_of(pipe);
    if (gather_length(&tcp->out) && !tcp->broken && (!tcp->blocked || tcp->writable))
        send_out(tcp);
}

static uint8_t *reserve(struct pipe *pipe, size_t size)
{
    struct tcp *tcp = tcp_of(pipe);
    (void)size; /* unless blocked, less than MAX_PAYLOAD is in use */
    if (UNLIKELY(tcp->blocked))
        flush(pipe);
    return UNLIKELY(tcp->blocked || tcp->broken) ? NULL : tcp->out.bytes + tcp->out.end;
}

/* A broken socket sends nothing more, and may have broken on a loan that has no memory. */
static void reclaim(struct pipe *pipe)
{
    struct tcp *tcp = tcp_of(pipe);
    if (!tcp->out.lent || tcp->broken)
        return;
    gather_reclaim(&tcp->out);
    note_buffers_used(tcp);
}

static ALWAYS_INLINE void add_chunk(struct tcp *tcp, size_t filled, const void *tail,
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

/* Loans cost nothing to hold, so they may add up to a frame. */
static ALWAYS_INLINE bool has_gathered_enough(const struct tcp *tcp)
{
    const struct gather *out = &tcp->out;
    return out->end >= HOLD_LIMIT || (out->lent && (out->last == GATHER_MAX_LOANS ||
                                                    gather_length(out) >= tcp->pipe.max_payload));
}

static ALWAYS_INLINE void send_if_enough(struct tcp *tcp)
{
    if (has_gathered_enough(tcp))
        send_out(tcp);
}

static void commit(struct pipe *pipe, size_t filled, const void *tail, size_t tail_length)
{
    struct tcp *tcp = tcp_of(pipe);
    if (tail_length >= STRAIGHT_FROM && tcp->out.end + filled + tail_length >= HOLD_LIMIT) {
        add_chunk(tcp, filled, tail, tail_length, true);
        send_out(tcp);
        reclaim(pipe);
        return;
    }
    add_chunk(tcp, filled, tail, tail_length, false);
    send_if_enough(tcp);
}

static void lend(struct pipe *pipe, size_t filled, const void *tail, size_t tail_length)
{
    struct tcp *tcp = tcp_of(pipe);
    add_chunk(tcp, filled, tail, tail_length, tail_length >= LEND_FROM);
    send_if_enough(tcp);
}

static size_t backlog(struct pipe *pipe)
{
    return socket_backlog(tcp_of(pipe)->watch.fd);
}

/* Closing with unread input resets the connection, and that discards the kernel's backlog. */
static bool drained(struct pipe *pipe)
{
    struct tcp *tcp = tcp_of(pipe);
    return tcp->broken || !pipe->open || (!gather_length(&tcp->out) && !backlog(pipe));
}

/* ---- Input ---- */

/* After a short read the socket is empty, so the look that would prove it is left out. */
static bool worth_reading(struct tcp *tcp)
{
    if (tcp->direct && UNLIKELY(tcp->pipe.host.loop->last_reader != tcp))
        set_direct(tcp, false);
    bool readable = tcp->readable;
    tcp->readable |= tcp->direct;
    return readable;
}

static size_t account_read(struct tcp *tcp, long got, size_t asked)
{
    if (got > 0) {
        tcp->readable = (size_t)got == asked || tcp->broken;
        count_read(tcp);
        return (size_t)got;
    }
    int error = got < 0 ? errno : 0;
    if (UNLIKELY(tcp->broken || (error != EAGAIN && error != EINTR)))
        pipe_fail(&tcp->pipe, socket_broken_error(tcp->broken ? tcp->error : error));
    tcp->readable = tcp->direct;
    return 0;
}

static bool fill(struct pipe *pipe, size_t need)
{
    struct tcp *tcp = tcp_of(pipe);
    while (pipe->in_length < need && worth_reading(tcp)) {
        if (pipe->in_length)
            memmove(tcp->in, pipe->in, pipe->in_length);
        pipe->in = tcp->in;
        size_t room = pipe->expects_bulk ? max_size(need, PEEK_SIZE) : IN_SIZE - pipe->in_length;
        long got =
            syscall(SYS_recvfrom, tcp->watch.fd, tcp->in + pipe->in_length, room, 0, NULL, NULL);
        if (!account_read(tcp, got, room))
            return false;
        pipe->in_length += (size_t)got;
        if (UNLIKELY(got > IDLE_SIZE))
            note_buffers_used(tcp);
    }
    return pipe->in_length >= need;
}

static size_t read_straight(struct pipe *pipe, void *to, size_t length)
{
    struct tcp *tcp = tcp_of(pipe);
    struct iovec parts[] = { { to, length }, { tcp->in, PEEK_SIZE } };
    struct msghdr message = { .msg_iov = parts, .msg_iovlen = COUNT_OF(parts) };
    if (!worth_reading(tcp))
        return 0;
    size_t got =
        account_read(tcp, syscall(SYS_recvmsg, tcp->watch.fd, &message, 0), length + PEEK_SIZE);
    pipe->in = tcp->in;
    pipe->in_length = got - min_size(got, length);
    return got - pipe->in_length;
}

/* ---- Life cycle ---- */

/* False if the socket is not connected, yet or any more. */
static bool learn_addresses(struct tcp *tcp)
{
    socklen_t own_size = sizeof tcp->own;
    socklen_t peer_size = sizeof tcp->peer;
    if (getsockname(tcp->watch.fd, &tcp->own.any, &own_size) < 0 ||
        getpeername(tcp->watch.fd, &tcp->peer.any, &peer_size) < 0)
        return false;
    if (endpoint_same_host(&tcp->own, &tcp->peer)) {
        socket_tune_for_one_host(tcp->watch.fd);
        tcp->pace_due = UINT64_MAX; /* its round trip tells of the scheduler, not of a path */
    }
    return true;
}

static void finish_connecting(struct tcp *tcp)
{
    int error = 0;
    socklen_t size = sizeof error;
    getsockopt(tcp->watch.fd, SOL_SOCKET, SO_ERROR, &error, &size);
    if (error) {
        pipe_fail(&tcp->pipe, socket_connect_error(error, &tcp->peer));
    } else if (learn_addresses(tcp)) {
        tcp->pipe.open = true;
        set_direct(tcp, false);
    }
}

static void on_ready(struct watch *watch, uint32_t events)
{
    struct tcp *tcp = CONTAINER_OF(watch, struct tcp, watch);
    if (UNLIKELY(!tcp->pipe.open))
        finish_connecting(tcp);
    tcp->readable |= (events & ~(uint32_t)EPOLLOUT) != 0;
    tcp->writable |= (events & EPOLLOUT) != 0;
    pipe_schedule(&tcp->pipe);
}

static int socket_of(struct pipe *pipe)
{
    return tcp_of(pipe)->watch.fd;
}

static void close_pipe(struct pipe *pipe)
{
    struct tcp *tcp = tcp_of(pipe);
    struct loop *loop = pipe->host.loop;
    if (tcp->direct)
        loop_count_polled_sources(loop, -1);
    else
        loop_count_sockets(loop, -1);
    timer_stop(&tcp->silence_check);
    timer_stop(&tcp->trim);
    loop_remove_source(loop, &pipe->source);
    loop_close_watch(loop, &tcp->watch);
    free(tcp);
}

static const struct pipe_ops tcp_ops = {
    .reserve = reserve,
    .commit = commit,
    .lend = lend,
    .reclaim = reclaim,
    .flush = flush,
    .backlog = backlog,
    .drained = drained,
    .fill = fill,
    .read = read_straight,
    .socket = socket_of,
    .close = close_pipe,
};

static int create(const struct pipe_host *host, int fd, bool open, struct pipe **pipe)
{
    struct tcp *tcp = malloc(sizeof *tcp);
    if (!tcp) {
        fd_close(&fd);
        return fail_with(WEFT_E_NO_MEMORY);
    }
    memset(tcp, 0, offsetof(struct tcp, out.loans)); /* the buffers cost nothing until used */
    tcp->pipe = (struct pipe){ .ops = &tcp_ops,
                               .holds = true,
                               .max_payload = MAX_PAYLOAD,
                               .open = open,
                               .source = { .serve = host->serve, .arm = arm, .move = move },
                               .host = *host };
    tcp->watch = (struct watch){ .fd = fd, .ready = on_ready };
    socket_tune(fd, host->settings->peer_timeout);
    loop_add_source(host->loop, &tcp->pipe.source);
    loop_count_sockets(host->loop, 1);
    int status = loop_watch(host->loop, &tcp->watch, open ? EPOLLIN : EPOLLOUT);
    if (status < 0)
        close_pipe(&tcp->pipe);
    else
        *pipe = &tcp->pipe;
    return status;
}

int tcp_dial(const struct pipe_host *host, const union endpoint *to, struct pipe **pipe)
{
    int fd = socket_connect(to);
    int status = fd < 0 ? fd : create(host, fd, false, pipe);
    if (status == 0)
        tcp_of(*pipe)->peer = *to;
    return status;
}

int tcp_adopt(const struct pipe_host *host, int fd, struct pipe **pipe)
{
    int status = create(host, fd, true, pipe);
    if (status == 0)
        learn_addresses(tcp_of(*pipe));
    return status;
}

void tcp_addresses(struct pipe *pipe, char local[WEFT_ADDRESS_SIZE], char peer[WEFT_ADDRESS_SIZE])
{
    const struct tcp *tcp = tcp_of(pipe);
    endpoint_format(&tcp->own, local);
    if (tcp->peer.any.sa_family != AF_UNSPEC) /* a caller may have gone before it was accepted */
        endpoint_format(&tcp->peer, peer);
}

static int check(const struct settings *settings)
{
    (void)settings;
    int fd = FD_OPEN(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (fd < 0 && errno == EAFNOSUPPORT)
        fd = FD_OPEN(socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (fd < 0)
        return fail_errno("open a TCP socket");
    fd_close(&fd);
    return 0;
}

const struct pipe_kind tcp_kind = { .name = "tcp",
                                    .summary = "one TCP stream for each peer, on any network",
                                    .check = check };
