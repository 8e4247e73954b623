/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Moves 8-byte messages for callgrind to count: `messages WORKLOAD COUNT`, over WEFT_TRANSPORT.
 *
 * The counts must not depend on the machine's load. So one thread drives both ends, and never
 * spins. Once the ends are connected, the clock is stopped and the background threads are parked.
 * Counting begins at counted().
 */
#include <err.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#include <weft.h>

#define INTERPOSED __attribute__((visibility("default")))

enum { BURST = 64, WARM_UP = 2048, TIMEOUT_S = 50 };

struct end {
    weft_context *context;
    weft_queue *queue;
    weft_conn *conn;
    int events; /* taken from the queue, and not yet waited for */
    uint64_t in;
    weft_region *region; /* holds `in` */
};

static struct end client, server;
static weft_remote remote;
static const uint64_t out = 0x0123456789abcdef;

/* ---- Stopping time ---- */

static pthread_t main_thread;
static struct timespec stopped_at;
static atomic_bool is_stopped;
static atomic_int parked_threads;

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved */
INTERPOSED int clock_gettime(clockid_t clock, struct timespec *now)
{
    if (!is_stopped)
        return (int)syscall(SYS_clock_gettime, clock, now);
    *now = stopped_at;
    return 0;
}

INTERPOSED int ppoll(struct pollfd *fds, nfds_t count, const struct timespec *limit,
                     const sigset_t *mask)
{
    if (is_stopped && !pthread_equal(pthread_self(), main_thread)) {
        parked_threads++;
        for (;;)
            pause();
    }
    struct timespec left = limit ? *limit : (struct timespec){ 0 }; /* the kernel writes to it */
    return (int)syscall(SYS_ppoll, fds, count, limit ? &left : NULL, mask, sizeof(uint64_t));
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

/* ---- Workloads: each moves one burst ---- */

static int must(int result)
{
    if (result < 0)
        errx(1, "%s", weft_last_error());
    return result;
}

static void take(struct end *end)
{
    weft_event events[BURST];
    int count = must(weft_poll(end->queue, events, BURST));
    for (int i = 0; i < count; i++) {
        if (events[i].status != WEFT_OK || events[i].length != sizeof out)
            errx(1, "an event has %zu bytes: %s", events[i].length,
                 weft_strerror(events[i].status));
    }
    end->events += count;
}

/* Polls both `end` and `helper` until `end` has `count` events. */
static void complete(struct end *end, int count, struct end *helper)
{
    for (take(end); end->events < count; take(end))
        take(helper);
    end->events -= count;
}

static void pass(struct end *from, struct end *to)
{
    must(weft_recv(to->conn, &to->in, sizeof to->in, 0));
    must(weft_send(from->conn, &out, sizeof out, 0, WEFT_SILENT));
    complete(to, 1, from);
}

static void ping_pong(void)
{
    for (int i = 0; i < BURST; i += 2) {
        pass(&client, &server);
        pass(&server, &client);
    }
}

/* ---- The six ways of posting a stream of messages. Only the last of a burst has an event. ---- */

static uint32_t silent_unless_last(int index)
{
    return index < BURST - 1 ? WEFT_SILENT : 0;
}

static void post_receives(void)
{
    for (int i = 0; i < BURST; i++)
        must(weft_recv(server.conn, &server.in, sizeof server.in, 0));
}

static void complete_burst(void)
{
    complete(&server, BURST, &client);
    complete(&client, 1, &server);
}

static void stream_sends(void)
{
    post_receives();
    for (int i = 0; i < BURST; i++)
        must(weft_send(client.conn, &out, sizeof out, 0, silent_unless_last(i)));
    complete_burst();
}

static void post_sends(const weft_buffer *buffers, uint32_t count, uint32_t flags)
{
    weft_op send = { .type = WEFT_SEND, .buffers = buffers, .count = count };
    for (int i = 0; i < BURST; i++) {
        send.flags = flags | silent_unless_last(i);
        must(weft_post(client.conn, &send, 1));
    }
    complete_burst();
}

static void stream_posts(void)
{
    post_receives();
    post_sends(&(weft_buffer){ (void *)&out, sizeof out }, 1, 0);
}

static void stream_batches(void)
{
    weft_buffer from = { (void *)&out, sizeof out }, to = { &server.in, sizeof server.in };
    weft_op sends[BURST], receives[BURST];
    for (int i = 0; i < BURST; i++) {
        sends[i] = (weft_op){ WEFT_SEND, silent_unless_last(i), .buffers = &from, .count = 1 };
        receives[i] = (weft_op){ WEFT_RECV, .buffers = &to, .count = 1 };
    }
    must(weft_post(server.conn, receives, BURST));
    must(weft_post(client.conn, sends, BURST));
    complete_burst();
}

static void stream_delivered(void)
{
    post_receives();
    post_sends(&(weft_buffer){ (void *)&out, sizeof out }, 1, WEFT_DELIVERED);
}

/* Posts as the librpma and DAT drop-ins do: every buffer names its region. */
static void stream_regions(void)
{
    weft_buffer to = { &server.in, sizeof server.in, server.region };
    weft_op receive = { .type = WEFT_RECV, .buffers = &to, .count = 1 };
    for (int i = 0; i < BURST; i++)
        must(weft_post(server.conn, &receive, 1));
    post_sends(&(weft_buffer){ &client.in, sizeof client.in, client.region }, 1, WEFT_DELIVERED);
}

static void stream_two_buffers(void)
{
    const size_t half = sizeof out / 2;
    post_receives();
    post_sends((weft_buffer[]){ { (void *)&out, half }, { (char *)&out + half, half } }, 2, 0);
}

/* ---- Other work ---- */

static void stream_writes(void)
{
    for (int i = 1; i <= BURST; i++)
        must(weft_write(client.conn, &out, sizeof out, remote, 0, i < BURST ? WEFT_SILENT : 0));
    complete(&client, 1, &server);
}

static void read_singly(void)
{
    for (int i = 0; i < BURST; i++) {
        must(weft_read(client.conn, &client.in, sizeof client.in, remote, 0, 0));
        complete(&client, 1, &server);
    }
}

static void poll_empty(void)
{
    for (int i = 0; i < BURST; i++)
        take(&client);
}

static const struct workload {
    const char *name;
    void (*burst)(void);
} workloads[] = {
    { "send-lat", ping_pong },
    { "send-rate", stream_sends },
    { "post-rate", stream_posts },
    { "batch-rate", stream_batches },
    { "delivered-rate", stream_delivered },
    { "region-rate", stream_regions },
    { "gather-rate", stream_two_buffers },
    { "write-rate", stream_writes },
    { "read-lat", read_singly },
    { "empty-poll", poll_empty },
    { 0 },
};

/* ---- Set-up ---- */

static weft_event await(struct end *end, int type)
{
    weft_event event;
    must(weft_wait(end->queue, &event, 1, WEFT_FOREVER));
    if (event.type != type)
        errx(1, "cannot connect: %s", weft_strerror(event.status));
    return event;
}

static void connect_ends(void)
{
    weft_listener *listener;
    weft_listener_info bound = { .size = sizeof bound };
    must(weft_open(NULL, &server.context, &server.queue));
    must(weft_listen(server.queue, "127.0.0.1:0", NULL, &listener));
    must(weft_listener_query(listener, &bound));
    must(weft_open(NULL, &client.context, &client.queue));
    must(weft_dial(client.queue, bound.address, &client.conn));
    must(weft_conn_open(server.queue, NULL, &server.conn));
    must(weft_accept(await(&server, WEFT_REQUEST).request, server.conn, NULL, 0));
    await(&server, WEFT_CONNECTED);
    await(&client, WEFT_CONNECTED);
}

static void make_regions(void)
{
    weft_region *region;
    weft_region_info info = { .size = sizeof info };
    must(weft_region_allocate(server.context, sizeof out, WEFT_ALLOW_READ | WEFT_ALLOW_WRITE, NULL,
                              &region));
    must(weft_region_query(region, &info));
    remote = info.remote;
    must(weft_region_register(client.context, &client.in, sizeof out, 0, NULL, &client.region));
    must(weft_region_register(server.context, &server.in, sizeof out, 0, NULL, &server.region));

    /* Direct access is set up at the first use, with the background threads' help. */
    must(weft_write(client.conn, &out, sizeof out, remote, 0, 0));
    await(&client, WEFT_WRITE);
    must(weft_read(client.conn, &client.in, sizeof client.in, remote, 0, 0));
    await(&client, WEFT_READ);
}

static void stop_time(void)
{
    main_thread = pthread_self();
    clock_gettime(CLOCK_MONOTONIC, &stopped_at);
    is_stopped = true;
    for (time_t began = time(NULL); parked_threads < 2; usleep(100)) {
        if (time(NULL) - began > TIMEOUT_S)
            errx(1, "the background threads do not sleep in ppoll(), so they cannot be parked");
        ping_pong();
    }
}

static void repeat(void (*burst)(void), long messages)
{
    for (; messages > 0; messages -= BURST)
        burst();
}

static __attribute__((noinline)) void counted(void (*burst)(void), long messages)
{
    repeat(burst, messages);
}

int main(int argc, char **argv)
{
    const struct workload *workload = workloads;
    while (argc == 3 && workload->name && strcmp(workload->name, argv[1]) != 0)
        workload++;
    if (argc != 3 || !workload->name)
        errx(2, "usage: messages WORKLOAD COUNT");

    connect_ends();
    make_regions();
    stop_time();
    repeat(ping_pong, WARM_UP);
    repeat(workload->burst, WARM_UP);
    counted(workload->burst, strtol(argv[2], NULL, 10));
    _exit(0); /* weft_close() would wait for the parked threads */
}
