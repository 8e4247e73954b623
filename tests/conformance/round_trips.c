/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How many round trips a long transfer takes. This process is both sides and a relay, which carries
 * one direction until it falls quiet, and then the other. That is a path of unlimited capacity, on
 * which only Weft's own waiting for answers costs a round trip.
 */
#include "fixture.h"
#include "relay.h"

#define TOTAL (32 * MIB)
#define SMALL (4 * KIB)
#define WINDOW (256 * KIB)

/*
 * A stream takes up to 3. A busy machine can feign quiet, which adds one each time. A stream that
 * waited after each window would take 128, and one that waited after 128 small reads, 64.
 */
enum { MAX_ROUND_TRIPS = 12 };

static struct party {
    weft_context *context;
    weft_queue *queue;
    weft_conn *conn;
    uint8_t *memory;
    size_t ended; /* operations */
} parties[2];

static struct relay *relay;
static struct party *const dialler = &parties[RELAY_DIALLER];
static struct party *const listener = &parties[RELAY_LISTENER];

static weft_event await_event(const struct party *party, int type)
{
    weft_event event;
    WAIT_UNTIL((relay_pass_both(relay), weft_poll(party->queue, &event, 1) == 1));
    return check_event(event, type, WEFT_OK, HERE);
}

static void connect_through_relay(void)
{
    *dialler = (struct party){ me.context, me.queue };
    assert_ok(weft_open(NULL, &listener->context, &listener->queue));
    assert_ok(weft_listen(listener->queue, any_port(), NULL, &me.listener));
    relay =
        relay_open(listen_on_own_port(me.address), (uint16_t)listener_info(me.listener).port, NULL);
    for (struct party *party = parties; party < parties + COUNT_OF(parties); party++) {
        party->memory = scratch(TOTAL);
        assert_ok(
            weft_conn_open(party->queue, OPTIONS(conn, .depth = TOTAL / SMALL), &party->conn));
    }
    assert_ok(weft_connect(dialler->conn, me.address, OPTIONS(connect, .timeout_us = PATIENCE_US)));
    assert_ok(weft_accept(await_event(listener, WEFT_REQUEST).request, listener->conn, NULL, 0));
    await_event(listener, WEFT_CONNECTED);
    await_event(dialler, WEFT_CONNECTED);
    assert_string_equal(conn_info(dialler->conn).transport, transport());
}

static void finish(void)
{
    assert_ok(weft_conn_close(dialler->conn));
    assert_ok(weft_conn_close(listener->conn));
    relay_close(relay);
    assert_ok(weft_close(listener->context));
}

/* ---- Counting ---- */

static size_t take_events(struct party *party)
{
    weft_event events[64];
    int count = weft_poll(party->queue, events, COUNT_OF(events));
    assert_true(count >= 0);
    for (int i = 0; i < count; i++)
        assert_ok(events[i].status);
    party->ended += (size_t)count;
    return (size_t)count;
}

/* Returns the bytes that crossed before `from` had no more to send. */
static size_t carry_until_quiet(enum relay_side from)
{
    size_t carried = 0;
    for (int64_t moved_at = now_us(), began = moved_at; began - moved_at < QUIET_US;) {
        began = now_us();
        size_t events = take_events(dialler) + take_events(listener);
        size_t bytes = relay_pass(relay, from, RELAY_MAX_PIECE);
        carried += bytes;
        if (events || bytes)
            moved_at = now_us();
    }
    return carried;
}

/* Returns the bytes that the dialler sent. */
static size_t carry_until_ended(const struct party *party, size_t operations)
{
    size_t sent = 0, round_trips = 0;
    for (; party->ended < operations; round_trips++) {
        if (round_trips == MAX_ROUND_TRIPS)
            fail_at(HERE, "only %zu of %zu operations ended in %zu round trips", party->ended,
                    operations, round_trips);
        sent += carry_until_quiet(RELAY_DIALLER);
        carry_until_quiet(RELAY_LISTENER);
    }
    print_message("%zu operations, round trips: %zu\n", operations, round_trips);
    return sent;
}

/* ---- Streams ---- */

/* One operation for each `size` bytes of the party's memory, from `start` to `end`. */
static void post_stream(const struct party *party, uint32_t type, size_t size, size_t start,
                        size_t end, weft_remote remote)
{
    for (size_t offset = start; offset < end; offset += size)
        POST(party->conn, .type = type, BUFFER(party->memory + offset, size),
             .remote = remote.key ? at(remote, offset) : remote);
}

static void stream(uint32_t type, size_t size)
{
    const struct party *source = type == WEFT_READ ? listener : dialler;
    const struct party *destination = type == WEFT_READ ? dialler : listener;
    weft_remote remote = { 0 };
    weft_region *region;
    connect_through_relay();
    pattern_fill(source->memory, TOTAL, type);
    if (type == WEFT_SEND) {
        post_stream(listener, WEFT_RECV, size, 0, TOTAL, remote);
    } else {
        assert_ok(weft_region_register(listener->context, listener->memory, TOTAL, ALLOW_ALL, NULL,
                                       &region));
        remote = area_of(region).remote;
    }
    post_stream(dialler, type, size, 0, TOTAL, remote);
    carry_until_ended(type == WEFT_SEND ? listener : dialler, TOTAL / size);
    finish();
    assert_pattern(destination->memory, TOTAL, type);
}

static void small_writes_take_few_round_trips(void)
{
    stream(WEFT_WRITE, SMALL);
}

static void large_writes_take_few_round_trips(void)
{
    stream(WEFT_WRITE, MIB);
}

static void small_sends_with_receives_take_few_round_trips(void)
{
    stream(WEFT_SEND, SMALL);
}

static void large_sends_with_receives_take_few_round_trips(void)
{
    stream(WEFT_SEND, MIB);
}

static void small_reads_take_few_round_trips(void)
{
    stream(WEFT_READ, SMALL);
}

static void large_reads_take_few_round_trips(void)
{
    stream(WEFT_READ, MIB);
}

/* flow.c has the receiver that never posted. This one's sender has been running without credit. */
static void a_stream_stops_one_window_beyond_its_receives(void)
{
    const size_t expected = TOTAL / 2;
    const weft_remote none = { 0 };
    connect_through_relay();
    pattern_fill(dialler->memory, TOTAL, 1);
    post_stream(listener, WEFT_RECV, SMALL, 0, expected, none);
    post_stream(dialler, WEFT_SEND, SMALL, 0, TOTAL, none);
    size_t sent = carry_until_ended(listener, expected / SMALL);
    for (int i = 0; i < 2; i++) {
        sent += carry_until_quiet(RELAY_DIALLER);
        carry_until_quiet(RELAY_LISTENER);
    }
    assert_in_range(conn_info(listener->conn).waiting * SMALL, 0, WINDOW);
    assert_in_range(sent, expected, expected + WINDOW + expected / 50); /* 2% for headers */

    post_stream(listener, WEFT_RECV, SMALL, expected, TOTAL, none);
    carry_until_ended(listener, TOTAL / SMALL);
    finish();
    assert_pattern(listener->memory, TOTAL, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SOLO_TEST(small_writes_take_few_round_trips),
        SOLO_TEST(large_writes_take_few_round_trips),
        SOLO_TEST(small_sends_with_receives_take_few_round_trips),
        SOLO_TEST(large_sends_with_receives_take_few_round_trips),
        SOLO_TEST(small_reads_take_few_round_trips),
        SOLO_TEST(large_reads_take_few_round_trips),
        SOLO_TEST(a_stream_stops_one_window_beyond_its_receives),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
