/* SPDX-License-Identifier: BSD-3-Clause */
/* A connection for which either side cannot build a queue pair goes over a link. */
#include "ends.h"
#include "quirks.h"

#define BOTH "verbs,tcp"

static struct end server, client;

static void open_both(void)
{
    server = open_server(BOTH, device_host());
    client = open_end(BOTH);
}

static weft_pool *open_pool(const struct end *end, const weft_pool_options *options)
{
    weft_pool *pool;
    assert_ok(weft_pool_open(end->context, options, &pool));
    return pool;
}

static weft_request *take_verbs_request(void)
{
    weft_conn_info info = { .size = sizeof(info) };
    weft_request *request = expect_on(server.queue, WEFT_REQUEST, WEFT_OK).request;
    assert_ok(weft_request_query(request, &info));
    assert_string_equal(info.transport, "verbs");
    return request;
}

/* The server's program sees one request, and one connection. */
static void check_pool_is_served_over_a_link(const weft_pool_options *options)
{
    open_both();
    dial(&client, 10);
    admit(&server, &client, "tcp", OPTIONS(conn, .pool = open_pool(&server, options)));
    assert_why(&client, "cannot take this connection over RDMA");
    assert_ok(weft_send(client.conn, "hello", 6, 0, 0));
    assert_string_equal(expect_on(server.queue, WEFT_RECV, WEFT_OK).data, "hello");
    expect_quiet_on(server.queue);
}

/* ---- The listener's side ---- */

static void a_pool_on_a_device_without_shared_queues(void)
{
    quirks()->intel_no_srq = true;
    check_pool_is_served_over_a_link(OPTIONS(pool, .lend_size = 8));
}

static void a_pool_that_fits_its_buffers(void)
{
    check_pool_is_served_over_a_link(OPTIONS(pool, .lend_size = 8, .lend_total = MIB));
}

static int place(weft_placement *placement, void *buffer)
{
    placement->buffers[0] = (weft_buffer){ buffer, 8 };
    return 1;
}

static void a_pool_that_places(void)
{
    check_pool_is_served_over_a_link(OPTIONS(pool, .place = place, .user = scratch(8)));
}

static void an_answer_too_long_for_verbs(void)
{
    enum { LENGTH = 200 };
    open_both();
    dial(&client, 0);
    assert_ok(weft_conn_open(server.queue, NULL, &server.conn));
    assert_ok(weft_accept(take_verbs_request(), server.conn, scratch_pattern(LENGTH, 1), LENGTH));
    weft_event event = expect_on(client.queue, WEFT_CONNECTED, WEFT_OK);
    assert_int_equal(event.length, LENGTH);
    assert_pattern(event.data, LENGTH, 1);
}

/* The lock keeps the second request from arriving before the listener has closed. */
static void hand_over_without_a_listener(bool closes_first)
{
    open_both();
    dial(&client, 0);
    weft_request *request = take_verbs_request();
    assert_ok(weft_conn_open(server.queue, NULL, &server.conn));
    assert_ok(weft_lock(server.context));
    if (closes_first)
        assert_ok(weft_listener_close(server.listener));
    assert_ok(weft_accept(request, server.conn, scratch(200), 200));
    if (!closes_first)
        assert_ok(weft_listener_close(server.listener));
    assert_ok(weft_unlock(server.context));
    expect_on(server.queue, WEFT_CONNECTED, WEFT_OK);
    expect_on(client.queue, WEFT_CONNECTED, WEFT_OK);
    pass_message(&client, &server, 8);
    dial(&client, 0);
    expect_on(client.queue, WEFT_CLOSED, WEFT_E_REFUSED);
}

static void the_listener_may_close_before_the_accept(void)
{
    hand_over_without_a_listener(true);
}

static void the_listener_may_close_after_the_accept(void)
{
    hand_over_without_a_listener(false);
}

static void a_send_survives_a_close_during_the_handover(void)
{
    open_both();
    dial(&client, 0);
    assert_ok(weft_recv(client.conn, scratch(8), 8, 0));
    assert_ok(
        weft_conn_open(server.queue, OPTIONS(conn, .close_timeout_us = PATIENCE_US), &server.conn));
    assert_ok(weft_accept(take_verbs_request(), server.conn, scratch(200), 200));
    assert_ok(weft_send(server.conn, "hello", 6, 0, 0));
    assert_ok(weft_close(server.context));
    expect_on(client.queue, WEFT_CONNECTED, WEFT_OK);
    assert_string_equal(expect_on(client.queue, WEFT_RECV, WEFT_OK).data, "hello");
}

static void what_the_server_posts_meanwhile_is_kept(void)
{
    open_both();
    dial(&client, 0);
    assert_ok(weft_recv(client.conn, scratch(8), 8, 0));
    weft_request *request = take_verbs_request();
    quirks()->no_queue_pairs = true;
    assert_ok(
        weft_conn_open(server.queue, OPTIONS(conn, .close_timeout_us = PATIENCE_US), &server.conn));
    assert_ok(weft_lock(server.context));
    assert_ok(weft_accept(request, server.conn, NULL, 0));
    assert_ok(weft_send(server.conn, "goodbye", 8, 0, WEFT_SILENT));
    assert_ok(weft_disconnect(server.conn));
    assert_ok(weft_unlock(server.context));
    expect_on(client.queue, WEFT_CONNECTED, WEFT_OK);
    assert_string_equal(expect_on(client.queue, WEFT_RECV, WEFT_OK).data, "goodbye");
    expect_on(server.queue, WEFT_CONNECTED, WEFT_OK);
    expect_on(server.queue, WEFT_CLOSED, WEFT_OK);
}

static void each_caller_gets_the_answer_to_its_own_request(void)
{
    enum { CALLERS = 4 };
    weft_request *requests[CALLERS];
    uint8_t numbers[CALLERS];
    open_both();
    for (size_t i = 0; i < CALLERS; i++) {
        numbers[i] = (uint8_t)i;
        assert_ok(weft_conn_open(client.queue, OPTIONS(conn, .user = &numbers[i]), &client.conn));
        assert_ok(weft_connect(client.conn, me.address,
                               OPTIONS(connect, .data = &numbers[i], .length = 1)));
        requests[i] = take_verbs_request();
    }
    quirks()->no_queue_pairs = true;
    assert_ok(weft_lock(client.context));
    for (size_t i = 0; i < CALLERS; i++) {
        assert_ok(weft_conn_open(server.queue, NULL, &server.conn));
        assert_ok(weft_accept(requests[i], server.conn, &numbers[i], 1));
    }
    struct end stranger = open_end("tcp"); /* it comes first, and with other data */
    dial(&stranger, 57);
    assert_int_equal(expect_on(server.queue, WEFT_REQUEST, WEFT_OK).length, 57);
    assert_ok(weft_unlock(client.context));
    for (size_t i = 0; i < CALLERS; i++) {
        weft_event event = expect_on(client.queue, WEFT_CONNECTED, WEFT_OK);
        assert_memory_equal(event.data, event.user, 1);
    }
}

static void a_caller_that_has_no_link_ends_the_connection_with_the_cause(void)
{
    quirks()->intel_no_srq = true;
    server = open_server(BOTH, device_host());
    client = open_end("verbs");
    dial(&client, 0);
    assert_ok(weft_conn_open(server.queue, OPTIONS(conn, .pool = open_pool(&server, NULL)),
                             &server.conn));
    assert_ok(weft_accept(take_verbs_request(), server.conn, NULL, 0));
    expect_end(&client, WEFT_E_REFUSED, "over RDMA");
    expect_on(server.queue, WEFT_CONNECTED, WEFT_OK);
    expect_end(&server, WEFT_E_UNSUPPORTED, "no shared receive queues");
}

/* ---- The dialler's side ---- */

/* The adapter has taken the pool's only buffer by the time that the queue pair fails. */
static void a_dialler_without_a_queue_pair_keeps_its_pools_buffers(void)
{
    quirks()->no_queue_pairs = true;
    open_both();
    weft_pool *pool = open_pool(&client, OPTIONS(pool, .lend_size = 8, .lend_count = 1));
    assert_ok(weft_conn_open(client.queue, OPTIONS(conn, .pool = pool), &client.conn));
    assert_ok(weft_connect(client.conn, me.address, NULL));
    admit(&server, &client, "tcp", NULL);
    assert_why(&client, "queue pair");
    assert_ok(weft_send(server.conn, "hello", 6, 0, 0));
    assert_string_equal(expect_on(client.queue, WEFT_RECV, WEFT_OK).data, "hello");
}

/* ---- Dropping root ---- */

static void a_server_that_drops_root_goes_on_over_links(void)
{
    const weft_options options = { .size = sizeof(options), .transports = BOTH };
    if (geteuid() != 0)
        skip_because("only root can change its user");
    unsetenv("WEFT_TRANSPORT");
    side_split(false);
    side_open(&options);
    setenv("WEFT_TRANSPORT", "verbs", 1); /* from here on, for the fixture */
    side_listen(any_port());
    weft_conn *early = establish(NULL);
    if (!me.is_client)
        assert_return_code(setuid(ORDINARY_ID), errno);

    setenv("WEFT_TRANSPORT", "tcp", 1);
    exchange_messages(establish(NULL));
    exchange_messages(establish(NULL));
    assert_idle();
    if (me.is_client) { /* Soft-RoCE lets the server send nothing more, unlike hardware */
        assert_ok(weft_send(early, "still", 6, 0, WEFT_SILENT));
        assert_ok(weft_disconnect(early));
    } else {
        assert_ok(weft_recv(early, scratch(6), 6, 0));
        assert_string_equal(expect(WEFT_RECV, WEFT_OK).data, "still");
    }
    expect(WEFT_CLOSED, WEFT_OK);
    setenv("WEFT_TRANSPORT", "verbs", 1);
    side_finish();
}

static void a_client_that_drops_root_dials_over_links(void)
{
    if (geteuid() != 0)
        skip_because("only root can change its user");
    open_both();
    assert_return_code(setuid(ORDINARY_ID), errno);
    dial(&client, 0);
    admit(&server, &client, "tcp", NULL);
    assert_why(&client, "changed its user");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(a_pool_on_a_device_without_shared_queues),
        ISOLATED_TEST(a_pool_that_fits_its_buffers),
        ISOLATED_TEST(a_pool_that_places),
        ISOLATED_TEST(an_answer_too_long_for_verbs),
        ISOLATED_TEST(the_listener_may_close_before_the_accept),
        ISOLATED_TEST(the_listener_may_close_after_the_accept),
        ISOLATED_TEST(a_send_survives_a_close_during_the_handover),
        ISOLATED_TEST(what_the_server_posts_meanwhile_is_kept),
        ISOLATED_TEST(each_caller_gets_the_answer_to_its_own_request),
        ISOLATED_TEST(a_caller_that_has_no_link_ends_the_connection_with_the_cause),
        ISOLATED_TEST(a_dialler_without_a_queue_pair_keeps_its_pools_buffers),
        ISOLATED_TEST(a_server_that_drops_root_goes_on_over_links),
        ISOLATED_TEST(a_client_that_drops_root_dials_over_links),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
