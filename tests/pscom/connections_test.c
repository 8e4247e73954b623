/* SPDX-License-Identifier: BSD-3-Clause */
/* Sockets, and connecting directly, on demand and to oneself. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "fixture.h"

static void a_socket_takes_one_flag_and_a_job_has_one_socket(void)
{
    char name[16];

    capture_log();
    pscom_init(PSCOM_VERSION);
    assert_null(pscom_open_socket(0, 0, 0, 0));
    assert_null(pscom_open_socket(0, 0, 0, 3));
    pscom_socket_t *socket = pscom_open_socket(100, 200, 5, PSCOM_SOCK_FLAG_INTRA_JOB);
    assert_null(pscom_open_socket(0, 0, 0, PSCOM_SOCK_FLAG_INTRA_JOB));

    snprintf(name, sizeof name, "p%d", getpid());
    assert_int_equal(strncmp(socket->local_con_info.name, name, 8), 0);
    assert_int_equal(socket->local_con_info.rank, 5);
    assert_int_equal(socket->local_con_info.node_id, pscom_get_nodeid());
    pscom_connection_t *con = pscom_open_connection(socket);
    assert_int_equal(socket->userdata_size, 100);
    assert_int_equal(con->userdata_size, 200);
    memset(socket + 1, 1, 100);
    memset(con + 1, 1, 200);
    pscom_close_connection(con);
    pscom_close_socket(socket);
    assert_non_null(pscom_open_socket(0, 0, 0, PSCOM_SOCK_FLAG_INTRA_JOB));
}

static void listening_keeps_its_port(void)
{
    char expected[64], *text = NULL;

    capture_log();
    pscom_socket_t *socket = open_socket("longer-than-8", PSCOM_SOCK_FLAG_INTRA_JOB);
    assert_int_equal(pscom_get_portno(socket), -1);
    assert_int_equal(pscom_socket_get_ep_str(socket, &text), PSCOM_ERR_STDERROR);
    assert_int_equal(pscom_listen(socket, PSCOM_ANYPORT), PSCOM_SUCCESS);
    int port = pscom_get_portno(socket);
    snprintf(expected, sizeof expected, "127.0.0.1:%d@longer-t", port);
    assert_string_equal(endpoint_of(socket).text, expected);

    assert_int_equal(pscom_listen(socket, PSCOM_ANYPORT), PSCOM_SUCCESS);
    assert_int_equal(pscom_listen(socket, port ^ 1), PSCOM_ERR_ALREADY);
    pscom_stop_listen(socket);
    assert_int_equal(pscom_listen(open_socket("b", PSCOM_SOCK_FLAG_INTER_JOB), port), -1);
    assert_int_equal(errno, EADDRINUSE);
    assert_int_equal(pscom_listen(socket, PSCOM_ANYPORT), PSCOM_SUCCESS);
    assert_int_equal(pscom_get_portno(socket), port);
}

static void bad_connects_give_the_original_errors(void)
{
    const char *malformed[] = { "", "nonsense", "127.0.0.1:", "127.0.0.1:99999", "127.0.0.1:x@y" };

    capture_log();
    pscom_connection_t *con = pscom_open_connection(open_socket("a", PSCOM_SOCK_FLAG_INTRA_JOB));
    struct endpoint far = endpoint_of(open_listening("b"));
    assert_int_equal(pscom_connect(con, far.text, 0, DIRECT | ON_DEMAND), PSCOM_ERR_INVALID);
    assert_int_equal(pscom_connect(con, far.text, 0, 0), PSCOM_ERR_INVALID);
    assert_int_equal(pscom_connect(con, far.text, 0, ON_DEMAND), PSCOM_ERR_INVALID);
    for (size_t i = 0; i < COUNT_OF(malformed); i++) {
        assert_int_equal(pscom_connect(con, malformed[i], 0, DIRECT), PSCOM_ERR_STDERROR);
        assert_int_equal(errno, EINVAL);
    }
    assert_int_equal(pscom_connect(con, far.text, 0, DIRECT), PSCOM_SUCCESS);
    assert_int_equal(pscom_connect(con, far.text, 0, DIRECT), PSCOM_ERR_ALREADY);
}

static void check_direct(const char *peer_name, int accepts)
{
    assert_int_equal(here.accepts, accepts);
    assert_int_equal(here.con->state, PSCOM_CON_STATE_RW);
    assert_int_equal(here.con->type, expected_type());
    assert_int_equal(here.con->remote_con_info.node_id, 0x7f000001);
    assert_string_equal(here.con->remote_con_info.name, peer_name);
    assert_ptr_equal(pscom_get_next_connection(here.socket, NULL), here.con);
    assert_null(pscom_get_next_connection(here.socket, here.con));
    peer_meet(here.peer, "checked");
}

static void check_accepted(void)
{
    check_direct("near", 1);
}

static void a_direct_connection_knows_its_peer(void)
{
    pair_up(check_accepted, DIRECT);
    check_direct("far", 0);
    pscom_close_connection(here.con);
    assert_null(pscom_get_next_connection(here.socket, NULL));
    part();
}

static void listen_late(void)
{
    pscom_suspend_listen(here.socket);
    peer_tell(here.peer, "suspended");
    progress_a_while();
    assert_int_equal(here.accepts, 0);
    pscom_resume_listen(here.socket);
    PROGRESS_UNTIL(here.accepts == 1);
}

static void a_direct_connect_waits_until_the_peer_listens_again(void)
{
    pair_up(listen_late, 0);
    peer_await(here.peer, "suspended");
    *strchr(here.far.text, '@') = '\0';
    connect_to(here.socket, here.far.text, DIRECT);
    part();
}

static void wait_without_listening(void)
{
    pscom_request_t *receive = post_receive(here.con, 1, 1);

    pscom_suspend_listen(here.socket);
    peer_tell(here.peer, "suspended");
    pscom_wait(receive);
    expect_message(receive, 1, 1);
}

static void a_peer_that_is_asleep_refuses_a_caller_whose_time_is_up(void)
{
    setenv("PSP_RETRY", "2", true);
    setenv("PSP_PRECON_TCP_RECONNECT_TIMEOUT", "100", true);
    capture_log();
    pair_up(wait_without_listening, DIRECT);
    peer_await(here.peer, "suspended");
    assert_int_equal(pscom_connect(pscom_open_connection(here.socket), here.far.text, 0, DIRECT),
                     PSCOM_ERR_CONNECTION_REFUSED);
    send_message(1, 1);
    part();
}

static void an_idle_wait_returns_ever_more_rarely(void)
{
    int returns = 0;

    open_listening("idle");
    for (int64_t until = now_us() + 600 * MILLISECOND; now_us() < until; returns++)
        pscom_wait_any();
    assert_in_range(returns, 1, 30); /* naps of a fixed 10 ms would make 60 */
}

static void a_socket_connects_to_itself_by_a_loop(void)
{
    pscom_socket_t *socket = open_listening("self");
    struct endpoint own = endpoint_of(socket);
    const char *endpoints[] = { NULL, own.text, own.text };

    for (uint64_t flags = 0; flags < COUNT_OF(endpoints); flags++) {
        here.con = connect_to(socket, endpoints[flags], flags);
        assert_int_equal(here.con->type, PSCOM_CON_TYPE_LOOP);
        assert_ptr_equal(here.accepted, here.con);
        send_message(1, LARGE);
        pscom_request_t *early = post_receive(here.con, 2, 0);
        send_message(2, 0);
        expect_message(early, 2, 0);
        receive_message(1, LARGE);
    }
}

static void answer_while_suspended(void)
{
    pscom_suspend_listen(here.socket);
    peer_tell(here.peer, "suspended");
    receive_message(1, 10);
    send_message(2, 10);
    assert_int_equal(here.accepts, 0);
}

static void the_first_send_dials_even_a_suspended_socket(void)
{
    pair_up(answer_while_suspended, ON_DEMAND);
    peer_await(here.peer, "suspended");
    assert_int_equal(here.con->state, PSCOM_CON_STATE_RW);
    assert_int_equal(here.con->type, PSCOM_CON_TYPE_ONDEMAND);
    send_message(1, 10);
    assert_int_equal(here.con->type, expected_type());
    receive_message(2, 10);
    part();
}

static void cross_again_and_again(void)
{
    for (uint32_t round = 0; round < 25; round++) {
        pscom_suspend_listen(here.socket);
        here.con = connect_to(here.socket, here.far.text, ON_DEMAND);
        peer_meet(here.peer, "ready");
        pscom_request_t *sends[] = { post_send(here.con, round, 20000),
                                     post_send(here.con, round + 1, 1) };
        if (round % 2)
            peer_meet(here.peer, "both have dialled");
        expect_message(post_receive(here.con, ANY_TAG, 20000), round, 20000);
        expect_message(post_receive(here.con, ANY_TAG, 1), round + 1, 1);
        expect_state(sends[0], SENT);
        expect_state(sends[1], SENT);
        assert_ptr_equal(pscom_get_next_connection(here.socket, NULL), here.con);
        assert_null(pscom_get_next_connection(here.socket, here.con));
        meet("done");
        pscom_close_connection(here.con);
        pscom_resume_listen(here.socket);
    }
    assert_int_equal(here.accepts, 0);
}

static void simultaneous_first_sends_yield_one_connection(void)
{
    pair_up(cross_again_and_again, 0);
    cross_again_and_again();
    part();
}

static void open_own_end_late(void)
{
    await_step("sent");
    progress_a_while();
    here.con = connect_to(here.socket, here.far.text, ON_DEMAND);
    receive_message(1, 10);
}

static void a_send_waits_for_the_peers_end_and_survives_closing(void)
{
    pair_up(open_own_end_late, 0);
    pscom_request_t *send = post_send(connect_to(here.socket, here.far.text, ON_DEMAND), 1, 10);
    peer_tell(here.peer, "sent");
    part();
    expect_state(send, SENT);
}

static void send_and_close(void)
{
    await_step("posted");
    pscom_request_t *sends[] = { post_send(here.con, 1, LARGE), post_send(here.con, 2, 5) };
    pscom_close_connection(here.con);
    expect_state(sends[0], SENT);
    expect_state(sends[1], SENT);
}

static void an_orderly_close_ends_only_what_needs_the_peer(void)
{
    pair_up(send_and_close, DIRECT);
    pscom_request_t *directed = post_receive(here.con, 9, 0), *anywhere = post_receive(NULL, 9, 0);
    peer_tell(here.peer, "posted");
    expect_state(directed, RECEIVE_FAILED);
    assert_int_equal(here.errors, 1);
    assert_int_equal(here.operation, PSCOM_OP_READ);
    assert_int_equal(here.error, PSCOM_ERR_EOF);

    receive_message(2, 5);
    receive_message(1, LARGE);
    expect_state(post_receive(here.con, ANY_TAG, 0), RECEIVE_FAILED);
    expect_state(post_send(here.con, 1, 1), SEND_FAILED);
    assert_int_equal(pscom_cancel(anywhere), 1);
    release(anywhere);
    part();
    assert_int_equal(here.con->state, PSCOM_CON_STATE_CLOSED);
    pscom_close_connection(here.con);
}

static void close_with_unread_messages(void)
{
    pscom_request_t *sends[] = { post_send(here.con, 1, 5), post_send(here.con, 2, LARGE),
                                 post_send(here.con, 3, LARGE), NULL };
    pscom_request_t *wildcard = new_request(NULL, 9, 0);

    peer_meet(here.peer, "sent");
    wildcard->socket = here.socket;
    pscom_post_recv(wildcard);
    pscom_close_socket(here.socket);
    expect_state(wildcard, RECEIVE_FAILED);
    for (pscom_request_t **send = sends; *send; send++) {
        assert_true(pscom_req_is_done(*send));
        release(*send);
    }
}

static void both_ends_can_close_with_messages_unread(void)
{
    pair_up(close_with_unread_messages, DIRECT);
    close_with_unread_messages();
    part();
}

static void send_and_exit(void)
{
    uint32_t tag = 1;
    void *data = pattern_new(LARGE, tag);

    pscom_send(here.con, &tag, sizeof tag, data, LARGE);
    free(data);
    exit(0);
}

static void exiting_sends_what_is_queued(void)
{
    pair_up(send_and_exit, DIRECT);
    receive_message(1, LARGE);
    expect_state(post_receive(here.con, ANY_TAG, 0), RECEIVE_FAILED);
    assert_int_equal(here.error, PSCOM_ERR_EOF);
    part();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(a_socket_takes_one_flag_and_a_job_has_one_socket),
        ISOLATED_TEST(listening_keeps_its_port),
        ISOLATED_TEST(bad_connects_give_the_original_errors),
        ISOLATED_TEST(a_direct_connection_knows_its_peer),
        ISOLATED_TEST(a_direct_connect_waits_until_the_peer_listens_again),
        ISOLATED_TEST(a_peer_that_is_asleep_refuses_a_caller_whose_time_is_up),
        ISOLATED_TEST(an_idle_wait_returns_ever_more_rarely),
        ISOLATED_TEST(a_socket_connects_to_itself_by_a_loop),
        ISOLATED_TEST(the_first_send_dials_even_a_suspended_socket),
        ISOLATED_TEST(simultaneous_first_sends_yield_one_connection),
        ISOLATED_TEST(a_send_waits_for_the_peers_end_and_survives_closing),
        ISOLATED_TEST(an_orderly_close_ends_only_what_needs_the_peer),
        ISOLATED_TEST(both_ends_can_close_with_messages_unread),
        ISOLATED_TEST(exiting_sends_what_is_queued),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
