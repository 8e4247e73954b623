/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Makes the engine deterministic, so that its behaviour depends on the input alone. The linker
 * substitutes these functions for the engine's thread, clock, random numbers and TCP sockets. Unix
 * sockets replace TCP, because they deliver at once. Their names are private to this process, so no
 * input can reach anything outside it.
 */
#include "fuzz.h"

#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/barrier.h"
#include "base/fd.h"
#include "pipe/tcp/socket.h"
#include "pipe/tcp/tcp.h"
#include "stats/socket.h"

/* CMakeLists.txt looks for these lines. */
#define REPLACES(function) __typeof__(function) __wrap_##function, __real_##function
REPLACES(background_start);
REPLACES(background_stop);
REPLACES(barrier_enable_threads);
REPLACES(barrier_processes);
REPLACES(bind);
REPLACES(clock_gettime);
REPLACES(connect);
REPLACES(getrandom);
REPLACES(stats_socket_open);
REPLACES(sleep_on);
REPLACES(socket_connect);
REPLACES(socket_listen);
REPLACES(tcp_addresses);

/* So far ahead of the real clock that the kernel never fires an alarm. */
#define START_TIME (1000000000 * SECOND)

enum { TIME_SCALES = 27, WATCHED_DESCRIPTORS = 64, SLEEPS_PER_HOST = 8 };

struct name {
    struct sockaddr_un address;
    socklen_t size;
};

bool attacked;

static int64_t now;
static uint64_t random_state;
static struct name listener_name, newest_name;
static int descriptors_at_start, sleeps;

/* ---- Threads and the stats socket ---- */

int __wrap_background_start(struct context *context)
{
    (void)context;
    return 0;
}

void __wrap_background_stop(struct context *context)
{
    (void)context;
}

/* No stats socket: nothing would read it, and it would slow every input. */
void __wrap_stats_socket_open(struct context *context)
{
    (void)context;
}

/* Disables the bias, which a recycled lock would carry over to the next input. */
bool __wrap_barrier_enable_threads(void)
{
    return false;
}

void __wrap_barrier_processes(void)
{
}

/* ---- Time and random numbers ---- */

int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
    if (clock != CLOCK_MONOTONIC)
        return __real_clock_gettime(clock, time);
    *time = clock_timespec(now);
    return 0;
}

void world_advance(int64_t time)
{
    now += time;
    for (enum side side = 0; side < SIDES; side++) {
        struct context *context = context_of(side);
        if (context && context->loop.alarm_time <= now)
            context->loop.alarm.ready(&context->loop.alarm, EPOLLIN);
    }
}

void pass_time(enum side side)
{
    (void)side;
    world_advance(INT64_C(1) << choose(TIME_SCALES));
}

/*
 * Only weft_close() sleeps here, while it waits for output that nobody will read. It waits for a
 * completed send as long as the peer's host lives, so after a few sleeps the cable is removed.
 */
enum wake_cause __wrap_sleep_on(int event_fd, int loop_fd, int64_t timeout)
{
    (void)event_fd, (void)loop_fd, (void)timeout;
    now += DEFAULT_CLOSE_TIMEOUT;
    if (++sleeps == SLEEPS_PER_HOST)
        cable_remove();
    return WOKEN_BY_TIME;
}

ssize_t __wrap_getrandom(void *bytes, size_t length, unsigned flags)
{
    (void)flags;
    for (size_t i = 0; i < length; i++) {
        random_state = random_state * UINT64_C(6364136223846793005) + 1;
        ((uint8_t *)bytes)[i] = (uint8_t)(random_state >> 56);
    }
    return (ssize_t)length;
}

/* ---- Sockets ---- */

static struct name private_name(const void *address, size_t size)
{
    struct name name = { .address = { .sun_family = AF_UNIX } };
    char *text = name.address.sun_path + 1; /* abstract */
    size_t digest = 0;
    for (size_t i = 0; i < size; i++)
        digest = digest * 31 + ((const uint8_t *)address)[i];
    text_format(text, sizeof name.address.sun_path - 1, "weft-fuzz-%d-%zx", getpid(), digest);
    name.size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(text));
    return name;
}

int __wrap_bind(int fd, __CONST_SOCKADDR_ARG address, socklen_t size)
{
    newest_name = private_name(address.__sockaddr__, size);
    return __real_bind(fd, (struct sockaddr *)&newest_name.address, newest_name.size);
}

int __wrap_connect(int fd, __CONST_SOCKADDR_ARG address, socklen_t size)
{
    struct name name = private_name(address.__sockaddr__, size);
    return __real_connect(fd, (struct sockaddr *)&name.address, name.size);
}

int __wrap_socket_listen(const struct endpoints *choices, bool shared, union endpoint *bound)
{
    (void)shared;
    int fd = FD_OPEN(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0));
    *bound = choices->at[0];
    REQUIRE(bind(fd, &bound->any, endpoint_size(bound)) == 0 && listen(fd, SOMAXCONN) == 0);
    listener_name = newest_name;
    return fd;
}

int __wrap_socket_connect(const union endpoint *to)
{
    int fd = cable_lay();
    return fd < 0 ? socket_connect_error(ECONNREFUSED, to) : FD_OPEN(fd);
}

void __wrap_tcp_addresses(struct pipe *pipe, char local[WEFT_ADDRESS_SIZE],
                          char peer[WEFT_ADDRESS_SIZE])
{
    (void)pipe;
    text_copy(local, WEFT_ADDRESS_SIZE, "127.0.0.1:1");
    text_copy(peer, WEFT_ADDRESS_SIZE, "127.0.0.1:2");
}

static int call(const struct name *name, int type)
{
    int fd = socket(AF_UNIX, type | SOCK_NONBLOCK, 0);
    if (__real_connect(fd, (const struct sockaddr *)&name->address, name->size) == 0)
        return fd;
    close(fd);
    return -1;
}

int world_call_listener(void)
{
    return call(&listener_name, SOCK_STREAM);
}

int world_call_newest(void)
{
    return call(&newest_name, SOCK_SEQPACKET);
}

/* ---- Start and end of an input ---- */

static int count_descriptors(void)
{
    struct pollfd fds[WATCHED_DESCRIPTORS];
    int count = 0;
    for (int fd = 0; fd < WATCHED_DESCRIPTORS; fd++)
        fds[fd] = (struct pollfd){ .fd = fd };
    REQUIRE(TEMP_FAILURE_RETRY(poll(fds, WATCHED_DESCRIPTORS, 0)) >= 0);
    for (int fd = 0; fd < WATCHED_DESCRIPTORS; fd++)
        count += !(fds[fd].revents & POLLNVAL);
    return count;
}

void world_begin(void)
{
    attacked = false;
    now = START_TIME;
    random_state = 1;
    sleeps = 0;
    descriptors_at_start = count_descriptors();
}

void world_end(void)
{
    cable_remove();
    arena_check();
    REQUIRE(count_descriptors() == descriptors_at_start);
}
