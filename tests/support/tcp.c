/* SPDX-License-Identifier: BSD-3-Clause */
/* Plain TCP sockets, for tests that play a peer which is not Weft. */
#include "harness.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

uint16_t port_in(const char *address)
{
    return (uint16_t)strtoul(strrchr(address, ':') + 1, NULL, 10);
}

int tcp_bind(const char *host)
{
    struct sockaddr_in name = { .sin_family = AF_INET, .sin_addr.s_addr = inet_addr(host) };
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_return_code(bind(fd, (struct sockaddr *)&name, sizeof(name)), errno);
    return fd;
}

uint16_t tcp_port(int fd)
{
    struct sockaddr_in name = { 0 };
    socklen_t length = sizeof(name);
    assert_return_code(getsockname(fd, (struct sockaddr *)&name, &length), errno);
    return ntohs(name.sin_port);
}

static int with_timeouts_and_no_delay(int fd)
{
    const struct timeval timeout = { .tv_sec = PATIENCE_US / SECOND };
    assert_return_code(fd, errno);
    assert_return_code(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)), errno);
    assert_return_code(setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)), errno);
    assert_return_code(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)), errno);
    return fd;
}

int tcp_dial(uint16_t port)
{
    struct sockaddr_in name = { AF_INET, htons(port), { htonl(INADDR_LOOPBACK) } };
    int fd = with_timeouts_and_no_delay(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    assert_return_code(connect(fd, (struct sockaddr *)&name, sizeof(name)), errno);
    return fd;
}

int tcp_accept(int listening)
{
    assert_true(is_readable_within(listening, PATIENCE_US));
    return with_timeouts_and_no_delay(accept4(listening, NULL, NULL, SOCK_CLOEXEC));
}

bool tcp_send(int fd, const void *data, size_t length)
{
    for (size_t sent = 0; sent < length;) {
        ssize_t more = send(fd, (const uint8_t *)data + sent, length - sent, MSG_NOSIGNAL);
        if (more < 0 && (errno == EPIPE || errno == ECONNRESET))
            return false;
        assert_return_code(more, errno);
        sent += (size_t)more;
    }
    return true;
}
