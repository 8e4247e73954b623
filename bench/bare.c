/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What the machine allows two processes with no library between them.
 *
 *     bare shm|tcp TEST BYTES SECONDS
 *
 * The tests and their units are those of `weft bench`.
 */
#include "pair.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

static size_t size;
static char *source, *target;

/* ---- Shared memory ---- */

enum { LATENCY_SLOTS = 256, RATE_SLOTS = 4096, FREED_AT_ONCE = 256 };

struct line {
    _Alignas(64) _Atomic uint64_t sequence;
};

static struct line *forth, *back;
static uint64_t sequence;

static void publish(struct line *line, uint64_t value)
{
    atomic_store_explicit(&line->sequence, value, memory_order_release);
}

static void await(struct line *line, uint64_t least)
{
    while (atomic_load_explicit(&line->sequence, memory_order_acquire) < least)
        continue;
}

static bool split_over_rings(void)
{
    forth = map(RATE_SLOTS * sizeof *forth, MAP_SHARED);
    back = map(RATE_SLOTS * sizeof *back, MAP_SHARED);
    return split_pinned();
}

static void copy(uint64_t count)
{
    while (count--) {
        memcpy(target, source, size);
        __asm__ volatile("" ::: "memory");
    }
}

/* Every other line, since processors fetch them in pairs. */
static struct line *latency_slot(struct line *ring)
{
    return &ring[sequence % LATENCY_SLOTS * 2];
}

static void ping_lines(uint64_t count)
{
    while (count--) {
        sequence++;
        copy(1);
        publish(latency_slot(forth), sequence);
        await(latency_slot(back), sequence);
    }
}

/* The least that any message takes: one copy, and one cache line that crosses between cores. */
static double shm_latency(double seconds)
{
    if (split_over_rings())
        return mean_ns(ping_lines, seconds) / 2e3;
    for (;;) {
        sequence++;
        await(latency_slot(forth), sequence);
        copy(1);
        publish(latency_slot(back), sequence);
    }
}

static void stream_lines(uint64_t count)
{
    struct line *ring = forth;
    for (uint64_t i = sequence + 1, last = sequence + count; i <= last; i++) {
        if (i % FREED_AT_ONCE == 0 && i + FREED_AT_ONCE > RATE_SLOTS)
            await(back, i + FREED_AT_ONCE - RATE_SLOTS);
        publish(&ring[i % RATE_SLOTS], i);
    }
    sequence += count;
}

/* A cache line for each message, published by itself. */
static double shm_rate(double seconds)
{
    if (split_over_rings())
        return 1e3 / mean_ns(stream_lines, seconds);
    struct line *ring = forth;
    for (uint64_t i = 1;; i++) {
        await(&ring[i % RATE_SLOTS], i);
        if (i % FREED_AT_ONCE == 0)
            publish(back, i);
    }
}

/* One copy, within one core's caches. */
static double shm_bandwidth(double seconds)
{
    pin(0);
    return (double)size / mean_ns(copy, seconds);
}

/* ---- TCP ---- */

enum { MESSAGES_A_WRITE = 64 };

static int fd;
static size_t write_size;

static bool split_over_tcp(void)
{
    struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
    struct sockaddr *name = (struct sockaddr *)&address;
    socklen_t length = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    check(listener >= 0 && bind(listener, name, length) == 0 && listen(listener, 1) == 0 &&
              getsockname(listener, name, &length) == 0,
          "listen");

    bool is_client = split_pinned();
    fd = is_client ? socket(AF_INET, SOCK_STREAM, 0) : accept(listener, NULL, NULL);
    check(fd >= 0 && (!is_client || connect(fd, name, length) == 0), "connect");
    check(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) == 0, "TCP_NODELAY");
    return is_client;
}

static void send_all(size_t length)
{
    check(send(fd, source, length, 0) == (ssize_t)length, "send");
}

static void receive_spinning(size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t got = recv(fd, target + done, length - done, MSG_DONTWAIT);
        check(got > 0 || (got < 0 && errno == EAGAIN), "recv");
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
    if (split_over_tcp())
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

static void stream_writes(uint64_t count)
{
    while (count--)
        send_all(write_size);
}

/* Small messages share a write, as far as 1 MiB. */
static double tcp_bandwidth(double seconds)
{
    write_size = size * MESSAGES_A_WRITE;
    if (write_size > MIB)
        write_size = size > MIB ? size : MIB;
    if (split_over_tcp())
        return (double)write_size / mean_ns(stream_writes, seconds);
    for (;;)
        check(recv(fd, target, size > MIB ? size : MIB, 0) > 0, "recv");
}

static double tcp_rate(double seconds)
{
    return tcp_bandwidth(seconds) * 1e3 / (double)size;
}

static const struct probe {
    const char *transport, *test;
    double (*measure)(double seconds);
} probes[] = {
    { "shm", "send-lat", shm_latency },
    { "shm", "send-rate", shm_rate },
    { "shm", "send-bw", shm_bandwidth },
    { "shm", "write-bw", shm_bandwidth },
    { "tcp", "send-lat", tcp_latency },
    { "tcp", "read-lat", tcp_round_trip },
    { "tcp", "send-rate", tcp_rate },
    { "tcp", "send-bw", tcp_bandwidth },
    { 0 },
};

int main(int argc, char **argv)
{
    if (argc != 5)
        errx(2, "usage: bare shm|tcp TEST BYTES SECONDS");
    size = (size_t)positive(argv[3]);
    source = map(size + MIB, MAP_PRIVATE);
    target = map(size + MIB, MAP_PRIVATE);
    for (const struct probe *probe = probes; probe->test; probe++) {
        if (strcmp(probe->transport, argv[1]) == 0 && strcmp(probe->test, argv[2]) == 0)
            finish(probe->measure(positive(argv[4])));
    }
    errx(2, "there is no test %s over %s", argv[2], argv[1]);
}
