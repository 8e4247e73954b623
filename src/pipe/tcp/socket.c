/* SPDX-License-Identifier: BSD-3-Clause */
/* The system calls and socket options of TCP. */
#include "pipe/tcp/socket.h"

#include <errno.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/fd.h"

#ifndef TCP_RTO_MAX_MS
#define TCP_RTO_MAX_MS 44 /* since Linux 6.15 */
#endif

enum { MAX_KEEPALIVE_S = 32767, MAX_RTO_S = 120 };

static void set_socket_option(int fd, int level, int name, int64_t value)
{
    int narrow = (int)value;
    setsockopt(fd, level, name, &narrow, sizeof narrow);
}

static int open_tcp_socket(const union endpoint *endpoint)
{
    return FD_OPEN(socket(endpoint->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

static int listen_error(const union endpoint *endpoint, bool shared)
{
    char text[WEFT_ADDRESS_SIZE];
    int error = errno;
    endpoint_format(endpoint, text);
    errno = error;
    switch (error) {
    case EADDRINUSE:
        return FAIL(WEFT_E_IN_USE, "cannot listen at %s: %s", text,
                    shared ? "the port is in use, and not shared; every listener there must set "
                             "'shared', and belong to the same user"
                           : weft_strerror(WEFT_E_IN_USE));
    case EADDRNOTAVAIL:
    case EAFNOSUPPORT:
        return FAIL(WEFT_E_ADDRESS,
                    "cannot listen at %s: this host has no such address; use one of its own, or "
                    ":port for all",
                    text);
    case EACCES:
        return FAIL(WEFT_E_SYSTEM,
                    "cannot listen at %s: permission denied; use a port from 1024 up", text);
    default:
        return fail_errno("listen");
    }
}

/* Port 0 is bound without SO_REUSEPORT, so that the kernel cannot pick a port that others share. */
static bool bind_to(int fd, const union endpoint *endpoint, bool shared)
{
    set_socket_option(fd, SOL_SOCKET, SO_REUSEPORT, shared && endpoint_port(endpoint));
    if (bind(fd, &endpoint->any, endpoint_size(endpoint)) < 0)
        return false;
    set_socket_option(fd, SOL_SOCKET, SO_REUSEPORT, shared);
    return true;
}

static int listen_at(const union endpoint *endpoint, bool shared, union endpoint *bound)
{
    socklen_t size = sizeof *bound;
    int fd = open_tcp_socket(endpoint);
    if (fd < 0)
        return listen_error(endpoint, shared);
    set_socket_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    if (endpoint->any.sa_family == AF_INET6)
        set_socket_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    if (!bind_to(fd, endpoint, shared) || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, &bound->any, &size) < 0) {
        fd_close(&fd);
        return listen_error(endpoint, shared);
    }
    return fd;
}

int socket_listen(const struct endpoints *choices, bool shared, union endpoint *bound)
{
    /* Skip only addresses that this host lacks: a port in use must be reported. */
    int result = WEFT_E_ADDRESS;
    for (size_t i = 0; i < choices->count && result == WEFT_E_ADDRESS; i++)
        result = listen_at(&choices->at[i], shared, bound);
    return result;
}

int socket_connect(const union endpoint *to)
{
    int fd = open_tcp_socket(to);
    if (fd >= 0) {
        /* Otherwise this socket's TIME_WAIT would keep a listener off its port for a minute. */
        set_socket_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
        if (connect(fd, &to->any, endpoint_size(to)) < 0 && errno != EINPROGRESS)
            fd_close(&fd);
    }
    return fd < 0 ? socket_connect_error(errno, to) : fd;
}

int socket_accept(int listener)
{
    int fd = FD_OPEN(accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (fd >= 0)
        return fd;
    if (errno == EAGAIN || errno == EINTR || errno == ECONNABORTED)
        return fail_with(WEFT_E_AGAIN);
    /* accept() reports a shortage of descriptors even if no connection is pending. */
    struct pollfd callers = { .fd = listener, .events = POLLIN };
    int status = fail_errno("accept a connection");
    return poll(&callers, 1, 0) == 0 ? fail_with(WEFT_E_AGAIN) : status;
}

static int64_t clamp(int64_t value, int64_t low, int64_t high)
{
    if (value < low)
        return low;
    return value > high ? high : value;
}

void socket_tune(int fd, int64_t peer_timeout)
{
    /* The kernel counts whole seconds, and its timers run up to an eighth late. */
    int64_t limit = peer_timeout * 7 / 8 / SECOND;
    int64_t idle = clamp(limit / 2, 1, MAX_KEEPALIVE_S);
    int64_t interval = clamp(limit / 8, 1, MAX_KEEPALIVE_S);
    set_socket_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    set_socket_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_socket_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, idle);
    set_socket_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, interval);
    set_socket_option(fd, IPPROTO_TCP, TCP_KEEPCNT, clamp((limit - idle) / interval, 1, INT8_MAX));
    /* Keeps zero-window probes frequent, on kernels that have this option. */
    set_socket_option(fd, IPPROTO_TCP, TCP_RTO_MAX_MS, clamp(limit / 4, 1, MAX_RTO_S) * 1000);
}

void socket_tune_for_one_host(int fd)
{
    static const char cheapest[] = "reno"; /* always built in, and allowed to anyone */
    setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, cheapest, sizeof cheapest);
}

/*
 * Linux grows the receive window by what is read in a round trip, but since 6.16 it subtracts what
 * is still unread. Reading a header alone leaves a whole 64 KiB segment unread, which is so much of
 * the default window that it may never grow. So the window starts larger. A high SO_RCVLOWAT raises
 * it for good, and unlike SO_RCVBUF leaves the kernel's tuning on.
 */
void socket_tune_for_network(int fd)
{
    enum { FIRST_WINDOW = 512 * KIB };
    set_socket_option(fd, SOL_SOCKET, SO_RCVLOWAT, FIRST_WINDOW);
    set_socket_option(fd, SOL_SOCKET, SO_RCVLOWAT, 1);
}

static struct tcp_info read_tcp_info(int fd)
{
    struct tcp_info info = { 0 };
    socklen_t size = sizeof info;
    getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size);
    return info;
}

size_t socket_bytes_in(int fd, int64_t time)
{
    struct tcp_info info = read_tcp_info(fd);
    size_t window = (size_t)info.tcpi_snd_cwnd * info.tcpi_snd_mss;
    return info.tcpi_rtt ? window * (size_t)time / info.tcpi_rtt : SIZE_MAX;
}

void socket_limit_unsent(int fd, size_t bytes)
{
    set_socket_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, (int64_t)bytes);
}

int socket_connect_error(int error, const union endpoint *to)
{
    char address[WEFT_ADDRESS_SIZE];
    char text[128];
    endpoint_format(to, address);
    switch (error) {
    case ECONNREFUSED:
    case ECONNRESET:
        return FAIL(
            WEFT_E_REFUSED, "nothing listens at %s; start the server, or check the port%s", address,
            endpoint_is_loopback(to) ? ""
                                     : ", and that it does not listen at a loopback address only");
    case ENOMEM:
    case ENOBUFS:
    case EMFILE:
    case ENFILE:
        errno = error;
        return fail_errno("open a socket");
    default:
        return FAIL(WEFT_E_UNREACHABLE, "cannot reach %s: %s; check the address and the network",
                    address, strerror_r(error, text, sizeof text));
    }
}

int socket_broken_error(int error)
{
    if (error == 0 || error == ECONNRESET || error == EPIPE)
        return fail_with(WEFT_E_PEER_DIED);
    if (error == ETIMEDOUT || error == EHOSTUNREACH || error == ENETUNREACH)
        return FAIL(WEFT_E_PEER_SILENT, "the peer's host fell silent; check the network, or raise "
                                        "WEFT_PEER_TIMEOUT");
    if (error == EFAULT)
        return FAIL(WEFT_E_SYSTEM,
                    "Bad address: a buffer or region has no memory behind it; was it "
                    "unmapped, its file truncated, or its disk full?");
    errno = error;
    return fail_errno("use the socket");
}

size_t socket_backlog(int fd)
{
    int bytes = 0;
    return ioctl(fd, SIOCOUTQ, &bytes) == 0 ? (size_t)bytes : 0;
}

int64_t socket_silence(int fd)
{
    struct tcp_info info = read_tcp_info(fd);
    if (!info.tcpi_retransmits && !info.tcpi_probes)
        return 0;
    return (int64_t)min_size(info.tcpi_last_ack_recv, info.tcpi_last_data_recv) * MILLISECOND;
}
