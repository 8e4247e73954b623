/* SPDX-License-Identifier: BSD-3-Clause */
/* The tcp pipe's life cycle: connecting, adopting a socket, and closing. */
#include "pipe/tcp/tcp.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "pipe/tcp/socket.h"
#include "pipe/tcp/state.h"

/* Returns false if the socket is not connected. Also tunes it for where its peer is. */
static bool tcp_learn_addresses(struct tcp *tcp)
{
    socklen_t own_size = sizeof tcp->own;
    socklen_t peer_size = sizeof tcp->peer;
    if (getsockname(tcp->watch.fd, &tcp->own.any, &own_size) < 0 ||
        getpeername(tcp->watch.fd, &tcp->peer.any, &peer_size) < 0)
        return false;
    if (endpoint_same_host(&tcp->own, &tcp->peer)) {
        socket_tune_for_one_host(tcp->watch.fd);
        /* Never resize frames: within one host, the RTT measures the scheduler and not a path. */
        tcp->resize_due = UINT64_MAX;
    } else {
        socket_tune_for_network(tcp->watch.fd);
    }
    return true;
}

static void tcp_finish_connecting(struct tcp *tcp)
{
    int error = 0;
    socklen_t size = sizeof error;
    getsockopt(tcp->watch.fd, SOL_SOCKET, SO_ERROR, &error, &size);
    if (error) {
        pipe_fail(&tcp->pipe, socket_connect_error(error, &tcp->peer));
    } else if (tcp_learn_addresses(tcp)) {
        tcp->pipe.open = true;
        tcp_set_polled(tcp, false);
    }
}

static void tcp_on_ready(struct watch *watch, uint32_t events)
{
    struct tcp *tcp = CONTAINER_OF(watch, struct tcp, watch);
    if (UNLIKELY(!tcp->pipe.open))
        tcp_finish_connecting(tcp);
    tcp->readable |= (events & ~(uint32_t)EPOLLOUT) != 0;
    tcp->writable |= (events & EPOLLOUT) != 0;
    pipe_schedule(&tcp->pipe);
}

static int tcp_socket(struct pipe *pipe)
{
    return tcp_of(pipe)->watch.fd;
}

static void tcp_close(struct pipe *pipe)
{
    struct tcp *tcp = tcp_of(pipe);
    struct loop *loop = pipe->host.loop;
    if (tcp->polled)
        loop_count_polled_sources(loop, -1);
    else
        loop_count_sockets(loop, -1);
    timer_stop(&tcp->silence_timer);
    timer_stop(&tcp->trim_timer);
    loop_remove_source(loop, &pipe->source);
    loop_close_watch(loop, &tcp->watch);
    free(tcp);
}

static const struct pipe_ops tcp_ops = {
    .reserve = tcp_reserve,
    .commit = tcp_commit,
    .lend = tcp_lend,
    .reclaim = tcp_reclaim,
    .flush = tcp_flush,
    .backlog = tcp_backlog,
    .drained = tcp_drained,
    .fill = tcp_fill,
    .read = tcp_read,
    .socket = tcp_socket,
    .close = tcp_close,
};

static int tcp_create(const struct pipe_host *host, int fd, bool open, struct pipe **pipe)
{
    struct tcp *tcp = malloc(sizeof *tcp);
    if (!tcp) {
        fd_close(&fd);
        return fail_with(WEFT_E_NO_MEMORY);
    }
    memset(tcp, 0, offsetof(struct tcp, out.loans)); /* leaves the buffers' pages untouched */
    tcp->pipe = (struct pipe){ .ops = &tcp_ops,
                               .holds = true,
                               .max_payload = TCP_MAX_PAYLOAD,
                               .open = open,
                               .source = { .serve = host->serve, .arm = tcp_arm, .move = tcp_move },
                               .host = *host };
    tcp->watch = (struct watch){ .fd = fd, .ready = tcp_on_ready };
    socket_tune(fd, host->settings->peer_timeout);
    loop_add_source(host->loop, &tcp->pipe.source);
    loop_count_sockets(host->loop, 1);
    int status = loop_watch(host->loop, &tcp->watch, open ? EPOLLIN : EPOLLOUT);
    if (status < 0)
        tcp_close(&tcp->pipe);
    else
        *pipe = &tcp->pipe;
    return status;
}

int tcp_dial(const struct pipe_host *host, const union endpoint *to, struct pipe **pipe)
{
    int fd = socket_connect(to);
    int status = fd < 0 ? fd : tcp_create(host, fd, false, pipe);
    if (status == 0)
        tcp_of(*pipe)->peer = *to;
    return status;
}

int tcp_adopt(const struct pipe_host *host, int fd, struct pipe **pipe)
{
    int status = tcp_create(host, fd, true, pipe);
    if (status == 0)
        tcp_learn_addresses(tcp_of(*pipe));
    return status;
}

void tcp_addresses(struct pipe *pipe, char local[WEFT_ADDRESS_SIZE], char peer[WEFT_ADDRESS_SIZE])
{
    const struct tcp *tcp = tcp_of(pipe);
    endpoint_format(&tcp->own, local);
    if (tcp->peer.any.sa_family != AF_UNSPEC) /* a dialler may have gone before accept() */
        endpoint_format(&tcp->peer, peer);
}

static int tcp_check(const struct settings *settings)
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
                                    .check = tcp_check };
