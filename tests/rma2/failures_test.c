/* SPDX-License-Identifier: BSD-3-Clause */
/* Accesses outside regions, and peers that are absent, dead or of another kind. */
#include "fixture.h"

#include <weft.h>

static void a_put_outside_a_region_touches_nothing(void)
{
    struct side side = side_open(2 * PAGE);
    const RMA2_NLA outside[] = { side.nla + 2 * PAGE - 15, side.nla + 2 * PAGE, side.nla - 1, 0,
                                 UINT64_MAX - 7 };

    memset(side.memory + 64, 1, 16);
    for (size_t i = 0; i < COUNT_OF(outside); i++) {
        assert_ok(
            rma2_post_put_bt(side.port, side.handle, side.region, 64, 16, outside[i], NONE, 0));
        expect_notification(&side, REQUESTER, RMA2_BT_PUT, RMA2_ERROR_CMPL);
        assert_ok(
            rma2_post_put_bt_direct(side.port, side.handle, outside[i], 16, side.nla + 64, ALL, 0));
        expect_notification(&side, REQUESTER, RMA2_BT_PUT, RMA2_ERROR_REQ);
    }
    assert_ok(rma2_post_immediate_put(side.port, side.handle, 8, UINT64_MAX,
                                      side.nla + 2 * PAGE - 7, ALL, 0));
    expect_notification(&side, COMPLETER, RMA2_IMMEDIATE_PUT, RMA2_ERROR_CMPL);
    expect_notification(&side, REQUESTER, RMA2_IMMEDIATE_PUT, RMA2_ERROR_CMPL);
    expect_no_notification(&side);
    assert_filled(side.memory, 64, 0);
    assert_filled(side.memory + 64, 16, 1);
    assert_filled(side.memory + 80, 3 * PAGE - 80, 0);
    side_close(&side);
}

static void a_get_outside_a_region_touches_nothing(void)
{
    struct side side = side_open(2 * PAGE);

    memset(side.memory, 1, PAGE);
    assert_ok(rma2_post_get_bt(side.port, side.handle, side.region, 0, PAGE, side.nla + PAGE + 1,
                               RESPONDER, 0));
    expect_notification(&side, RESPONDER, RMA2_BT_GET, RMA2_ERROR_RESP);
    expect_notification(&side, COMPLETER, RMA2_GET_BT_RSP, RMA2_ERROR_RESP);
    assert_ok(
        rma2_post_get_bt(side.port, side.handle, side.region, PAGE + 1, PAGE, side.nla, NONE, 0));
    expect_notification(&side, COMPLETER, RMA2_GET_BT_RSP, RMA2_ERROR_CMPL);
    expect_no_notification(&side);
    assert_filled(side.memory, PAGE, 1);
    assert_filled(side.memory + PAGE, 2 * PAGE, 0);
    side_close(&side);
}

static void a_stale_nla_does_not_reach_a_new_region(void)
{
    struct side side = side_open(PAGE);

    assert_ok(rma2_unregister(side.port, side.region));
    assert_ok(rma2_register(side.port, side.memory, PAGE, &side.region));
    assert_ok(rma2_post_immediate_put(side.port, side.handle, 1, 1, side.nla, NONE, 0));
    expect_notification(&side, REQUESTER, RMA2_IMMEDIATE_PUT, RMA2_ERROR_CMPL);
    assert_filled(side.memory, PAGE, 0);
    side_close(&side);
}

static void an_absent_peer_fails_the_command_and_then_the_handle(void)
{
    struct side side = side_open(PAGE);
    int unlistening = tcp_bind(LOOPBACK);

    for (int attempt = 0; attempt < 2; attempt++) {
        assert_ok(rma2_connect(side.port, rma2_get_nodeid(side.port), tcp_port(unlistening),
                               RMA2_CONN_DEFAULT, &side.handle));
        assert_ok(rma2_post_put_bt(side.port, side.handle, side.region, 0, 1, side.nla, NONE, 0));
        expect_notification(&side, REQUESTER, RMA2_BT_PUT, RMA2_ERROR_REQ);
        assert_error(rma2_post_notification(side.port, side.handle, 0, 0, ALL, 0),
                     RMA2_ERR_NO_CONNECT);
    }
    assert_ok(rma2_unregister(side.port, side.region));
    close(unlistening);
    side_close(&side);
}

static void target_until_killed(struct peer *test, void *arg)
{
    struct side side = side_join(test, LARGEST);

    (void)arg;
    (void)side;
    await_death();
}

static void a_dead_peer_fails_each_command_in_flight_once(void)
{
    struct peer *peer = peer_start(target_until_killed, NULL);
    struct side side = side_join(peer, LARGEST);
    RMA2_Notification *none;

    expect_no_notification(&side);
    peer_stop(peer);
    assert_ok(
        rma2_post_get_qw(side.port, side.handle, side.region, 0, 8, side.remote, COMPLETER, 0));
    assert_ok(rma2_post_put_qw(side.port, side.handle, side.region, 0, LARGEST, side.remote,
                               REQUESTER, 0));
    assert_ok(rma2_post_lock(side.port, side.handle, 0, 0, 0, 1, NONE, 0));
    peer_kill(peer);
    expect_notification(&side, COMPLETER, RMA2_GET_QW_RSP, RMA2_ERROR_REQ);
    expect_notification(&side, REQUESTER, RMA2_QW_PUT, RMA2_ERROR_REQ);
    expect_notification(&side, COMPLETER, RMA2_LOCK_RSP, RMA2_ERROR_REQ);
    assert_error(rma2_noti_probe(side.port, &none), RMA2_NO_NOTI);
    assert_error(rma2_post_lock(side.port, side.handle, 0, 0, 0, 1, NONE, 0), RMA2_ERR_NO_CONNECT);
    assert_ok(rma2_unregister(side.port, side.region));
    assert_ok(rma2_disconnect(side.port, side.handle));
    side_close(&side);
}

/* Connects through the native API, sends one message, and returns the final event's status. */
static int visit_port(struct side *side, const char hello[12], const void *message, size_t length)
{
    const weft_connect_options options = { sizeof options, hello, 12 };
    char address[WEFT_ADDRESS_SIZE];
    weft_context *context;
    weft_queue *queue;
    weft_conn *conn;
    weft_event event;

    snprintf(address, sizeof address, LOOPBACK ":%u", rma2_get_vpid(side->port));
    assert_int_equal(weft_open(NULL, &context, &queue), 0);
    assert_int_equal(weft_conn_open(queue, NULL, &conn), 0);
    assert_int_equal(weft_send(conn, message, length, 0, 0), 0);
    assert_int_equal(weft_connect(conn, address, &options), 0);
    do
        assert_int_equal(weft_wait(queue, &event, 1, PATIENCE_US), 1);
    while (event.type != WEFT_CLOSED);
    assert_int_equal(weft_close(context), 0);
    return event.status;
}

static void other_protocols_and_malformed_commands_are_refused(void)
{
    struct side side = side_open(PAGE);
    const char hello[12] = "rma2 v1", other[12] = "other";
    const uint64_t put_longer_than_its_size[] = { RMA2_BT_PUT | UINT64_C(1) << 32, 0, side.nla,
                                                  UINT64_MAX };
    const uint64_t lock_out_of_range[] = { RMA2_LOCK_REQ | UINT64_C(16384) << 32, 0, 1 };

    assert_int_equal(visit_port(&side, other, "x", 1), WEFT_E_REJECTED);
    assert_int_equal(visit_port(&side, hello, "x", 1), WEFT_E_PROTOCOL);
    assert_int_equal(visit_port(&side, hello, put_longer_than_its_size, 32), WEFT_E_PROTOCOL);
    assert_int_equal(visit_port(&side, hello, lock_out_of_range, 24), WEFT_E_PROTOCOL);
    expect_no_notification(&side);
    assert_filled(side.memory, PAGE, 0);
    side_close(&side);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(a_put_outside_a_region_touches_nothing),
        ISOLATED_TEST(a_get_outside_a_region_touches_nothing),
        ISOLATED_TEST(a_stale_nla_does_not_reach_a_new_region),
        ISOLATED_TEST(an_absent_peer_fails_the_command_and_then_the_handle),
        ISOLATED_TEST(a_dead_peer_fails_each_command_in_flight_once),
        ISOLATED_TEST(other_protocols_and_malformed_commands_are_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
