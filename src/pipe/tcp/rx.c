/* SPDX-License-Identifier: BSD-3-Clause */
/* The tcp pipe's input. Long payloads go from the socket to the program's memory without a copy. */
#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "pipe/tcp/socket.h"
#include "pipe/tcp/state.h"

/* The read-ahead when a long payload is expected: enough for its header and its first bytes. */
enum { PEEK_SIZE = 512 };

/*
 * True if recv() may find something. A short read has emptied the socket, so the next attempt is
 * skipped. Also returns a polled socket to the epoll set once another socket has had input.
 */
static bool tcp_should_read(struct tcp *tcp)
{
    if (tcp->polled && UNLIKELY(tcp->pipe.host.loop->last_reader != tcp))
        tcp_set_polled(tcp, false);
    bool readable = tcp->readable;
    tcp->readable |= tcp->polled;
    return readable;
}

/* Handles the result `got` of a receive call for `asked` bytes. Returns the number received. */
static size_t tcp_finish_read(struct tcp *tcp, long got, size_t asked)
{
    if (got > 0) {
        tcp->readable = (size_t)got == asked || tcp->broken;
        tcp_count_read(tcp);
        return (size_t)got;
    }
    int error = got < 0 ? errno : 0;
    if (UNLIKELY(tcp->broken || (error != EAGAIN && error != EINTR)))
        pipe_fail(&tcp->pipe, socket_broken_error(tcp->broken ? tcp->error : error));
    tcp->readable = tcp->polled;
    return 0;
}

bool tcp_fill(struct pipe *pipe, size_t need)
{
    struct tcp *tcp = tcp_of(pipe);
    while (pipe->in_length < need && tcp_should_read(tcp)) {
        if (pipe->in_length)
            memmove(tcp->in, pipe->in, pipe->in_length);
        pipe->in = tcp->in;
        size_t room =
            pipe->expects_bulk ? max_size(need, PEEK_SIZE) : TCP_IN_SIZE - pipe->in_length;
        long got =
            syscall(SYS_recvfrom, tcp->watch.fd, tcp->in + pipe->in_length, room, 0, NULL, NULL);
        if (!tcp_finish_read(tcp, got, room))
            return false;
        pipe->in_length += (size_t)got;
        if (UNLIKELY(got > TCP_IDLE_SIZE))
            tcp_note_buffers_used(tcp);
    }
    return pipe->in_length >= need;
}

/* The same call also reads the start of the next frame into `in`. */
size_t tcp_read(struct pipe *pipe, void *to, size_t length)
{
    struct tcp *tcp = tcp_of(pipe);
    struct iovec parts[] = { { to, length }, { tcp->in, PEEK_SIZE } };
    struct msghdr message = { .msg_iov = parts, .msg_iovlen = COUNT_OF(parts) };
    if (!tcp_should_read(tcp))
        return 0;
    size_t got =
        tcp_finish_read(tcp, syscall(SYS_recvmsg, tcp->watch.fd, &message, 0), length + PEEK_SIZE);
    pipe->in = tcp->in;
    pipe->in_length = got - min_size(got, length);
    return got - pipe->in_length;
}
