/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The service on stream sockets. Each worker has an epoll set of its own. A call costs the server
 * one epoll_wait(), one read() and one write(), and the client one write() and one read().
 */
#include "service.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

enum { BATCH = 16 };

struct worker {
    int epoll, listener;
};

static bool is_tcp(const struct setup *setup)
{
    return strcmp(setup->transport, "tcp") == 0;
}

/* Accepted sockets inherit TCP_NODELAY. */
static int open_socket(const struct setup *setup)
{
    int fd = socket(is_tcp(setup) ? AF_INET : AF_UNIX, SOCK_STREAM, 0), on = 1;
    check_system(fd >= 0, "socket");
    if (is_tcp(setup))
        check_system(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0, "TCP_NODELAY");
    return fd;
}

/* ---- The server ---- */

static void add_to_epoll(const struct worker *worker, int fd)
{
    struct epoll_event interest = { .events = EPOLLIN, .data.fd = fd };
    check_system(epoll_ctl(worker->epoll, EPOLL_CTL_ADD, fd, &interest) == 0, "epoll_ctl");
}

static void socket_accept(const struct worker *worker)
{
    int fd = accept4(worker->listener, NULL, NULL, SOCK_NONBLOCK);
    check_system(fd >= 0, "accept");
    add_to_epoll(worker, fd);
}

/* A client has only one call in flight, so the reply always fits in the socket buffer. */
static void socket_echo(int fd)
{
    char message[MESSAGE_SIZE];
    ssize_t length = read(fd, message, sizeof message);
    check_system(length > 0, "read");
    check_system(write(fd, message, (size_t)length) == length, "write");
}

static void *socket_worker(void *argument)
{
    const struct worker *worker = argument;
    struct epoll_event ready[BATCH];
    for (;;) {
        int count = epoll_wait(worker->epoll, ready, BATCH, -1);
        for (int i = 0; i < count; i++) {
            if (ready[i].data.fd == worker->listener)
                socket_accept(worker);
            else
                socket_echo(ready[i].data.fd);
        }
    }
    return NULL;
}

/* The kernel chooses the port or, for a Unix socket that is given no path, an abstract name. */
static int socket_listen(const struct setup *setup, union endpoint *endpoint)
{
    struct sockaddr_in loopback = { .sin_family = AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
    struct sockaddr unnamed = { .sa_family = AF_UNIX };
    int fd = open_socket(setup);
    int bound = is_tcp(setup) ? bind(fd, (struct sockaddr *)&loopback, sizeof loopback)
                              : bind(fd, &unnamed, sizeof unnamed.sa_family);
    check_system(bound == 0 && listen(fd, CLIENTS) == 0, "cannot listen");
    endpoint->length = sizeof endpoint->address;
    check_system(getsockname(fd, (struct sockaddr *)&endpoint->address, &endpoint->length) == 0,
                 "getsockname");
    return fd;
}

static void socket_serve(const struct setup *setup, union endpoint endpoints[WORKERS])
{
    static struct worker workers[WORKERS];
    for (int i = 0; i < WORKERS; i++) {
        workers[i].epoll = epoll_create1(0);
        workers[i].listener = socket_listen(setup, &endpoints[i]);
        add_to_epoll(&workers[i], workers[i].listener);
        start_thread(socket_worker, &workers[i]);
    }
}

/* ---- The client ---- */

static int client_fd;

static void socket_connect(const struct setup *setup, const union endpoint *endpoint)
{
    client_fd = open_socket(setup);
    check_system(
        connect(client_fd, (const struct sockaddr *)&endpoint->address, endpoint->length) == 0,
        "connect");
}

static void socket_call(const void *message, void *reply)
{
    check_system(write(client_fd, message, MESSAGE_SIZE) == MESSAGE_SIZE, "write");
    for (size_t done = 0; done < MESSAGE_SIZE;) {
        ssize_t length = read(client_fd, (char *)reply + done, MESSAGE_SIZE - done);
        check_system(length > 0, "read");
        done += (size_t)length;
    }
}

const struct service socket_service = {
    .name = "sockets",
    .serve = socket_serve,
    .connect = socket_connect,
    .call = socket_call,
};
