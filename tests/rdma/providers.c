/* SPDX-License-Identifier: BSD-3-Clause */
/* Weft on Soft-RoCE that imitates real adapters, one peculiarity at a time. See quirks.h. */
#include "ends.h"
#include "quirks.h"

static struct end server, client;

static void join_over_verbs(void)
{
    server = open_server("verbs", device_host());
    client = join(&server, "verbs", "verbs");
}

/* ---- Drivers ---- */

static void broadcom_gets_a_queue_pair_with_less_inline(void)
{
    quirks()->broadcom_inline = true;
    join_over_verbs();
    for (size_t length = 95; length <= 98; length++)
        pass_message(&client, &server, length);
}

static void intel_sends_every_buffer_of_a_short_message(void)
{
    char first[] = "one ";
    char second[] = "and two";
    const weft_buffer parts[] = { { first, 4 }, { second, 8 } };
    quirks()->intel_inline = true;
    join_over_verbs();
    assert_ok(weft_recv(server.conn, scratch(12), 12, 0));
    POST(client.conn, .type = WEFT_SEND, .buffers = parts, .count = 2);
    assert_string_equal(expect_on(server.queue, WEFT_RECV, WEFT_OK).data, "one and two");
}

static void connectx_writes_nothing_to_a_closed_region(void)
{
    weft_region *region;
    uint8_t *data = scratch(8);
    quirks()->connectx_scatter = true;
    join_over_verbs();
    assert_ok(weft_region_register(server.context, data, 8, 0, NULL, &region));
    POST(server.conn, .type = WEFT_RECV, BUFFER(data, 8, region));
    assert_ok(weft_region_close(region));
    assert_ok(weft_send(client.conn, "1234567", 8, 0, 0));
    weft_event event = next_event(server.queue);
    assert_filled(data, 8, 0);
    check_event(event, WEFT_RECV, WEFT_E_STALE, HERE);
}

static void connectx_connects_under_little_locked_memory(void)
{
    lock_at_most(128 * KIB); /* for both ends */
    quirks()->connectx_locks_cqs = true;
    join_over_verbs();
    pass_message(&client, &server, 1000);
}

static void connections_of_a_pool_share_completion_queues(void)
{
    weft_pool *pool;
    lock_at_most(8 * MIB);
    quirks()->connectx_locks_cqs = true;
    server = open_server("verbs", device_host());
    client = open_end("verbs");
    assert_ok(weft_pool_open(server.context, OPTIONS(pool, .lend_size = 64), &pool));
    for (int i = 0; i < 48; i++) {
        dial(&client, 0);
        admit(&server, &client, "verbs", OPTIONS(conn, .pool = pool));
    }
    assert_in_range(quirks()->cqs, 2, 12);
}

static void efa_is_passed_over(void)
{
    weft_context *context;
    weft_options options = { .size = sizeof(options), .transports = "verbs" };
    quirks()->efa = true;
    assert_error(weft_open(&options, &context, NULL), WEFT_E_NO_TRANSPORT, "nor RoCE");
}

/* ---- Limits ---- */

static void the_ports_longest_message_is_the_limit(void)
{
    quirks()->max_message = 64 * KIB;
    join_over_verbs();
    assert_ok(weft_recv(server.conn, scratch(MIB), MIB, 0));
    assert_ok(weft_send(client.conn, scratch_pattern(64 * KIB, 1), 64 * KIB, 1, 0));
    assert_ok(weft_send(client.conn, scratch(64 * KIB + 1), 64 * KIB + 1, 2, 0));
    assert_pattern(expect_on(server.queue, WEFT_RECV, WEFT_OK).data, 64 * KIB, 1);
    assert_ok(weft_recv(server.conn, scratch(MIB), MIB, 0));
    expect_on(client.queue, WEFT_SEND, WEFT_OK);
    expect_on(client.queue, WEFT_SEND, WEFT_E_UNSUPPORTED);
    expect_end(&client, WEFT_E_UNSUPPORTED, "65536 bytes");
}

static void a_longer_write_or_read_goes_in_parts(void)
{
    const size_t length = 200 * KIB + 3, cut = 70 * KIB;
    weft_region *region;
    quirks()->max_message = 64 * KIB;
    join_over_verbs();
    weft_region_info target = expose(&server, length);
    uint8_t *source = scratch_pattern(length, 1);
    uint8_t *sink = scratch(length);
    assert_ok(weft_region_register(client.context, source, cut, 0, NULL, &region));
    const weft_buffer parts[] = { { source, cut, region }, { 0 }, { source + cut, length - cut } };
    POST(client.conn, .type = WEFT_WRITE, .remote = target.remote, .buffers = parts, .count = 3);
    assert_ok(weft_read(client.conn, sink, length, target.remote, 0, WEFT_FENCE));
    assert_int_equal(expect_on(client.queue, WEFT_WRITE, WEFT_OK).length, length);
    assert_int_equal(expect_on(client.queue, WEFT_READ, WEFT_OK).length, length);
    assert_pattern(target.data, length, 1);
    assert_pattern(sink, length, 1);
    expect_quiet_on(client.queue);
}

static void without_atomics_regions_work_and_an_atomic_names_the_remedy(void)
{
    quirks()->no_atomics = true;
    join_over_verbs();
    weft_remote remote = expose(&server, 8).remote;
    assert_ok(weft_write(client.conn, "written", 8, remote, 0, 0));
    expect_on(client.queue, WEFT_WRITE, WEFT_OK);
    POST(client.conn, .type = WEFT_FETCH_ADD, .remote = remote, BUFFER(scratch(8), 8));
    expect_on(client.queue, WEFT_FETCH_ADD, WEFT_E_UNSUPPORTED);
    expect_end(&client, WEFT_E_UNSUPPORTED, "no atomics");
}

static void a_long_peer_timeout_does_not_slow_retransmission(void)
{
    setenv("WEFT_PEER_TIMEOUT", "600", 1);
    join_over_verbs();
    assert_int_equal(quirks()->ack_timeout, 18);
}

static void the_traffic_class_reaches_the_queue_pair(void)
{
    setenv("WEFT_RDMA_TRAFFIC_CLASS", "106", 1);
    join_over_verbs();
    assert_int_equal(quirks()->traffic_class, 106);
    pass_message(&client, &server, 8);
}

static void a_region_grants_the_native_flush_that_it_can(void)
{
    enum { FLUSH_FLAGS = 3 << 8, FLUSH_GLOBAL = 1 << 8 };
    weft_region *region;
    quirks()->native_flush = true;
    server = open_end("verbs");
    assert_ok(weft_region_register(server.context, scratch(8), 8, 0, NULL, &region));
    assert_int_equal(quirks()->access & FLUSH_FLAGS, 0);

    size_t before = quirks()->registrations;
    assert_ok(weft_region_register(server.context, scratch(8), 8,
                                   ALLOW_ALL | WEFT_ALLOW_DURABLE | WEFT_ASSUME_DURABLE, NULL,
                                   &region));
    assert_int_equal(quirks()->registrations - before, 2); /* the persistent one was refused */
    assert_int_equal(quirks()->access & FLUSH_FLAGS, FLUSH_GLOBAL);
}

static void an_old_kernel_is_prepared_for_fork_before_any_registration(void)
{
    quirks()->fork_needs_care = true;
    join_over_verbs();
    assert_int_equal(quirks()->fork_inits, 1);
}

/* ---- Asynchronous events ---- */

static void a_pools_queue_pair_lasts_until_the_device_is_done_with_it(void)
{
    weft_pool *pool;
    quirks()->scripted_events = true;
    server = open_server("verbs", device_host());
    assert_ok(weft_pool_open(server.context, OPTIONS(pool, .lend_size = 8), &pool));
    client = open_end("verbs");
    dial(&client, 0);
    admit(&server, &client, "verbs", OPTIONS(conn, .pool = pool));

    int64_t began = now_us();
    assert_ok(weft_conn_close(client.conn));
    expect_on(server.queue, WEFT_CLOSED, WEFT_OK);
    sleep_us(300 * MILLISECOND);
    assert_ok(weft_lock(server.context));
    if (now_us() - began > 3 * SECOND / 2)
        skip_because("the machine is so slow that Weft may have stopped waiting");
    assert_int_equal(quirks()->queue_pairs, 1);
    quirks()->report_last_receive();
    assert_ok(weft_unlock(server.context));
    WAIT_UNTIL(quirks()->scripted_events_taken);
    assert_ok(weft_lock(server.context)); /* which the event's handling holds */
    assert_int_equal(quirks()->queue_pairs, 0);
}

static void a_lost_device_ends_its_connections_and_leaves_links(void)
{
    quirks()->scripted_events = true;
    server = open_server("verbs,tcp", device_host());
    client = join(&server, "verbs,tcp", "verbs");
    assert_ok(weft_lock(client.context)); /* so that the server hears of no disconnect first */
    quirks()->remove_device();
    expect_end(&server, WEFT_E_SYSTEM, "removed");
    assert_ok(weft_unlock(client.context));
    assert_int_equal(next_event(client.queue).type, WEFT_CLOSED);
    assert_idle();

    dial(&client, 0);
    admit(&server, &client, "tcp", NULL);
    assert_why(&client, "removed");
    pass_message(&client, &server, 100);
}

static void a_rejection_after_the_connect_closes_the_connection(void)
{
    quirks()->early_close = true;
    join_over_verbs();
    assert_ok(weft_conn_close(server.conn));
    expect_on(client.queue, WEFT_CLOSED, WEFT_OK);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(broadcom_gets_a_queue_pair_with_less_inline),
        ISOLATED_TEST(intel_sends_every_buffer_of_a_short_message),
        ISOLATED_TEST(connectx_writes_nothing_to_a_closed_region),
        ISOLATED_TEST(connectx_connects_under_little_locked_memory),
        ISOLATED_TEST(connections_of_a_pool_share_completion_queues),
        ISOLATED_TEST(efa_is_passed_over),
        ISOLATED_TEST(the_ports_longest_message_is_the_limit),
        ISOLATED_TEST(a_longer_write_or_read_goes_in_parts),
        ISOLATED_TEST(without_atomics_regions_work_and_an_atomic_names_the_remedy),
        ISOLATED_TEST(a_long_peer_timeout_does_not_slow_retransmission),
        ISOLATED_TEST(the_traffic_class_reaches_the_queue_pair),
        ISOLATED_TEST(a_region_grants_the_native_flush_that_it_can),
        ISOLATED_TEST(an_old_kernel_is_prepared_for_fork_before_any_registration),
        ISOLATED_TEST(a_pools_queue_pair_lasts_until_the_device_is_done_with_it),
        ISOLATED_TEST(a_lost_device_ends_its_connections_and_leaves_links),
        ISOLATED_TEST(a_rejection_after_the_connect_closes_the_connection),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
