/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The baseline of the machine: two processes with no library between them.
 *
 *     bare shm|tcp TEST BYTES SECONDS
 *
 * The tests and their units are those of `weft bench`.
 */
#include "pair.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/mman.h>

static size_t size;
static char *source, *target;

/* ---- Shared memory ---- */

static void copy_repeatedly(uint64_t count)
{
    while (count--) {
        memcpy(target, source, size);
        __asm__ volatile("" ::: "memory");
    }
}

/* The upper bound for shared memory: a single memcpy(), within one core's caches. */
static double shm_bandwidth(double seconds)
{
    pin_to_cpu(0);
    return (double)size / mean_ns(copy_repeatedly, seconds);
}

/* ---- TCP ---- */

static int fd;

static bool fork_over_tcp(void)
{
    struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
    struct sockaddr *name = (struct sockaddr *)&address;
    socklen_t length = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    check_system(listener >= 0 && bind(listener, name, length) == 0 && listen(listener, 1) == 0 &&
                     getsockname(listener, name, &length) == 0,
                 "listen");

    bool is_client = fork_pinned_peer();
    fd = is_client ? socket(AF_INET, SOCK_STREAM, 0) : accept(listener, NULL, NULL);
    check_system(fd >= 0 && (!is_client || connect(fd, name, length) == 0), "connect");
    check_system(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) == 0,
                 "TCP_NODELAY");
    return is_client;
}

static void send_all(size_t length)
{
    check_system(send(fd, source, length, 0) == (ssize_t)length, "send");
}

static void receive_spinning(size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t got = recv(fd, target + done, length - done, MSG_DONTWAIT);
        check_system(got > 0 || (got < 0 && errno == EAGAIN), "recv");
        done += got > 0 ? (size_t)got : 0;
    }
}

static void ping_socket(uint64_t count)
{
    while (count--) {
        send_all(size);
        receive_spinning(size);
    }
}

static double tcp_round_trip(double seconds)
{
    if (fork_over_tcp())
        return mean_ns(ping_socket, seconds) / 1e3;
    for (;;) {
        receive_spinning(size);
        send_all(size);
    }
}

static double tcp_latency(double seconds)
{
    return tcp_round_trip(seconds) / 2;
}

static const struct probe {
    const char *transport, *test;
    double (*measure)(double seconds);
} probes[] = {
    { "shm", "write-bw", shm_bandwidth },
    { "tcp", "send-lat", tcp_latency },
    { "tcp", "read-lat", tcp_round_trip },
    { 0 },
};

int main(int argc, char **argv)
{
    if (argc != 5)
        errx(2, "usage: bare shm|tcp TEST BYTES SECONDS");
    size = (size_t)parse_positive(argv[3]);
    source = map_populated(size, MAP_PRIVATE);
    target = map_populated(size, MAP_PRIVATE);
    for (const struct probe *probe = probes; probe->test; probe++) {
        if (strcmp(probe->transport, argv[1]) == 0 && strcmp(probe->test, argv[2]) == 0)
            finish_with_figure(probe->measure(parse_positive(argv[4])));
    }
    errx(2, "there is no test %s over %s", argv[2], argv[1]);
}
