/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * With ten times the connections, or the peers, each must cost no more. A hub and its spokes
 * connect, have a message echoed on every connection, and disconnect. The costs are CPU time and
 * resident memory, which a busy machine changes far less than it does the clock.
 */
#include "fixture.h"

enum { AT_ONCE = 500, FACTOR = 10, ATTEMPTS = 3 };

/* Growth with the square would be FACTOR. Caches and page faults account for less than this. */
#define TIME_MARGIN 3.0
#define MEMORY_MARGIN 1.25

struct cost {
    double cpu_us, bytes; /* for each connection */
};

struct crowd {
    size_t spokes, connections_each;
    struct cost hub, spoke; /* the latter is the first spoke's */
};

static struct cost used_so_far(void)
{
    return (struct cost){ (double)cpu_time_us(), (double)resident_bytes() };
}

/* Does `step` for each connection, so many at a time, and waits for an event of `type` from it. */
static void for_all(weft_conn **conns, size_t count, void (*step)(weft_conn **conn), int type)
{
    for (size_t begun = 0, ended = 0; ended < count; ended++) {
        while (begun < count && begun - ended < AT_ONCE)
            step(&conns[begun++]);
        expect(type, WEFT_OK);
    }
}

static void dial(weft_conn **conn)
{
    *conn = new_conn(OPTIONS(conn, .close_timeout_us = PATIENCE_US));
    assert_ok(weft_connect(*conn, me.address, OPTIONS(connect, .timeout_us = PATIENCE_US)));
}

static void ask_for_echo(weft_conn **conn)
{
    static uint64_t answer;
    assert_ok(weft_recv(*conn, &answer, sizeof(answer), 0));
    assert_ok(weft_send(*conn, "8 bytes", 8, 0, WEFT_SILENT));
}

static void disconnect(weft_conn **conn)
{
    assert_ok(weft_disconnect(*conn));
}

static void play_spoke(struct peer *hub, void *arg)
{
    const struct crowd *crowd = arg;
    size_t count = crowd->connections_each;
    weft_conn **conns = (weft_conn **)scratch_pattern(count * sizeof(*conns), 1);
    side_open(NULL);
    peer_tell(hub, "open");
    peer_receive(hub, me.address, sizeof(me.address));
    struct cost before = used_so_far();
    for_all(conns, count, dial, WEFT_CONNECTED);
    for_all(conns, count, ask_for_echo, WEFT_RECV);
    double bytes = (double)resident_bytes() - before.bytes;
    peer_await(hub, "measured");
    for_all(conns, count, disconnect, WEFT_CLOSED);
    struct cost cost = { ((double)cpu_time_us() - before.cpu_us) / (double)count,
                         bytes / (double)count };
    peer_await(hub, "over");
    peer_send(hub, &cost, sizeof(cost));
    side_finish();
}

static void serve_until(int type, size_t count, weft_pool *pool)
{
    while (count > 0) {
        weft_event event = next_event(me.queue);
        check_event(event, event.type, WEFT_OK, HERE);
        count -= event.type == type;
        if (event.type == WEFT_REQUEST) {
            weft_conn *conn =
                new_conn(OPTIONS(conn, .pool = pool, .close_timeout_us = PATIENCE_US));
            assert_ok(weft_accept(event.request, conn, NULL, 0));
        } else if (event.type == WEFT_RECV) {
            assert_ok(weft_send(event.conn, event.data, event.length, 0, WEFT_COPY | WEFT_SILENT));
            assert_ok(weft_pool_release(pool, event.data));
        } else if (event.type == WEFT_CLOSED) {
            assert_ok(weft_conn_close(event.conn));
        }
    }
}

static void play_hub(struct peer *test, void *arg)
{
    struct crowd *crowd = arg;
    size_t count = crowd->spokes * crowd->connections_each;
    struct peer **spokes = (struct peer **)scratch(crowd->spokes * sizeof(*spokes));
    weft_pool *pool;
    for (size_t i = 0; i < crowd->spokes; i++) {
        spokes[i] = peer_start(play_spoke, crowd);
        peer_await(spokes[i], "open");
    }
    side_open(NULL);
    side_listen(any_port());
    assert_ok(weft_pool_open(me.context, OPTIONS(pool, .lend_size = 8, .lend_count = 64), &pool));

    struct cost before = used_so_far();
    for (size_t i = 0; i < crowd->spokes; i++)
        peer_send(spokes[i], me.address, sizeof(me.address));
    serve_until(WEFT_RECV, count, pool);
    crowd->hub.bytes = ((double)resident_bytes() - before.bytes) / (double)count;
    for (size_t i = 0; i < crowd->spokes; i++)
        peer_tell(spokes[i], "measured");
    serve_until(WEFT_CLOSED, count, pool);
    crowd->hub.cpu_us = ((double)cpu_time_us() - before.cpu_us) / (double)count;

    for (size_t i = crowd->spokes; i > 0; i--) {
        peer_tell(spokes[i - 1], "over");
        peer_receive(spokes[i - 1], &crowd->spoke, sizeof(crowd->spoke));
    }
    peer_send(test, crowd, sizeof(*crowd));
    side_finish();
}

static struct crowd measure(struct crowd crowd)
{
    struct peer *hub = peer_start(play_hub, &crowd);
    peer_receive(hub, &crowd, sizeof(crowd));
    peer_finish(hub);
    printf(
        "%3zu x %6zu connections, each: hub %6.1f us, %6.0f bytes; spoke %6.1f us, %6.0f bytes\n",
        crowd.spokes, crowd.connections_each, crowd.hub.cpu_us, crowd.hub.bytes, crowd.spoke.cpu_us,
        crowd.spoke.bytes);
    return crowd;
}

static bool is_in_proportion(struct cost few, struct cost many)
{
    return many.cpu_us <= TIME_MARGIN * few.cpu_us && many.bytes <= MEMORY_MARGIN * few.bytes;
}

/* Noise can spoil an attempt, but cannot make a square look like a line. */
static void compare(struct crowd few, struct crowd many)
{
    if (UNDER_SANITIZER)
        skip_because("a sanitizer's own time and memory would be counted");
    need_descriptors(4096);
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        few = measure(few);
        many = measure(many);
        /* A spoke with one connection does the same in either crowd. */
        if (is_in_proportion(few.hub, many.hub) &&
            (many.connections_each == 1 || is_in_proportion(few.spoke, many.spoke)))
            return;
    }
    fail_at(HERE, "the cost of each connection grew");
}

static void costs_grow_in_proportion_from_10_000_to_100_000_connections(void)
{
    compare((struct crowd){ 1, 10000 }, (struct crowd){ 1, FACTOR * 10000 });
}

static void costs_grow_in_proportion_from_50_to_500_peer_processes(void)
{
    compare((struct crowd){ 50, 1 }, (struct crowd){ FACTOR * 50, 1 });
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(costs_grow_in_proportion_from_10_000_to_100_000_connections),
        ISOLATED_TEST(costs_grow_in_proportion_from_50_to_500_peer_processes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
