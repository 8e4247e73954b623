/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How a tcp pipe learns of input. Normally its socket is in the epoll set. A socket that is the
 * context's only busy one leaves the set, and every poll reads it. That saves epoll_wait() on this
 * side, and the kernel's wake-up code in the peer's send.
 */
#include <sys/epoll.h>

#include "pipe/tcp/state.h"

enum { READS_BEFORE_POLLING = 16 };

void tcp_set_polled(struct tcp *tcp, bool polled)
{
    struct loop *loop = tcp->pipe.host.loop;
    int change = polled - tcp->polled;
    uint32_t events = EPOLLIN | (tcp->blocked ? EPOLLOUT : 0);
    loop_count_polled_sources(loop, change);
    loop_count_sockets(loop, -change);
    tcp->polled = polled;
    tcp->reads = 0;
    int status = loop_watch(loop, &tcp->watch, polled ? 0 : events);
    if (status < 0)
        pipe_fail(&tcp->pipe, status);
}

void tcp_count_read(struct tcp *tcp)
{
    struct loop *loop = tcp->pipe.host.loop;
    tcp->reads = loop_note_reader(loop, tcp) ? tcp->reads + 1 : 0;
    if (!tcp->polled && !tcp->blocked && tcp->reads >= READS_BEFORE_POLLING)
        tcp_set_polled(tcp, true);
}

bool tcp_arm(struct source *source)
{
    if (pipe_of(source)->open)
        tcp_set_polled(tcp_of(pipe_of(source)), false);
    return false;
}

void tcp_move(struct source *source, struct wait_set *first, struct wait_set *only)
{
    struct tcp *tcp = tcp_of(pipe_of(source));
    (void)only; /* a socket's wake-up cannot distinguish a plain message from other work */
    int status = loop_move_watch(tcp->pipe.host.loop, &tcp->watch, first, WAKE_HOME_FIRST);
    if (status < 0)
        pipe_fail(&tcp->pipe, status);
}
