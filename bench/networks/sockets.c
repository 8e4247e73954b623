/* SPDX-License-Identifier: BSD-3-Clause */
/* The tests of network.c on plain TCP sockets that block. */
#include "network.h"

#include <arpa/inet.h>
#include <limits.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

static const struct job *job;
static int measured_fd;

static int open_socket(const struct job *given)
{
    static const char reno[] = "reno";
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    check_system(fd >= 0, "socket");
    /* A stream does best with Nagle's algorithm. */
    int no_delay = !is_stream(given->test);
    check_system(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &no_delay, sizeof no_delay) == 0,
                 "TCP_NODELAY");
    /* Use Reno on loopback, as Weft does: within a host, pacing only costs time. */
    if (given->is_loopback)
        check_system(setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, reno, sizeof reno) == 0, "Reno");
    return fd;
}

int connect_socket(const struct job *given)
{
    struct sockaddr_in name = { .sin_family = AF_INET, .sin_addr = { inet_addr(given->server) } };
    struct sockaddr *address = (struct sockaddr *)&name;
    socklen_t length = sizeof name;
    int fd = open_socket(given);
    if (given->is_client) {
        receive_from_peer(&name, sizeof name);
        check_system(connect(fd, address, length) == 0, "connect");
        return fd;
    }
    check_system(bind(fd, address, length) == 0 && listen(fd, 1) == 0, "listen");
    check_system(getsockname(fd, address, &length) == 0, "getsockname");
    send_to_peer(&name, sizeof name);
    int accepted = accept(fd, NULL, NULL);
    check_system(accepted >= 0, "accept");
    close(fd);
    return accepted;
}

/* ---- Moving bytes ---- */

typedef ssize_t vector_fn(int fd, const struct iovec *vector, int count);

/* Moves all bytes of the vector. Modifies the vector as it goes. */
static void move_all(vector_fn *move, int fd, struct iovec *vector, int count)
{
    while (count > 0) {
        ssize_t moved = move(fd, vector, count < IOV_MAX ? count : IOV_MAX);
        check_system(moved > 0, "the socket");
        for (; count > 0 && (size_t)moved >= vector->iov_len; vector++, count--)
            moved -= (ssize_t)vector->iov_len;
        if (count > 0)
            *vector =
                (struct iovec){ (char *)vector->iov_base + moved, vector->iov_len - (size_t)moved };
    }
}

static void move_bytes(vector_fn *move, int fd, size_t size)
{
    move_all(move, fd, &(struct iovec){ job->memory, size }, 1);
}

static void socket_move_blocks(vector_fn *move)
{
    static struct iovec left[BLOCKS];
    memcpy(left, job->blocks, sizeof left);
    move_all(move, measured_fd, left, BLOCKS);
}

/* One step, on either side. Every stream test flows towards the client, which measures. */
static void socket_step(void)
{
    vector_fn *outward = job->is_client ? writev : readv;
    vector_fn *inward = job->is_client ? readv : writev;
    switch (job->test) {
    case PULL:
        move_bytes(outward, measured_fd, 1);
        socket_move_blocks(inward);
        break;
    case PUSH:
        socket_move_blocks(outward);
        move_bytes(inward, measured_fd, 1);
        break;
    case BESIDE_BULK:
        move_bytes(outward, measured_fd, 1);
        move_bytes(inward, measured_fd, job->size);
        break;
    default:
        move_bytes(inward, measured_fd, job->size);
    }
}

static void *move_bulk(void *fd)
{
    for (;;)
        move_bytes(job->is_client ? writev : readv, *(int *)fd, BULK_SIZE);
    return NULL;
}

static void socket_start_bulk(void)
{
    static int fds[BULK_CONNECTIONS];
    for (int i = 0; i < BULK_CONNECTIONS; i++)
        fds[i] = connect_socket(job);
    for (int i = 0; i < BULK_CONNECTIONS; i++)
        start_thread(move_bulk, &fds[i]);
}

step_fn *start_sockets(const struct job *given)
{
    job = given;
    measured_fd = connect_socket(job);
    if (job->test == BESIDE_BULK)
        socket_start_bulk();
    if (job->is_client)
        return socket_step;
    for (;;)
        socket_step();
}
