/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The tests of `weft bench` on a plain TCP socket, for comparison. The session's connection still
 * frames the rounds, so both figures come from the same method.
 */
#include "session.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

enum { CONNECT_SECONDS = 10 };

static int fail_system(struct session *session, const char *what)
{
    return session_fail(session, "the plain socket cannot %s: %s", what, strerror(errno));
}

/* ---- Moving bytes ---- */

/* Sends or receives all `length` bytes. It busy-polls, as the tests of Weft do. */
static int socket_transfer(struct session *session, bool sends, void *data, size_t length)
{
    struct stall_timer stall_timer = { 0 };
    for (char *at = data; length > 0;) {
        ssize_t moved = sends ? send(session->socket, at, length, MSG_DONTWAIT | MSG_NOSIGNAL)
                              : recv(session->socket, at, length, MSG_DONTWAIT);
        if (moved > 0) {
            at += moved;
            length -= (size_t)moved;
            stall_timer = (struct stall_timer){ 0 };
        } else if (moved == 0) {
            return session_fail(session, "the peer left before the test was over");
        } else if (errno != EAGAIN) {
            return fail_system(session, sends ? "send" : "receive");
        } else if (session_idle(session, &stall_timer) < 0) {
            return -1;
        }
    }
    return 0;
}

/*
 * Moves one message in the direction `flow`: the operation's payload if the test has data in that
 * direction, and otherwise one byte.
 */
static int socket_message(struct session *session, enum flow flow, uint64_t index)
{
    const struct trial *trial = &session->trial;
    bool sends = flow == session->outward;
    char byte = 0;
    if (!(trial->test->flows & flow) || trial->size == 0)
        return socket_transfer(session, sends, &byte, 1);
    if (sends)
        return socket_transfer(session, true, write_payload(session, index), trial->size);
    if (socket_transfer(session, false, incoming_slot(session, index), trial->size) < 0)
        return -1;
    read_payload(session, incoming_slot(session, index));
    return 0;
}

/*
 * Both sides run this loop. A latency test has one message each way for each operation. A stream
 * has a message for each operation in one direction, and a single byte in the other.
 */
static int socket_drive(struct session *session, uint64_t first, uint64_t count)
{
    const struct test *test = session->trial.test;
    uint64_t to_server = test->flows == TO_SERVER ? count : 1;
    uint64_t to_client = is_latency(test) || test->flows == TO_SERVER ? 1 : count;
    for (uint64_t at = first; at < first + count; at += to_server * to_client) {
        for (uint64_t i = 0; i < to_server; i++) {
            if (socket_message(session, TO_SERVER, at + i) < 0)
                return -1;
        }
        for (uint64_t i = 0; i < to_client; i++) {
            if (socket_message(session, TO_CLIENT, at + i) < 0)
                return -1;
        }
    }
    return 0;
}

static int socket_serve(struct session *session, uint64_t count)
{
    return socket_drive(session, 0, count);
}

void plain_adapt(struct session *session)
{
    struct trial *trial = &session->trial;
    struct test *copy = &session->plain_test;
    *copy = *trial->test;
    copy->rights = 0;
    copy->drive = socket_drive;
    copy->serve = socket_serve;
    trial->test = copy;
    trial->window = 1; /* the kernel copies, so one buffer is enough */
    trial->may_widen = false;
    trial->plain = true;
}

/* ---- Connecting ---- */

/*
 * Opens the session's socket. Stores in `name` the socket address of `port` at the host of
 * `address`, which is a numeric Weft address.
 */
static int open_socket(struct session *session, const char *address, uint32_t port,
                       struct addrinfo **name)
{
    char host[WEFT_ADDRESS_SIZE], service[16];
    const char *colon = strrchr(address, ':');
    int brackets = address[0] == '[';
    snprintf(host, sizeof host, "%.*s", colon ? (int)(colon - address) - 2 * brackets : 0,
             address + brackets);
    snprintf(service, sizeof service, "%u", port);
    struct addrinfo hints = { .ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM };
    if (getaddrinfo(host, service, &hints, name) != 0)
        return session_fail(session, "a plain socket cannot use the address '%s'", address);

    /* These timeouts bound connect(), accept() and the listener's wait for the token. */
    struct timeval limit = { .tv_sec = CONNECT_SECONDS };
    int fd = session->socket = socket((*name)->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit) == 0 &&
        setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit) == 0)
        return 0;
    freeaddrinfo(*name);
    return fail_system(session, "be made");
}

/* Nagle's algorithm helps the sender of a stream. It would only delay any other sender. */
static int set_no_delay(struct session *session)
{
    const struct test *test = session->trial.test;
    int no_delay = is_latency(test) || !(test->flows & session->outward);
    if (setsockopt(session->socket, IPPROTO_TCP, TCP_NODELAY, &no_delay, sizeof no_delay) < 0)
        return fail_system(session, "set TCP_NODELAY");
    return 0;
}

int plain_listen(struct session *session, const char *local, struct session_offer *offer)
{
    struct addrinfo *name;
    if (open_socket(session, local, 0, &name) < 0)
        return -1;
    bool listens = bind(session->socket, name->ai_addr, name->ai_addrlen) == 0 &&
                   listen(session->socket, 1) == 0 &&
                   getsockname(session->socket, name->ai_addr, &name->ai_addrlen) == 0 &&
                   getrandom(&offer->token, sizeof offer->token, 0) == sizeof offer->token;
    /* IPv4 and IPv6 keep the port in the same place. */
    offer->port = ntohs(((struct sockaddr_in *)(void *)name->ai_addr)->sin_port);
    freeaddrinfo(name);
    return listens ? 0 : fail_system(session, "listen");
}

int plain_accept(struct session *session, const struct session_offer *offer)
{
    int fd = accept4(session->socket, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0 && errno == EAGAIN)
        return session_fail(session, "the client did not reach the plain socket, at port %u",
                            offer->port);
    if (fd < 0)
        return fail_system(session, "accept");
    close(session->socket);
    session->socket = fd;

    uint64_t token;
    if (recv(fd, &token, sizeof token, MSG_WAITALL) != sizeof token || token != offer->token)
        return session_fail(session, "another program took the plain socket; try again");
    return set_no_delay(session);
}

int plain_connect(struct session *session, const char *peer, const struct session_offer *offer)
{
    struct addrinfo *name;
    if (open_socket(session, peer, offer->port, &name) < 0)
        return -1;
    int error = connect(session->socket, name->ai_addr, name->ai_addrlen) == 0 ? 0 : errno;
    freeaddrinfo(name);
    if (error)
        return session_fail(session,
                            "the plain socket cannot reach the listener's port %u: %s; "
                            "--socket needs a firewall that lets any port through",
                            offer->port, strerror(error == EINPROGRESS ? ETIMEDOUT : error));
    uint64_t token = offer->token;
    return set_no_delay(session) < 0 ? -1 : socket_transfer(session, true, &token, sizeof token);
}
