/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The latency of 8 bytes, in microseconds, in surroundings like those of real programs.
 *
 *     scenario NAME SECONDS
 *
 * WEFT_TRANSPORT chooses the transport. docs/performance.md describes the scenarios.
 */
#include "native.h"

#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    IDLE_CONNECTIONS = 10000,
    IDLE_PEERS = 100,
    BULK_SIZE = MIB,
    BULK_WINDOW = 4,
    PAUSE_US = 300, /* well beyond the time for which a wait spins */
    CROWD_PAIRS = 4,
};

struct address {
    char text[WEFT_ADDRESS_SIZE];
};

/* This process's end of the measured connection. */
static weft_context *context;
static weft_queue *queue;
static weft_conn *conn;
static uint64_t in, out;

/* ---- Ways to wait for an event ---- */

static weft_event event_by_spinning(void)
{
    weft_event event;
    while (must(weft_poll(queue, &event, 1)) == 0)
        continue;
    must_succeed(&event);
    return event;
}

static weft_event event_by_waiting(void)
{
    weft_event event;
    must(weft_wait(queue, &event, 1, WEFT_FOREVER));
    must_succeed(&event);
    return event;
}

static weft_event event_by_event_loop(void)
{
    struct pollfd readable = { .fd = must(weft_queue_fd(queue)), .events = POLLIN };
    weft_event event;
    while (must(weft_poll(queue, &event, 1)) == 0) {
        must(weft_queue_arm(queue));
        check_system(poll(&readable, 1, -1) == 1, "poll");
    }
    must_succeed(&event);
    return event;
}

static weft_event (*next_event)(void) = event_by_spinning;

/* ---- Connecting ---- */

static struct address listen_on_loopback(void)
{
    weft_listener *listener;
    weft_listener_info bound = { .size = sizeof bound };
    struct address address;
    must(weft_listen(queue, "127.0.0.1:0", NULL, &listener));
    must(weft_listener_query(listener, &bound));
    memcpy(address.text, bound.address, sizeof address.text);
    return address;
}

/* Both functions establish `count` connections, and return the last. */
static weft_conn *accept_connections(int count)
{
    weft_conn *accepted = NULL;
    while (count > 0) {
        weft_event event = event_by_waiting();
        if (event.type == WEFT_REQUEST) {
            must(weft_conn_open(queue, NULL, &accepted));
            must(weft_accept(event.request, accepted, NULL, 0));
        } else {
            count--;
        }
    }
    return accepted;
}

static weft_conn *dial_connections(const struct address *address, int count)
{
    weft_conn *dialled = NULL;
    for (int i = 0; i < count; i++)
        must(weft_dial(queue, address->text, &dialled));
    for (int i = 0; i < count; i++)
        event_by_waiting();
    return dialled;
}

static bool is_client;
static struct address server_address;

/* Opens `count` more connections between the client and the server. Both sides must call it. */
static weft_conn *add_connections(int count)
{
    return is_client ? dial_connections(&server_address, count) : accept_connections(count);
}

static void open_server(void)
{
    must(weft_open(NULL, &context, &queue));
    server_address = listen_on_loopback();
    send_to_peer(&server_address, sizeof server_address);
    conn = accept_connections(1);
}

static void open_client(void)
{
    must(weft_open(NULL, &context, &queue));
    conn = dial_connections(&server_address, 1);
}

static void open_pair(void)
{
    is_client = fork_pinned_peer();
    if (is_client) {
        receive_from_peer(&server_address, sizeof server_address);
        open_client();
    } else {
        open_server();
    }
}

/* ---- Ping-pong ---- */

/* The next receive is posted while the message is on its way, as in `weft bench`. */
static void send_and_receive(void)
{
    must(weft_send(conn, &out, sizeof out, 0, WEFT_SILENT));
    must(weft_recv(conn, &in, sizeof in, 0));
    next_event();
}

static void receive_message(void)
{
    must(weft_recv(conn, &in, sizeof in, 0));
    next_event();
}

static void ping(uint64_t count)
{
    while (count--)
        send_and_receive();
}

static _Noreturn void pong(void)
{
    receive_message();
    for (;;)
        send_and_receive();
}

static double ping_pong(double seconds)
{
    if (!is_client)
        pong();
    return mean_ns(ping, seconds) / 2e3;
}

static double measure_lone(double seconds)
{
    open_pair();
    return ping_pong(seconds);
}

/* ---- Idle connections and peers ---- */

/* Forks a process that opens IDLE_PEERS contexts, each with one connection to this process. */
static void connect_idle_peers(void)
{
    struct address address = listen_on_loopback();
    if (fork_peer()) {
        accept_connections(IDLE_PEERS);
        return;
    }
    struct rlimit files;
    check_system(getrlimit(RLIMIT_NOFILE, &files) == 0, "getrlimit");
    files.rlim_cur = files.rlim_max;
    check_system(setrlimit(RLIMIT_NOFILE, &files) == 0, "setrlimit");
    for (int i = 0; i < IDLE_PEERS; i++) {
        must(weft_open(NULL, &context, &queue));
        dial_connections(&address, 1);
    }
    for (;;)
        pause();
}

static double measure_idle(double seconds)
{
    open_pair();
    connect_idle_peers();

    /*
     * The client waits until the server has accepted its own idle peers, so that their connection
     * requests do not mix with the client's.
     */
    if (is_client)
        receive_message();
    else
        must(weft_send(conn, &out, sizeof out, 0, WEFT_SILENT));
    add_connections(IDLE_CONNECTIONS);
    return ping_pong(seconds);
}

/* ---- Beside a bulk transfer ---- */

static weft_conn *bulk_conn;
static void *bulk_data;
static uint64_t bulk_messages;

static void post_bulk(void)
{
    must(is_client ? weft_send(bulk_conn, bulk_data, BULK_SIZE, 0, 0)
                   : weft_recv(bulk_conn, bulk_data, BULK_SIZE, 0));
}

static weft_event event_beside_bulk(void)
{
    weft_event event;
    while ((event = event_by_spinning()).conn == bulk_conn) {
        bulk_messages++;
        post_bulk();
    }
    return event;
}

static double measure_bulk(double seconds)
{
    open_pair();
    bulk_conn = add_connections(1);
    bulk_data = map_populated(BULK_SIZE, MAP_PRIVATE);
    for (int i = 0; i < BULK_WINDOW; i++)
        post_bulk();
    next_event = event_beside_bulk;
    while (is_client && bulk_messages < BULK_WINDOW)
        ping(1);
    return ping_pong(seconds);
}

/* ---- Sleeping ---- */

static double measure_event_loop(double seconds)
{
    next_event = event_by_event_loop;
    return measure_lone(seconds);
}

/*
 * In a plain ping-pong the reply comes while weft_wait() still spins. So each side pauses before it
 * sends, which lets the peer fall asleep. To leave the pauses out, a message carries its send time
 * minus the transit time of all earlier messages. Returns the total transit time so far.
 */
static uint64_t pause_and_exchange(uint64_t transit_ns)
{
    usleep(PAUSE_US);
    out = now_ns() - transit_ns;
    send_and_receive();
    return now_ns() - in;
}

static double measure_sleeping(double seconds)
{
    uint64_t transit_ns = 0;
    uint64_t messages = 0;
    next_event = event_by_waiting;
    open_pair();
    if (!is_client) {
        receive_message();
        for (transit_ns = now_ns() - in;;)
            transit_ns = pause_and_exchange(transit_ns);
    }
    for (uint64_t start = now_ns(); (double)(now_ns() - start) < seconds * 1e9; messages += 2)
        transit_ns = pause_and_exchange(transit_ns);
    return (double)transit_ns / (double)messages / 1e3;
}

/* ---- Reads of a target that polls, sleeps or computes ---- */

static weft_remote remote;

static void read_singly(uint64_t count)
{
    while (count--) {
        must(weft_read(conn, &in, sizeof in, remote, 0, 0));
        next_event();
    }
}

/*
 * The region is registered, not allocated: on shm the client would read an allocated region by
 * direct access, without involving the target.
 */
static double read_while(void (*target_activity)(void), double seconds)
{
    open_pair();
    if (is_client) {
        receive_from_peer(&remote, sizeof remote);
        return mean_ns(read_singly, seconds) / 1e3;
    }
    weft_region *region;
    weft_region_info info = { .size = sizeof info };
    must(weft_region_register(context, &out, sizeof out, WEFT_ALLOW_READ, NULL, &region));
    must(weft_region_query(region, &info));
    send_to_peer(&info.remote, sizeof info.remote);
    for (;;)
        target_activity();
}

static void target_polls(void)
{
    event_by_spinning();
}

static void target_sleeps(void)
{
    pause();
}

static void target_computes(void)
{
    in++;
}

static double measure_lone_read(double seconds)
{
    return read_while(target_polls, seconds);
}

static double measure_passive_read(double seconds)
{
    return read_while(target_sleeps, seconds);
}

static double measure_busy_read(double seconds)
{
    return read_while(target_computes, seconds);
}

/* ---- More processes than CPUs ---- */

struct counter {
    _Alignas(128) _Atomic uint64_t round_trips;
};

static void start_unpinned_pair(struct counter *counter)
{
    if (!fork_peer()) {
        open_server();
        pong();
    }
    receive_from_peer(&server_address, sizeof server_address);
    if (!fork_peer()) {
        open_client();
        for (uint64_t done = 1;; done++) {
            send_and_receive();
            atomic_store_explicit(&counter->round_trips, done, memory_order_relaxed);
        }
    }
    while (counter->round_trips == 0)
        usleep(1000);
}

static uint64_t total_round_trips(const struct counter *counters)
{
    uint64_t sum = 0;
    for (int i = 0; i < CROWD_PAIRS; i++)
        sum += counters[i].round_trips;
    return sum;
}

/* The mean over the messages of all pairs. This process only reads their counters. */
static double measure_crowd(double seconds)
{
    struct counter *counters = map_populated(CROWD_PAIRS * sizeof *counters, MAP_SHARED);
    next_event = event_by_waiting;
    for (int i = 0; i < CROWD_PAIRS; i++)
        start_unpinned_pair(&counters[i]);

    uint64_t before = total_round_trips(counters);
    uint64_t start = now_ns();
    do
        usleep((useconds_t)(seconds * 1e6));
    while (total_round_trips(counters) == before);
    return (double)(now_ns() - start) * CROWD_PAIRS /
           (double)(total_round_trips(counters) - before) / 2e3;
}

/* clang-format off */
static const struct scenario {
    const char *name;
    double (*measure)(double seconds);
} scenarios[] = {
    { "lone", measure_lone },
    { "idle", measure_idle },
    { "bulk", measure_bulk },
    { "sleeping", measure_sleeping },
    { "event-loop", measure_event_loop },
    { "crowd", measure_crowd },
    { "lone-read", measure_lone_read },
    { "passive-read", measure_passive_read },
    { "busy-read", measure_busy_read },
    { 0 },
};
/* clang-format on */

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: scenario NAME SECONDS");
    for (const struct scenario *scenario = scenarios; scenario->name; scenario++) {
        if (strcmp(scenario->name, argv[1]) == 0)
            finish_with_figure(scenario->measure(parse_positive(argv[2])));
    }
    errx(2, "there is no scenario '%s'", argv[1]);
}
