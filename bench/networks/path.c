/* SPDX-License-Identifier: BSD-3-Clause */
/* The tun devices of a path, and the threads that carry packets between them. */
#include "path.h"

#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/queue.h>
#include <time.h>
#include <unistd.h>

enum {
    SECOND_NS = 1000000000,
    QUEUE_NS = 100000000,
    MAX_PACKET = 65536 + 64, /* a burst of segments, behind its virtio header */
    DEVICE_QUEUE = 8192,     /* packets that wait while a thread has no CPU */
};

struct packet {
    STAILQ_ENTRY(packet) next;
    int64_t due;
    size_t length;
    char bytes[];
};

struct direction {
    int from, to;
    int64_t delay_ns;
    double ns_per_byte;
    int64_t busy_until; /* when the bottleneck will have sent all that it has queued */
    STAILQ_HEAD(, packet) in_flight;
};

/* ---- Carrying packets ---- */

static int64_t monotonic_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (int64_t)time.tv_sec * SECOND_NS + time.tv_nsec;
}

static void enqueue_packet(struct direction *direction)
{
    char bytes[MAX_PACKET];
    ssize_t length = read(direction->from, bytes, sizeof bytes);
    if (length < 0)
        err(1, "reading from the path's device");
    int64_t time = monotonic_ns();
    if (direction->busy_until < time)
        direction->busy_until = time;
    if (direction->busy_until - time > QUEUE_NS)
        return;

    struct packet *packet = malloc(sizeof *packet + (size_t)length);
    if (!packet)
        err(1, "holding a packet");
    direction->busy_until += (int64_t)((double)length * direction->ns_per_byte);
    packet->due = direction->busy_until + direction->delay_ns;
    packet->length = (size_t)length;
    memcpy(packet->bytes, bytes, packet->length);
    STAILQ_INSERT_TAIL(&direction->in_flight, packet, next);
}

/* Delivers the packets that are due. Returns the nanoseconds until the next is due. */
static int64_t deliver_packets(struct direction *direction)
{
    for (struct packet *packet; (packet = STAILQ_FIRST(&direction->in_flight));) {
        int64_t left = packet->due - monotonic_ns();
        if (left > 0)
            return left;
        /* EIO: the device is down, and loses the packet as a real one would. */
        if (write(direction->to, packet->bytes, packet->length) < 0 && errno != EIO)
            err(1, "writing to the path's device");
        STAILQ_REMOVE_HEAD(&direction->in_flight, next);
        free(packet);
    }
    return SECOND_NS;
}

static void *forward_packets(void *argument)
{
    struct direction *direction = argument;
    struct pollfd device = { .fd = direction->from, .events = POLLIN };
    /* The default timer slack would add 50 us to each delay. */
    prctl(PR_SET_TIMERSLACK, 1);
    for (;;) {
        int64_t ns = deliver_packets(direction);
        struct timespec timeout = { ns / SECOND_NS, ns % SECOND_NS };
        if (ppoll(&device, 1, &timeout, NULL) > 0)
            enqueue_packet(direction);
    }
    return NULL;
}

static int start_forwarding(const struct path *path, int from, int to)
{
    struct direction *direction = malloc(sizeof *direction);
    if (!direction)
        return -1;
    *direction = (struct direction){
        .from = from,
        .to = to,
        .delay_ns = (int64_t)(path->round_trip_ms * 1e6 / 2),
        .ns_per_byte = 8e3 / path->mbit_per_second,
    };
    STAILQ_INIT(&direction->in_flight);
    pthread_t thread;
    errno = pthread_create(&thread, NULL, forward_packets, direction);
    if (errno == 0)
        return pthread_detach(thread);
    free(direction);
    return -1;
}

/* ---- The devices ---- */

static int bring_device_up(const char *address)
{
    struct ifreq name = { .ifr_name = PATH_DEVICE };
    struct ifreq queue = { .ifr_name = PATH_DEVICE, .ifr_qlen = DEVICE_QUEUE };
    struct ifreq up = { .ifr_name = PATH_DEVICE, .ifr_flags = IFF_UP };
    struct ifreq loopback = { .ifr_name = "lo", .ifr_flags = IFF_UP };
    struct ifreq mask = name;
    struct sockaddr_in inet = { .sin_family = AF_INET, .sin_addr = { inet_addr(address) } };
    memcpy(&name.ifr_addr, &inet, sizeof inet);
    inet.sin_addr.s_addr = inet_addr("255.255.255.0");
    memcpy(&mask.ifr_netmask, &inet, sizeof inet);

    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    int failed = ioctl(fd, SIOCSIFADDR, &name) || ioctl(fd, SIOCSIFNETMASK, &mask) ||
                 ioctl(fd, SIOCSIFFLAGS, &up) || ioctl(fd, SIOCSIFFLAGS, &loopback);
    /* Only the host's root may lengthen the queue. The default loses packets a little sooner. */
    if (!failed)
        ioctl(fd, SIOCSIFTXQLEN, &queue);
    close(fd);
    return failed ? -1 : 0;
}

/* With offloads, a burst of segments crosses as one packet: two CPUs then carry several Gbit/s. */
static int open_device(const char *address)
{
    struct ifreq request = { .ifr_name = PATH_DEVICE,
                             .ifr_flags = IFF_TUN | IFF_NO_PI | IFF_VNET_HDR };
    int fd = open("/dev/net/tun", O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return -1;
    if (ioctl(fd, TUNSETIFF, &request) == 0 &&
        ioctl(fd, TUNSETOFFLOAD, TUN_F_CSUM | TUN_F_TSO4) == 0 && bring_device_up(address) == 0)
        return fd;
    close(fd);
    return -1;
}

static int open_far_device(int far)
{
    int home = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
    if (home < 0)
        return -1;
    int fd = -1;
    if (setns(far, CLONE_NEWNET) == 0) {
        fd = open_device(PATH_FAR);
        if (setns(home, CLONE_NEWNET) < 0)
            err(1, "returning to the near network namespace");
    }
    close(home);
    return fd;
}

int path_open(const struct path *path, int far)
{
    int near_end = open_device(PATH_NEAR);
    if (near_end < 0)
        return -1;
    int far_end = open_far_device(far);
    if (far_end < 0) {
        close(near_end);
        return -1;
    }
    if (start_forwarding(path, near_end, far_end) < 0)
        return -1;
    return start_forwarding(path, far_end, near_end);
}

bool path_is_denied(int error)
{
    return error == EACCES || error == EPERM || error == ENOENT || error == ENODEV;
}
