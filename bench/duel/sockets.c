/* SPDX-License-Identifier: BSD-3-Clause */
/* The duel's endpoint for a stream socket that never blocks. It sends no lengths. */
#include "rivals.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/uio.h>

static int fd;
static struct iovec sends[MAX_WINDOW], receives[MAX_WINDOW]; /* what is left of each */

/* Takes the result of send() or recv(). Returns whether the message is now whole. */
static bool advance(struct iovec *rest, ssize_t moved)
{
    if (moved < 0 && errno == EAGAIN)
        return false;
    check_system(moved > 0, "socket");
    rest->iov_base = (char *)rest->iov_base + moved;
    rest->iov_len -= (size_t)moved;
    return rest->iov_len == 0;
}

static void send_pending(struct endpoint *endpoint)
{
    for (; endpoint->sent < endpoint->sends; endpoint->sent++) {
        struct iovec *rest = &sends[endpoint->sent % MAX_WINDOW];
        if (!advance(rest, send(fd, rest->iov_base, rest->iov_len, MSG_DONTWAIT)))
            return;
    }
}

static void poll_socket(struct endpoint *endpoint)
{
    struct iovec *rest = &receives[endpoint->received % MAX_WINDOW];
    send_pending(endpoint);
    if (endpoint->received < endpoint->receives)
        endpoint->received += advance(rest, recv(fd, rest->iov_base, rest->iov_len, MSG_DONTWAIT));
}

static void send_by_socket(struct endpoint *endpoint, void *data, size_t length)
{
    sends[(endpoint->sends - 1) % MAX_WINDOW] = (struct iovec){ data, length };
    send_pending(endpoint);
}

static void receive_by_socket(struct endpoint *endpoint, void *data, size_t length)
{
    receives[(endpoint->receives - 1) % MAX_WINDOW] = (struct iovec){ data, length };
}

struct address {
    struct sockaddr_storage name;
    socklen_t length;
};

/* Reno is what Weft uses over loopback. */
static int new_socket(enum transport transport)
{
    int made = socket(transport == TCP ? AF_INET : AF_UNIX, SOCK_STREAM, 0);
    check_system(made >= 0, "socket");
    if (transport == TCP)
        check_system(setsockopt(made, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) == 0 &&
                         setsockopt(made, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno")) == 0,
                     "setsockopt");
    return made;
}

/* The kernel picks the port, and for a Unix socket that is bound to no path, an abstract name. */
static int accept_peer(int listener, enum transport transport)
{
    struct sockaddr_in any = { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
    struct address bound = { .length = sizeof bound.name };
    if (transport == SHM)
        any.sin_family = AF_UNIX;
    check_system(bind(listener, (struct sockaddr *)&any,
                      transport == SHM ? sizeof any.sin_family : sizeof any) == 0,
                 "bind");
    check_system(listen(listener, 1) == 0, "listen");
    check_system(getsockname(listener, (struct sockaddr *)&bound.name, &bound.length) == 0,
                 "getsockname");
    send_to_peer(&bound, sizeof bound);
    return accept(listener, NULL, NULL);
}

struct endpoint *open_socket(enum transport transport, bool dials)
{
    static struct endpoint endpoint = { send_by_socket, receive_by_socket, poll_socket,
                                        .is_byte_stream = true };
    struct address peer;
    fd = new_socket(transport);
    if (dials) {
        receive_from_peer(&peer, sizeof peer);
        check_system(connect(fd, (struct sockaddr *)&peer.name, peer.length) == 0, "connect");
    } else {
        fd = accept_peer(fd, transport);
        check_system(fd >= 0, "accept");
    }
    return &endpoint;
}
