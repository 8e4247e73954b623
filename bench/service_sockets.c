/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The service on stream sockets. Each worker has an epoll set of its own. A request costs the
 * server one epoll_wait(), one read() and one write(), and the client one write() and one read().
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
    check(fd >= 0, "socket");
    if (is_tcp(setup))
        check(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0, "TCP_NODELAY");
    return fd;
}

/* ---- The server ---- */

static void watch(const struct worker *worker, int fd)
{
    struct epoll_event interest = { .events = EPOLLIN, .data.fd = fd };
    check(epoll_ctl(worker->epoll, EPOLL_CTL_ADD, fd, &interest) == 0, "epoll_ctl");
}

static void admit(const struct worker *worker)
{
    int fd = accept4(worker->listener, NULL, NULL, SOCK_NONBLOCK);
    check(fd >= 0, "accept");
    watch(worker, fd);
}

/* A client has one request under way, so the reply always finds room. */
static void answer(int fd)
{
    char message[MESSAGE_SIZE];
    ssize_t length = read(fd, message, sizeof message);
    check(length > 0, "read");
    check(write(fd, message, (size_t)length) == length, "write");
}

static void *work(void *argument)
{
    const struct worker *worker = argument;
    struct epoll_event ready[BATCH];
    for (;;) {
        int count = epoll_wait(worker->epoll, ready, BATCH, -1);
        for (int i = 0; i < count; i++) {
            if (ready[i].data.fd == worker->listener)
                admit(worker);
            else
                answer(ready[i].data.fd);
        }
    }
    return NULL;
}

/* The kernel chooses the port or, for a Unix socket that is given no path, an abstract name. */
static int listen_on(const struct setup *setup, union endpoint *endpoint)
{
    struct sockaddr_in loopback = { .sin_family = AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
    struct sockaddr unnamed = { .sa_family = AF_UNIX };
    int fd = open_socket(setup);
    int bound = is_tcp(setup) ? bind(fd, (struct sockaddr *)&loopback, sizeof loopback)
                              : bind(fd, &unnamed, sizeof unnamed.sa_family);
    check(bound == 0 && listen(fd, CLIENTS) == 0, "cannot listen");
    endpoint->length = sizeof endpoint->address;
    check(getsockname(fd, (struct sockaddr *)&endpoint->address, &endpoint->length) == 0,
          "getsockname");
    return fd;
}

static void serve(const struct setup *setup, union endpoint endpoints[WORKERS])
{
    static struct worker workers[WORKERS];
    for (int i = 0; i < WORKERS; i++) {
        workers[i].epoll = epoll_create1(0);
        workers[i].listener = listen_on(setup, &endpoints[i]);
        watch(&workers[i], workers[i].listener);
        start_thread(work, &workers[i]);
    }
}

/* ---- The client ---- */

static int client_fd;

static void connect_to(const struct setup *setup, const union endpoint *endpoint)
{
    client_fd = open_socket(setup);
    check(connect(client_fd, (const struct sockaddr *)&endpoint->address, endpoint->length) == 0,
          "connect");
}

static void call(const void *request, void *reply)
{
    check(write(client_fd, request, MESSAGE_SIZE) == MESSAGE_SIZE, "write");
    for (size_t done = 0; done < MESSAGE_SIZE;) {
        ssize_t length = read(client_fd, (char *)reply + done, MESSAGE_SIZE - done);
        check(length > 0, "read");
        done += (size_t)length;
    }
}

const struct service socket_service = {
    .name = "sockets",
    .serve = serve,
    .connect = connect_to,
    .call = call,
};
