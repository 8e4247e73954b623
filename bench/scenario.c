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

/* This process's end. */
static weft_context *context;
static weft_queue *queue;
static weft_conn *conn;
static uint64_t in, out;

/* ---- Ways to take an event ---- */

static weft_event take_spinning(void)
{
    weft_event event;
    while (must(weft_poll(queue, &event, 1)) == 0)
        continue;
    must_succeed(&event);
    return event;
}

static weft_event take_waiting(void)
{
    weft_event event;
    must(weft_wait(queue, &event, 1, WEFT_FOREVER));
    must_succeed(&event);
    return event;
}

static weft_event take_in_event_loop(void)
{
    struct pollfd readable = { .fd = must(weft_queue_fd(queue)), .events = POLLIN };
    weft_event event;
    while (must(weft_poll(queue, &event, 1)) == 0) {
        must(weft_queue_arm(queue));
        check(poll(&readable, 1, -1) == 1, "poll");
    }
    must_succeed(&event);
    return event;
}

static weft_event (*take)(void) = take_spinning;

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

/* These two establish `count` connections, and return the last. */
static weft_conn *answer(int count)
{
    weft_conn *accepted = NULL;
    while (count > 0) {
        weft_event event = take_waiting();
        if (event.type == WEFT_REQUEST) {
            must(weft_conn_open(queue, NULL, &accepted));
            must(weft_accept(event.request, accepted, NULL, 0));
        } else {
            count--;
        }
    }
    return accepted;
}

static weft_conn *dial(const struct address *address, int count)
{
    weft_conn *dialled = NULL;
    for (int i = 0; i < count; i++)
        must(weft_dial(queue, address->text, &dialled));
    for (int i = 0; i < count; i++)
        take_waiting();
    return dialled;
}

static bool is_client;
static struct address server_address;

/* Both sides call it, for more connections on their link. */
static weft_conn *join(int count)
{
    return is_client ? dial(&server_address, count) : answer(count);
}

static void open_server(void)
{
    must(weft_open(NULL, &context, &queue));
    server_address = listen_on_loopback();
    tell(&server_address, sizeof server_address);
    conn = answer(1);
}

static void open_client(void)
{
    must(weft_open(NULL, &context, &queue));
    conn = dial(&server_address, 1);
}

static void open_pair(void)
{
    is_client = split_pinned();
    if (is_client) {
        hear(&server_address, sizeof server_address);
        open_client();
    } else {
        open_server();
    }
}

/* ---- Ping-pong ---- */

/* The next receive is posted while the message is on its way, as in `weft bench`. */
static void send_and_take(void)
{
    must(weft_send(conn, &out, sizeof out, 0, WEFT_SILENT));
    must(weft_recv(conn, &in, sizeof in, 0));
    take();
}

static void take_first(void)
{
    must(weft_recv(conn, &in, sizeof in, 0));
    take();
}

static void ping(uint64_t count)
{
    while (count--)
        send_and_take();
}

static _Noreturn void pong(void)
{
    take_first();
    for (;;)
        send_and_take();
}

static double ping_pong(double seconds)
{
    if (!is_client)
        pong();
    return mean_ns(ping, seconds) / 2e3;
}

static double lone(double seconds)
{
    open_pair();
    return ping_pong(seconds);
}

/* ---- Idle connections and peers ---- */

/* Gives this side its idle peers: contexts of one more process, each with a link to here. */
static void gather_idle_peers(void)
{
    struct address address = listen_on_loopback();
    if (split()) {
        answer(IDLE_PEERS);
        return;
    }
    struct rlimit files;
    check(getrlimit(RLIMIT_NOFILE, &files) == 0, "getrlimit");
    files.rlim_cur = files.rlim_max;
    check(setrlimit(RLIMIT_NOFILE, &files) == 0, "setrlimit");
    for (int i = 0; i < IDLE_PEERS; i++) {
        must(weft_open(NULL, &context, &queue));
        dial(&address, 1);
    }
    for (;;)
        pause();
}

static double idle(double seconds)
{
    open_pair();
    gather_idle_peers();

    /* The server is ready for requests from the client once it has said so. */
    if (is_client)
        take_first();
    else
        must(weft_send(conn, &out, sizeof out, 0, WEFT_SILENT));
    join(IDLE_CONNECTIONS);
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

static weft_event take_beside_bulk(void)
{
    weft_event event;
    while ((event = take_spinning()).conn == bulk_conn) {
        bulk_messages++;
        post_bulk();
    }
    return event;
}

static double bulk(double seconds)
{
    open_pair();
    bulk_conn = join(1);
    bulk_data = map(BULK_SIZE, MAP_PRIVATE);
    for (int i = 0; i < BULK_WINDOW; i++)
        post_bulk();
    take = take_beside_bulk;
    while (is_client && bulk_messages < BULK_WINDOW)
        ping(1);
    return ping_pong(seconds);
}

/* ---- Sleeping ---- */

static double event_loop(double seconds)
{
    take = take_in_event_loop;
    return lone(seconds);
}

/*
 * In a plain ping-pong the answer comes while a wait still spins. So each side pauses before it
 * sends, and a message holds the time at which it left, less the time of all flights before it.
 * Returns the time of all flights so far.
 */
static uint64_t pause_and_exchange(uint64_t flown_ns)
{
    usleep(PAUSE_US);
    out = now_ns() - flown_ns;
    send_and_take();
    return now_ns() - in;
}

static double sleeping(double seconds)
{
    uint64_t flown_ns = 0;
    uint64_t flights = 0;
    take = take_waiting;
    open_pair();
    if (!is_client) {
        take_first();
        for (flown_ns = now_ns() - in;;)
            flown_ns = pause_and_exchange(flown_ns);
    }
    for (uint64_t start = now_ns(); (double)(now_ns() - start) < seconds * 1e9; flights += 2)
        flown_ns = pause_and_exchange(flown_ns);
    return (double)flown_ns / (double)flights / 1e3;
}

/* ---- Reads of a target that polls, sleeps or computes ---- */

static weft_remote remote;

static void read_singly(uint64_t count)
{
    while (count--) {
        must(weft_read(conn, &in, sizeof in, remote, 0, 0));
        take();
    }
}

/* The memory is registered, since a peer on shm would read allocated memory by itself. */
static double read_while(void (*occupation)(void), double seconds)
{
    open_pair();
    if (is_client) {
        hear(&remote, sizeof remote);
        return mean_ns(read_singly, seconds) / 1e3;
    }
    weft_region *region;
    weft_region_info info = { .size = sizeof info };
    must(weft_region_register(context, &out, sizeof out, WEFT_ALLOW_READ, NULL, &region));
    must(weft_region_query(region, &info));
    tell(&info.remote, sizeof info.remote);
    for (;;)
        occupation();
}

static void polling(void)
{
    take_spinning();
}

static void resting(void)
{
    pause();
}

static void computing(void)
{
    in++;
}

static double lone_read(double seconds)
{
    return read_while(polling, seconds);
}

static double passive_read(double seconds)
{
    return read_while(resting, seconds);
}

static double busy_read(double seconds)
{
    return read_while(computing, seconds);
}

/* ---- More processes than CPUs ---- */

struct tally {
    _Alignas(128) _Atomic uint64_t round_trips;
};

static void start_unpinned_pair(struct tally *tally)
{
    if (!split()) {
        open_server();
        pong();
    }
    hear(&server_address, sizeof server_address);
    if (!split()) {
        open_client();
        for (uint64_t done = 1;; done++) {
            send_and_take();
            atomic_store_explicit(&tally->round_trips, done, memory_order_relaxed);
        }
    }
    while (tally->round_trips == 0)
        usleep(1000);
}

static uint64_t total(const struct tally *tallies)
{
    uint64_t sum = 0;
    for (int i = 0; i < CROWD_PAIRS; i++)
        sum += tallies[i].round_trips;
    return sum;
}

/* The mean over the messages of all pairs. This process only watches. */
static double crowd(double seconds)
{
    struct tally *tallies = map(CROWD_PAIRS * sizeof *tallies, MAP_SHARED);
    take = take_waiting;
    for (int i = 0; i < CROWD_PAIRS; i++)
        start_unpinned_pair(&tallies[i]);

    uint64_t before = total(tallies);
    uint64_t start = now_ns();
    do
        usleep((useconds_t)(seconds * 1e6));
    while (total(tallies) == before);
    return (double)(now_ns() - start) * CROWD_PAIRS / (double)(total(tallies) - before) / 2e3;
}

/* clang-format off */
static const struct scenario {
    const char *name;
    double (*measure)(double seconds);
} scenarios[] = {
    { "lone", lone },
    { "idle", idle },
    { "bulk", bulk },
    { "sleeping", sleeping },
    { "event-loop", event_loop },
    { "crowd", crowd },
    { "lone-read", lone_read },
    { "passive-read", passive_read },
    { "busy-read", busy_read },
    { 0 },
};
/* clang-format on */

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: scenario NAME SECONDS");
    for (const struct scenario *scenario = scenarios; scenario->name; scenario++) {
        if (strcmp(scenario->name, argv[1]) == 0)
            finish(scenario->measure(positive(argv[2])));
    }
    errx(2, "there is no scenario '%s'", argv[1]);
}
