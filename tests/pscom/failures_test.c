/* SPDX-License-Identifier: BSD-3-Clause */
/* Peers that die or refuse, and requests that are wrong. Every request must end. */
#include <errno.h>
#include <stdlib.h>

#include "fixture.h"

static void expect_error(pscom_request_t *request)
{
    pscom_wait(request);
    assert_true(request->state & PSCOM_REQ_STATE_ERROR);
    release(request);
}

static void a_dead_peer_fails_every_request(void)
{
    capture_log();
    pair_up(await_death, DIRECT);
    pscom_request_t *requests[] = { post_send(here.con, 1, LARGE), post_send(here.con, 2, 1),
                                    post_receive(here.con, 3, 1) };
    peer_kill(here.peer);
    for (size_t i = 0; i < COUNT_OF(requests); i++)
        expect_error(requests[i]);
    assert_int_equal(here.errors, 1);
    assert_int_equal(here.operation, PSCOM_OP_READ);
    assert_int_equal(here.error, PSCOM_ERR_IOERROR);
    assert_contains(logged(), ",far) via ");

    pscom_request_t *probe = new_request(here.con, ANY_TAG, 0);
    pscom_probe(probe);
    expect_error(probe);
    pscom_flush(here.con);
    pscom_close_connection(here.con);
}

static void begin_a_large_message(void)
{
    send_message(1, 5);
    send_message(2, 6);
    post_send(here.con, 3, LARGE);
    pscom_test_any();
    peer_tell(here.peer, "begun");
    await_death();
}

static void kill_halfway(void)
{
    capture_log();
    pair_up(begin_a_large_message, DIRECT);
    peer_await(here.peer, "begun");
    peer_stop(here.peer);
}

static void a_death_fails_the_message_under_way_and_keeps_those_before(void)
{
    kill_halfway();
    pscom_request_t *large = post_receive(here.con, 3, LARGE);
    PROGRESS_UNTIL(large->state & PSCOM_REQ_STATE_IO_STARTED);
    assert_int_equal(pscom_cancel(large), 0);
    peer_kill(here.peer);
    expect_error(large);
    receive_message(1, 5);
    receive_message(2, 6);
}

static void a_death_fails_the_receive_of_a_half_buffered_message(void)
{
    kill_halfway();
    pscom_request_t *large = new_request(here.con, 3, LARGE);
    pscom_probe(large);
    pscom_test_any();
    pscom_post_recv(large);
    peer_kill(here.peer);
    expect_error(large);
}

static void messages_of_a_dead_peer_wait_for_their_receives(void)
{
    kill_halfway();
    peer_kill(here.peer);
    PROGRESS_UNTIL(*logged());
    assert_int_equal(here.errors, 0);
    receive_message(1, 5);
    receive_message(2, 6);
    assert_int_equal(here.errors, 1);
    expect_state(post_receive(here.con, 3, LARGE), RECEIVE_FAILED);
}

/* Its own network keeps anybody else from taking the port once it is free. */
static struct endpoint endpoint_of_nobody(void)
{
    network_isolate();
    capture_log();
    setenv("PSP_RETRY", "2", true);
    setenv("PSP_PRECON_TCP_RECONNECT_TIMEOUT", "20", true);
    here.socket = open_listening("caller");
    pscom_socket_t *gone = open_listening("gone");
    struct endpoint endpoint = endpoint_of(gone);
    pscom_close_socket(gone);
    return endpoint;
}

static void a_refused_connect_returns_an_error(void)
{
    struct endpoint nobody = endpoint_of_nobody();
    pscom_connection_t *con = pscom_open_connection(here.socket);

    assert_int_equal(pscom_connect(con, nobody.text, 0, DIRECT), PSCOM_ERR_CONNECTION_REFUSED);
    assert_int_equal(errno, ECONNREFUSED);
    assert_contains(logged(), "cannot connect to 127.0.0.1:");
    expect_state(post_send(con, 1, 1), SEND_FAILED);
    assert_int_equal(pscom_connect(con, endpoint_of(open_listening("there")).text, 0, DIRECT), 0);
}

static void a_refused_dial_on_demand_fails_the_requests(void)
{
    struct endpoint nobody = endpoint_of_nobody();
    pscom_connection_t *con = connect_to(here.socket, nobody.text, ON_DEMAND);
    pscom_request_t *receive = post_receive(con, 1, 1);

    expect_state(post_send(con, 1, 1), SEND_FAILED);
    expect_state(receive, RECEIVE_FAILED);
    assert_int_equal(here.operation, PSCOM_OP_CONNECT);
    assert_int_equal(here.error, PSCOM_ERR_CONNECTION_REFUSED);
}

static void a_caller_that_nobody_wants_is_refused_in_the_end(void)
{
    endpoint_of_nobody();
    pscom_socket_t *deaf = open_listening("deaf");
    pscom_connection_t *con = pscom_open_connection(here.socket);

    pscom_stop_listen(deaf);
    assert_int_equal(pscom_connect(con, endpoint_of(deaf).text, 0, DIRECT), -8);
    assert_int_equal(pscom_connect(con, endpoint_of(deaf).text, 0, ON_DEMAND), 0);
    expect_state(post_send(con, 1, 1), SEND_FAILED);
    assert_contains(logged(), "no on-demand connection");
}

static void closing_gives_up_at_the_shutdown_timeout(void)
{
    capture_log();
    setenv("PSP_SHUTDOWN_TIMEOUT", "1", true);
    pair_up(await_death, DIRECT);
    pscom_request_t *sends[] = { post_send(here.con, 1, LARGE), post_send(here.con, 2, 1) };
    pscom_close_socket(here.socket);
    expect_error(sends[0]);
    expect_error(sends[1]);
    peer_kill(here.peer);
}

static void wrong_requests_fail_and_harm_nothing(void)
{
    capture_log();
    here.con = connect_to(open_listening("self"), NULL, DIRECT);
    expect_state(post_send(NULL, 1, 1), SEND_FAILED);

    pscom_request_t *request = pscom_request_create(65536, 0);
    request->connection = here.con;
    pscom_post_send(request);
    assert_int_equal(request->state, SEND_FAILED);
    assert_contains(logged(), "at most 65535");
    pscom_post_send(pscom_req_prepare(request, here.con, NULL, 1, NULL, 0));
    assert_int_equal(request->state, SEND_FAILED);
    pscom_post_send(pscom_req_prepare(request, here.con, request, (size_t)1 << 40, NULL, 0));
    assert_int_equal(request->state, SEND_FAILED);
    pscom_request_free(request);

    request = post_receive(here.con, 1, 10);
    pscom_post_recv(request);
    pscom_post_send(request);
    pscom_request_free(request);
    assert_contains(logged(), "pscom_request_free() was ignored");
    send_message(1, 10);
    expect_message(request, 1, 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(a_dead_peer_fails_every_request),
        ISOLATED_TEST(a_death_fails_the_message_under_way_and_keeps_those_before),
        ISOLATED_TEST(a_death_fails_the_receive_of_a_half_buffered_message),
        ISOLATED_TEST(messages_of_a_dead_peer_wait_for_their_receives),
        ISOLATED_TEST(a_refused_connect_returns_an_error),
        ISOLATED_TEST(a_refused_dial_on_demand_fails_the_requests),
        ISOLATED_TEST(a_caller_that_nobody_wants_is_refused_in_the_end),
        ISOLATED_TEST(closing_gives_up_at_the_shutdown_timeout),
        ISOLATED_TEST(wrong_requests_fail_and_harm_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
