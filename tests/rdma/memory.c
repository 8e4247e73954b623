/* SPDX-License-Identifier: BSD-3-Clause */
/* What verbs registers and locks, and how many receives it gives the adapter. */
#include "ends.h"
#include "steady.h"

static struct end server, client;
static weft_pool *pool;
static uint8_t *source, *sink;
static uint32_t send_flags;

static void join_with(const char *transports, const weft_pool_options *options)
{
    server = open_server(transports, device_host());
    client = open_end("verbs");
    if (options)
        assert_ok(weft_pool_open(server.context, options, &pool));
    dial(&client, 0);
    admit(&server, &client, "verbs", OPTIONS(conn, .pool = pool));
}

static weft_region *register_at(const struct end *end, void *data, size_t length)
{
    weft_region *region;
    assert_ok(weft_region_register(end->context, data, length, ALLOW_ALL, NULL, &region));
    return region;
}

static void pass_one(size_t length)
{
    static uint64_t seed;
    pattern_fill(source, length, ++seed);
    if (!pool)
        assert_ok(weft_recv(server.conn, sink, length, 0));
    assert_ok(weft_send(client.conn, source, length, 0, send_flags));
    void *data = expect_on(server.queue, WEFT_RECV, WEFT_OK).data;
    assert_pattern(data, length, seed);
    if (pool)
        assert_ok(weft_pool_release(pool, data));
    expect_on(client.queue, WEFT_SEND, WEFT_OK);
}

/* ---- Steady states ---- */

static void plain_and_copied_messages_register_and_allocate_nothing(void)
{
    static const size_t lengths[] = { 8, 100, 1000, 16 * KIB, 70 * KIB };
    join_with("verbs", NULL);
    source = scratch(70 * KIB);
    sink = scratch(70 * KIB);
    for (size_t i = 0; i < 2 * COUNT_OF(lengths); i++) {
        send_flags = i % 2 ? WEFT_COPY : 0;
        assert_steady(pass_one, lengths[i / 2]);
    }
}

static void a_pool_is_registered_once(void)
{
    join_with("verbs,tcp", OPTIONS(pool, .lend_size = 9000));
    assert_in_range(quirks()->registrations, 1, 4);
    source = scratch(9000);
    assert_steady(pass_one, 9000);
}

static void a_pool_too_large_to_lock_leaves_room_for_regions(void)
{
    lock_at_most(8 * MIB);
    join_with("verbs", OPTIONS(pool, .lend_size = 9000));
    source = scratch(9000);
    assert_steady(pass_one, 9000);
    expose(&server, 4 * MIB);
}

/* ---- Buffers that lie in regions ---- */

static void buffers_in_regions_are_used_in_place_without_naming_them(void)
{
    const size_t length = MIB + 1; /* too long to be copied */
    join_with("verbs", NULL);
    source = (uint8_t *)expose(&client, 2 * MIB).data + 100;
    sink = (uint8_t *)expose(&server, 3 * MIB).data + MIB;
    pass_one(length);
    size_t before = quirks()->registrations;
    pass_one(length);
    assert_int_equal(quirks()->registrations, before);
}

/* A receive in place has its bytes before its context has seen the completion. */
static bool is_received_in_place(uint8_t *data, size_t length)
{
    memset(data, 0, length);
    assert_ok(weft_lock(server.context));
    assert_ok(weft_recv(server.conn, data, length, 0));
    assert_ok(weft_send(client.conn, "x", 1, 0, 0));
    expect_on(client.queue, WEFT_SEND, WEFT_OK);
    bool in_place = peek_byte(data) == 'x';
    assert_ok(weft_unlock(server.context));
    expect_on(server.queue, WEFT_RECV, WEFT_OK);
    assert_int_equal(*data, 'x');
    return in_place;
}

static void a_buffer_finds_its_region_among_many_that_overlap(void)
{
    enum { REGIONS = 24, SPACE = 20000 };
    struct {
        size_t start, end;
        weft_region *region;
    } spans[REGIONS];
    uint64_t chance = test_seed();
    uint8_t *space = scratch(2 * SPACE);
    join_with("verbs", NULL);
    for (size_t i = 0; i < REGIONS; i++) {
        size_t start = random_below(&chance, SPACE);
        size_t length = 1 + random_below(&chance, (size_t)64 << i % 3 * 3);
        spans[i].start = start;
        spans[i].end = start + length;
        spans[i].region = register_at(&server, space + start, length);
    }
    for (size_t closed = 0; closed < REGIONS; closed++) {
        for (size_t round = 0; round < 8; round++) {
            size_t near = random_below(&chance, REGIONS);
            size_t end = spans[near].end + round % 2;
            size_t start = end - 1 - random_below(&chance, end - spans[near].start);
            bool is_held = false;
            for (size_t i = closed; i < REGIONS; i++)
                is_held |= spans[i].start <= start && end <= spans[i].end;
            assert_int_equal(is_received_in_place(space + start, end - start), is_held);
        }
        assert_ok(weft_region_close(spans[closed].region));
    }
}

static void a_buffer_that_names_no_region_outlives_the_one_that_it_lies_in(void)
{
    join_with("verbs", NULL);
    size_t before = quirks()->registered_bytes;
    sink = scratch(100 * KIB);
    weft_region *region = register_at(&server, sink, 100 * KIB);
    weft_remote remote = area_of(region).remote;
    assert_ok(weft_recv(server.conn, sink, 8, 0));
    assert_ok(weft_region_close(region));
    assert_ok(weft_send(client.conn, "arrives", 8, 0, WEFT_SILENT));
    assert_string_equal(expect_on(server.queue, WEFT_RECV, WEFT_OK).data, "arrives");
    assert_int_equal(quirks()->registered_bytes, before);

    assert_ok(weft_write(client.conn, "refused", 8, remote, 0, 0));
    expect_on(client.queue, WEFT_WRITE, WEFT_E_ACCESS);
}

/* ---- Little locked memory ---- */

static void send_under_8_mib(size_t conns, size_t each, size_t length)
{
    weft_conn *senders[16];
    weft_conn *receivers[16];
    lock_at_most(8 * MIB);
    server = open_server("verbs", device_host());
    client = open_end("verbs");
    sink = scratch(length);
    weft_region *region = register_at(&server, sink, length);
    for (size_t i = 0; i < conns; i++) {
        dial(&client, 0);
        admit(&server, &client, "verbs", NULL);
        senders[i] = client.conn;
        receivers[i] = server.conn;
    }
    for (size_t i = 0; i < conns * each; i++)
        assert_ok(weft_send(senders[i / each], scratch_pattern(length, i), length, i, WEFT_SILENT));
    for (size_t i = 0; i < conns * each; i++) {
        POST(receivers[i / each], .type = WEFT_RECV, BUFFER(sink, length, region));
        assert_pattern(expect_on(server.queue, WEFT_RECV, WEFT_OK).data, length, i);
    }
    expect_quiet_on(client.queue);
}

static void sixteen_queued_sends_of_1_mib_arrive_under_8_mib(void)
{
    send_under_8_mib(1, 16, MIB);
}

static void sends_of_several_connections_wait_for_locked_memory(void)
{
    send_under_8_mib(6, 1, 3 * MIB / 2);
}

/* The send holds the memory, and no receive is ever posted for it. */
static void a_receive_does_not_wait_for_ever_behind_a_send(void)
{
    lock_at_most(8 * MIB);
    join_with("verbs", NULL);
    assert_ok(weft_send(client.conn, scratch(5 * MIB), 5 * MIB, 0, 0));
    assert_ok(weft_recv(client.conn, scratch(5 * MIB), 5 * MIB, 0));
    weft_event event;
    while ((event = next_event(client.queue)).type != WEFT_RECV)
        continue;
    assert_status(event.status, WEFT_E_LIMIT);
}

static void a_write_or_read_too_large_to_lock_goes_in_parts(void)
{
    const size_t length = 2 * MIB;
    lock_at_most(3 * MIB); /* for both ends */
    join_with("verbs", NULL);
    weft_region_info target = expose(&server, length);
    assert_ok(
        weft_write(client.conn, scratch_pattern(length, 1), length, target.remote, 0, WEFT_SILENT));
    assert_ok(weft_read(client.conn, scratch(length), length, target.remote, 0, 0));
    assert_pattern(expect_on(client.queue, WEFT_READ, WEFT_OK).data, length, 1);
}

static void idle_bounce_buffers_give_way_to_a_region_and_go_back_in_time(void)
{
    lock_at_most(4 * MIB);
    join_with("verbs", NULL);
    pass_message(&client, &server, MIB);
    weft_region *region = register_at(&server, scratch(5 * MIB / 2), 5 * MIB / 2);
    assert_ok(weft_region_close(region));
    WAIT_UNTIL((sleep_us(10 * MILLISECOND), quirks()->registered_bytes < MIB));
}

/* ---- Receives ---- */

static void a_thousand_receives_are_filled_while_the_receiver_is_busy(void)
{
    enum { COUNT = 1000 };
    uint64_t *numbers = (uint64_t *)scratch(COUNT * sizeof(*numbers));
    lock_at_most(8 * MIB);
    join_with("verbs", NULL);
    assert_ok(weft_lock(server.context));
    for (uint64_t i = 0; i < COUNT; i++)
        assert_ok(weft_recv(server.conn, &numbers[i], sizeof(*numbers), i));
    assert_int_equal(quirks()->receives, COUNT);
    for (uint64_t i = 0; i < COUNT; i++)
        assert_ok(weft_send(client.conn, &i, sizeof(i), i,
                            WEFT_COPY | (i < COUNT - 1 ? WEFT_SILENT : 0)));
    expect_on(client.queue, WEFT_SEND, WEFT_OK);
    assert_ok(weft_unlock(server.context));
    for (uint64_t i = 0; i < COUNT; i++)
        assert_memory_equal(expect_on(server.queue, WEFT_RECV, WEFT_OK).data, &i, sizeof(i));
}

static void the_adapter_gets_half_of_a_large_pool_beside_links(void)
{
    join_with("verbs,tcp", OPTIONS(pool, .lend_size = 8, .lend_count = 6000));
    assert_int_equal(quirks()->receives, 3000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(plain_and_copied_messages_register_and_allocate_nothing),
        ISOLATED_TEST(a_pool_is_registered_once),
        ISOLATED_TEST(a_pool_too_large_to_lock_leaves_room_for_regions),
        ISOLATED_TEST(buffers_in_regions_are_used_in_place_without_naming_them),
        ISOLATED_TEST(a_buffer_finds_its_region_among_many_that_overlap),
        ISOLATED_TEST(a_buffer_that_names_no_region_outlives_the_one_that_it_lies_in),
        ISOLATED_TEST(sixteen_queued_sends_of_1_mib_arrive_under_8_mib),
        ISOLATED_TEST(sends_of_several_connections_wait_for_locked_memory),
        ISOLATED_TEST(a_receive_does_not_wait_for_ever_behind_a_send),
        ISOLATED_TEST(a_write_or_read_too_large_to_lock_goes_in_parts),
        ISOLATED_TEST(idle_bounce_buffers_give_way_to_a_region_and_go_back_in_time),
        ISOLATED_TEST(a_thousand_receives_are_filled_while_the_receiver_is_busy),
        ISOLATED_TEST(the_adapter_gets_half_of_a_large_pool_beside_links),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
