/* SPDX-License-Identifier: BSD-3-Clause */
/* The OS handle, idleness, keepalives and send timeouts. */
#include "fixture.h"

#include <pthread.h>
#include <sys/resource.h>

enum { TIMEOUT = 40 * MILLISECOND };

static void the_handle_is_readable_exactly_while_there_are_events(void)
{
    struct side client, server;

    open_side(&client);
    open_side(&server);
    assert_false(is_readable_within(server.fd, 0));
    request(&client, server.uri, CCI_CONN_ATTR_RO);
    assert_true(is_readable_within(server.fd, PATIENCE_US));
    accept_next(&server);
    expect_connected(&client);
    assert_false(is_readable_within(server.fd, 0));

    for (int i = 0; i < 2; i++)
        assert_ok(cci_send(client.connection, &i, sizeof i, NULL, CCI_FLAG_BLOCKING));
    for (int i = 0; i < 2; i++) {
        assert_true(is_readable_within(server.fd, PATIENCE_US));
        expect_message(&server, &i, sizeof i);
    }
    assert_false(is_readable_within(server.fd, 0));
    assert_ok(cci_finalize());
}

static void returning_the_only_buffer_lets_the_next_message_in(void)
{
    struct side client, server;

    open_side(&client);
    open_side(&server);
    assert_ok(set_number(server.endpoint, CCI_OPT_ENDPT_RECV_BUF_COUNT, 1));
    join(&client, &server, CCI_CONN_ATTR_RO);
    for (int i = 0; i < 3; i++) {
        assert_ok(cci_send(client.connection, &i, sizeof i, NULL, CCI_FLAG_SILENT));
        assert_true(is_readable_within(server.fd, PATIENCE_US));
        expect_message(&server, &i, sizeof i);
    }
    assert_ok(cci_finalize());
}

static void the_handle_wakes_a_program_that_has_long_been_spinning(void)
{
    struct side client, server;
    cci_endpoint_t *without;

    open_pair(&client, &server);
    for (int armed = 0; armed < 2; armed++) {
        for (int i = 0; i < 70000; i++)
            expect_no_event(&server);
        if (armed)
            assert_ok(cci_arm_os_handle(server.endpoint, 0));
        assert_false(is_readable_within(server.fd, 0));
        assert_ok(cci_send(client.connection, "up", 2, NULL, 0));
        assert_true(is_readable_within(server.fd, PATIENCE_US));
        expect_message(&server, "up", 2);
    }
    assert_ok(cci_create_endpoint(NULL, 0, &without, NULL));
    assert_int_equal(cci_arm_os_handle(without, 0), CCI_EINVAL);
    assert_ok(cci_finalize());
}

static void *poll_in_vain(void *side)
{
    for (int i = 0; i < 2000; i++)
        expect_no_event(side);
    return NULL;
}

static void two_threads_find_an_empty_queue_without_blocking(void)
{
    struct side client, server;
    pthread_t other;

    open_pair(&client, &server);
    assert_ok(cci_send(client.connection, "one", 3, NULL, 0));
    assert_true(is_readable_within(server.fd, PATIENCE_US));
    expect_message(&server, "one", 3);
    assert_int_equal(pthread_create(&other, NULL, poll_in_vain, &server), 0);
    poll_in_vain(&server);
    pthread_join(other, NULL);
    assert_ok(cci_finalize());
}

static void a_blocked_program_uses_no_processor(void)
{
    struct side client, server;

    open_pair(&client, &server);
    assert_ok(cci_send(client.connection, "one", 3, NULL, CCI_FLAG_BLOCKING));
    expect_message(&server, "one", 3);
    int64_t before = cpu_time_us();
    assert_false(is_readable_within(server.fd, 200 * MILLISECOND));
    assert_in_range(cpu_time_us() - before, 0, 20 * MILLISECOND);
    assert_ok(cci_finalize());
}

static void expect_keepalive(const struct side *side)
{
    cci_event_t *event = expect_event(side, CCI_EVENT_KEEPALIVE_TIMEDOUT);

    assert_ptr_equal(event->keepalive.connection, side->connection);
    assert_ok(cci_return_event(event));
    assert_int_equal(get_number(side->connection, CCI_OPT_CONN_KEEPALIVE_TIMEOUT), 0);
}

static void a_keepalive_fires_once_and_leaves_the_connection_open(void)
{
    struct side client;
    struct peer *server = open_with_idle_server(&client);

    peer_stop(server);
    int64_t began = now_us();
    assert_ok(set_number(client.endpoint, CCI_OPT_ENDPT_KEEPALIVE_TIMEOUT, TIMEOUT));
    expect_keepalive(&client);
    assert_true(now_us() - began >= TIMEOUT);
    assert_false(is_readable_within(client.fd, 2 * TIMEOUT));

    peer_resume(server);
    assert_ok(cci_send(client.connection, "still", 5, NULL, CCI_FLAG_BLOCKING));
    assert_ok(set_number(client.connection, CCI_OPT_CONN_KEEPALIVE_TIMEOUT, UINT32_MAX));
    peer_kill(server);
    expect_keepalive(&client);
    assert_ok(cci_finalize());
}

static void neither_program_sees_a_keepalive_that_is_answered(void)
{
    struct side client, server;

    open_pair(&client, &server);
    assert_ok(set_number(client.connection, CCI_OPT_CONN_KEEPALIVE_TIMEOUT, 400 * MILLISECOND));
    assert_false(is_readable_within(client.fd, 600 * MILLISECOND));
    expect_no_event(&server);
    assert_ok(cci_disconnect(server.connection));
    expect_keepalive(&client);
    assert_ok(cci_finalize());
}

static void sends_to_a_stopped_peer_time_out(void)
{
    struct side client;
    struct peer *server = open_with_idle_server(&client);

    peer_stop(server);
    int64_t began = now_us();
    assert_ok(set_number(client.connection, CCI_OPT_CONN_SEND_TIMEOUT, TIMEOUT));
    assert_ok(cci_send(client.connection, "?", 1, TAG(1), 0));
    expect_send(&client, TAG(1), CCI_ETIMEDOUT);
    assert_true(now_us() - began >= TIMEOUT);
    assert_int_equal(cci_send(client.connection, "?", 1, NULL, CCI_FLAG_BLOCKING),
                     CCI_ERR_DISCONNECTED);
    peer_kill(server);
    assert_ok(cci_finalize());
}

static long count_sleeps(void)
{
    struct rusage usage;

    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw;
}

static bool sleeps_undisturbed(const struct side *side)
{
    long before = count_sleeps();

    assert_false(is_readable_within(side->fd, 5 * TIMEOUT));
    return count_sleeps() - before < 8; /* looks by the clock would make 18 */
}

static void an_idle_connection_wakes_nobody_and_still_times_its_next_send(void)
{
    struct side client;
    struct peer *server = open_with_idle_server(&client);

    assert_ok(set_number(client.connection, CCI_OPT_CONN_SEND_TIMEOUT, TIMEOUT));
    WAIT_UNTIL(sleeps_undisturbed(&client));
    peer_stop(server);
    assert_int_equal(cci_send(client.connection, "?", 1, NULL, CCI_FLAG_BLOCKING), CCI_ETIMEDOUT);
    peer_kill(server);
    assert_ok(cci_finalize());
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(the_handle_is_readable_exactly_while_there_are_events),
        ISOLATED_TEST(returning_the_only_buffer_lets_the_next_message_in),
        ISOLATED_TEST(the_handle_wakes_a_program_that_has_long_been_spinning),
        ISOLATED_TEST(two_threads_find_an_empty_queue_without_blocking),
        ISOLATED_TEST(a_blocked_program_uses_no_processor),
        ISOLATED_TEST(a_keepalive_fires_once_and_leaves_the_connection_open),
        ISOLATED_TEST(neither_program_sees_a_keepalive_that_is_answered),
        ISOLATED_TEST(sends_to_a_stopped_peer_time_out),
        ISOLATED_TEST(an_idle_connection_wakes_nobody_and_still_times_its_next_send),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
